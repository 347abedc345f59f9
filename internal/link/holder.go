package link

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// An ack has no answer, so a holder asks now and then whether all that it has sent is stored: syncAfter
// an outcome, or once there are syncAt of them. Each time the broker stops reading for one commit.
const (
	syncAfter = time.Second
	syncAt    = 16384
)

var errNotReclaimed = errors.New("the connection was lost, and the broker has taken the message back")

// A holder is a Feed that outlasts its node. It remembers the place of each delivery until the outcome is
// known to be stored. When its connection is lost it reclaims those places on another, and repeats the
// outcomes of the ones that it gets. The tags that it gives out are its own, and hold across connections.
//
// Its lock is taken before that of a subscription.
type holder struct {
	dialer  *Dialer
	source  Source
	ctx     context.Context
	end     context.CancelCauseFunc
	stop    context.CancelFunc // ends a move, at Close
	running sync.WaitGroup
	taking  atomic.Pointer[leg] // the oldest leg that may have deliveries left
	changed chan struct{}       // signalled when Close may have less to wait for

	mu       sync.Mutex
	leg      *leg // the latest
	moving   bool // that leg is over, so nothing is sent
	quiet    bool
	lastTag  uint64
	open     map[uint64]hold // by the holder's tags
	units    []*unit         // whose deliveries stay open until they are answered
	unstored []outcome
	syncing  int // how many of those the sync under way covers
	timer    *time.Timer
}

// A leg is a holder's time on one connection.
type leg struct {
	*Subscription
	over chan struct{} // closed once next is set, or is known to stay nil
	next *leg
}

// A hold is one delivery.
type hold struct {
	place wire.Place
	tag   uint64 // on the latest leg
	lose  func(cause error)
}

// An outcome is an ack, unless it has a failure. A release needs no repeating, as the broker does as much by itself.
type outcome struct {
	place   wire.Place
	failure *wire.Fail
}

// A unit is a call of Finish.
type unit struct {
	tags      []uint64
	publishes []Publish
	done      func(error)
}

func startHolder(d *Dialer, source Source, first *Subscription) *holder {
	h := &holder{dialer: d, source: source, changed: make(chan struct{}, 1), open: map[uint64]hold{}}
	h.ctx, h.end = context.WithCancelCause(context.Background())
	h.timer = time.AfterFunc(syncAfter, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.sync()
	})
	h.leg = &leg{Subscription: first, over: make(chan struct{})}
	h.taking.Store(h.leg)
	first.holder = h
	first.start()
	unclosed, stop := context.WithCancel(context.Background())
	h.stop = stop
	h.running.Go(func() { h.run(unclosed) })
	return h
}

func (h *holder) Context() context.Context { return h.ctx }

func (h *holder) Conn() *Conn {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.leg.conn
}

// Next gives what one leg has prefetched before anything of the next, which keeps the queue's order.
func (h *holder) Next(ctx context.Context) (Delivery, bool) {
	for {
		l := h.taking.Load()
		if d, ok := l.Next(ctx); ok || ctx.Err() != nil {
			return d, ok
		}
		select {
		case <-l.over:
		case <-ctx.Done():
			return Delivery{}, false
		}
		if l.next == nil {
			return Delivery{}, false
		}
		h.taking.CompareAndSwap(l, l.next)
	}
}

func (h *holder) AwaitMove(ctx context.Context) {
	h.mu.Lock()
	l := h.leg
	h.mu.Unlock()
	if l.ctx.Err() != nil {
		select {
		case <-l.over:
		case <-ctx.Done():
		}
	}
}

func (h *holder) Guard(tag uint64, lose func(cause error)) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.guard(tag, lose)
}

func (h *holder) guard(tag uint64, lose func(cause error)) bool {
	held, ok := h.open[tag]
	if ok {
		held.lose = lose
		h.open[tag] = held
	}
	return ok
}

// add notes a delivery on the latest leg, and returns the holder's tag for it.
func (h *holder) add(tag uint64, place wire.Place) uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastTag++
	h.open[h.lastTag] = hold{place: place, tag: tag}
	return h.lastTag
}

