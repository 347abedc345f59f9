package auth

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// failureMemory is how long after its last failure a user or an address has a clean record again.
	failureMemory     = time.Minute
	rememberedRecords = 10_000
)

// An Attempt says who is logging in, and from where.
type Attempt struct {
	User string
	From netip.Addr
}

// A record counts the recent failures of a user, an address, or a pair of them.
type record struct {
	failures int
	lastAt   time.Time
}

func (r *record) count(now time.Time) int {
	if now.Sub(r.lastAt) > failureMemory {
		return 0
	}
	return r.failures
}

type waiter struct {
	Attempt
	user, address, pair *record
	admitted            chan struct{}
	// suspect means that its user had failed lately when it was admitted.
	suspect bool
}

// A Line decides whose slow hash runs next. Many users who connect at once get several cores, and a flood
// of wrong passwords gets one, behind everyone else:
//   - Of those who wait, the one whose user and address have failed least goes first, and then the oldest.
//   - Users who have failed lately share one core.
//   - One user from one address has one hash at a time, whose answer then serves all of that user's connections.
//
// It is safe for concurrent use.
type Line struct {
	cores int

	mu      sync.Mutex
	records *lru.Cache[Attempt, *record] // one of a user has no address, and one of an address no user
	waiting []*waiter
	running []*waiter
}

// NewLine returns a line for a machine with so many processors. From three on, it leaves one free.
func NewLine(processors int) *Line {
	l := &Line{cores: max(min(processors, 2), processors-1)}
	l.records, _ = lru.New[Attempt, *record](rememberedRecords) // fails only on a size below 1
	return l
}

// Enter waits for the attempt's turn. Unless it fails, the caller must call leave, and say whether the password was wrong.
func (l *Line) Enter(ctx context.Context, a Attempt) (leave func(wrong bool), err error) {
	l.mu.Lock()
	w := &waiter{
		Attempt: a, admitted: make(chan struct{}),
		user: l.record(Attempt{User: a.User}), address: l.record(Attempt{From: a.From}), pair: l.record(a),
	}
	l.waiting = append(l.waiting, w)
	l.admit()
	l.mu.Unlock()
	select {
	case <-w.admitted:
		return func(wrong bool) { l.leave(w, wrong) }, nil
	case <-ctx.Done():
		l.leave(w, false)
		return nil, ctx.Err()
	}
}

func (l *Line) record(of Attempt) *record {
	r, ok := l.records.Get(of)
	if !ok {
		r = &record{}
		l.records.Add(of, r)
	}
	return r
}

func (l *Line) leave(w *waiter, wrong bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if wrong {
		now := time.Now()
		for _, r := range [...]*record{w.user, w.address, w.pair} {
			*r = record{r.count(now) + 1, now}
		}
	}
	l.waiting, l.running = without(l.waiting, w), without(l.running, w)
	l.admit()
}

func without(waiters []*waiter, w *waiter) []*waiter {
	if i := slices.Index(waiters, w); i >= 0 {
		return slices.Delete(waiters, i, i+1)
	}
	return waiters
}

func (l *Line) admit() {
	now := time.Now()
	for len(l.running) < l.cores {
		w := l.next(now)
		if w == nil {
			return
		}
		w.suspect = w.user.count(now) > 0
		l.waiting, l.running = without(l.waiting, w), append(l.running, w)
		close(w.admitted)
	}
}

// next returns nil if no one may start now.
func (l *Line) next(now time.Time) (best *waiter) {
	var fewest int
	for _, w := range l.waiting {
		ofUser := w.user.count(now)
		failures := ofUser + w.address.count(now) + w.pair.count(now)
		if best != nil && failures >= fewest {
			continue
		}
		if slices.ContainsFunc(l.running, func(r *waiter) bool { return r.Attempt == w.Attempt || r.suspect && ofUser > 0 }) {
			continue
		}
		best, fewest = w, failures
		if failures == 0 {
			break
		}
	}
	return best
}