func (h *holder) Ack(tag uint64) { h.settle(tag, nil) }

func (h *holder) Fail(tag uint64, text string, permanent bool) {
	h.settle(tag, &wire.Fail{Text: text, Permanent: permanent})
}

func (h *holder) settle(tag uint64, failure *wire.Fail) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if held, ok := h.open[tag]; ok {
		delete(h.open, tag)
		h.send(held.tag, outcome{held.place, failure})
	}
}

// send needs the lock. During a move it only notes the outcome.
func (h *holder) send(tag uint64, o outcome) {
	h.unstored = append(h.unstored, o)
	switch {
	case h.moving:
		return
	case o.failure != nil:
		h.leg.Fail(tag, o.failure.Text, o.failure.Permanent)
	default:
		h.leg.Ack(tag)
	}
	if len(h.unstored) == 1 {
		h.timer.Reset(syncAfter)
	} else if len(h.unstored) >= syncAt {
		h.sync()
	}
}

// sync needs the lock. It sends a method that does nothing, and is answered once all before it is stored.
func (h *holder) sync() {
	if !h.moving && h.syncing == 0 && len(h.unstored) > 0 {
		h.syncing = len(h.unstored)
		h.leg.conn.Send(&wire.ChannelFlow{Active: true})
	}
}

func (h *holder) synced() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unstored, h.syncing = slices.Delete(h.unstored, 0, h.syncing), 0
	if len(h.unstored) > 0 {
		h.timer.Reset(syncAfter)
	}
}

func (h *holder) Release(tag uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.release(tag)
}

func (h *holder) release(tag uint64) {
	held, ok := h.open[tag]
	delete(h.open, tag)
	if ok && !h.moving {
		h.leg.Release(held.tag)
	}
}

func (h *holder) Finish(tag uint64, included []uint64, publishes []Publish, done func(error)) {
	h.mu.Lock()
	begun := h.begin(&unit{tags: append([]uint64{tag}, included...), publishes: publishes, done: done})
	h.mu.Unlock()
	if !begun {
		done(unconfirmed(errNotReclaimed))
	}
}

// begin needs the lock. A unit that has lost one of its deliveries cannot commit, so the others are handed back.
func (h *holder) begin(u *unit) (begun bool) {
	tags := make([]uint64, 0, len(u.tags))
	for _, tag := range u.tags {
		if h.guard(tag, nil) {
			tags = append(tags, h.open[tag].tag)
		}
	}
	if len(tags) < len(u.tags) {
		for _, tag := range u.tags {
			h.release(tag)
		}
		return false
	}
	h.units = append(h.units, u)
	if !h.moving {
		h.leg.Finish(tags[0], tags[1:], u.publishes, func(err error) {
			if !errors.Is(err, ErrUnconfirmed) { // else the move decides
				h.finished(u, err)
			}
		})
	}
	return true
}

func (h *holder) finished(u *unit, err error) {
	h.mu.Lock()
	if i := slices.Index(h.units, u); i == 0 {
		h.units[0], h.units = nil, h.units[1:]
	} else {
		h.units = slices.Delete(h.units, i, i+1)
	}
	if err == nil {
		for _, tag := range u.tags {
			delete(h.open, tag)
		}
	}
	h.mu.Unlock()
	u.done(err)
	wakeup.Signal(h.changed)
}

func (h *holder) Quiet() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.quiet = true
	h.leg.Quiet()
}

// Close also waits for a move, if there are outcomes to repeat after it.
func (h *holder) Close() {
	ctx, cancel := context.WithTimeout(h.ctx, closeTimeout)
	defer cancel()
	for h.owesOutcomes() && ctx.Err() == nil {
		select {
		case <-h.changed:
		case <-ctx.Done():
		}
	}
	h.stop()
	h.running.Wait()
}

func (h *holder) owesOutcomes() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.units) > 0 || len(h.unstored) > 0 && h.leg.ctx.Err() != nil
}
