package blobhome

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/system/syserr"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// While packs are written, a stamp is followed by a rest of restFactor times what it took, within these bounds.
	restFactor  = 20
	minInterval = 25 * time.Millisecond
	maxInterval = 2 * time.Second
	// eagerStamps is how many packs in a row get a stamp each, before those rests begin.
	eagerStamps = 16

	// watchInterval paces a leader that writes no packs: it stamps if its log has grown, and else only checks.
	watchInterval = time.Second
	// watchTime bounds each of those steps, since writes wait behind them.
	watchTime = 10 * time.Second
	// leaveTime bounds the last stamp, since a node that is stopping waits for it.
	leaveTime = time.Second
	// tidyRetry spaces the tries to discard unfinished stamps, which some stores never permit.
	tidyRetry = 20 * time.Second
	// fullAfter is how long a store must refuse stamps before it is taken to be full.
	fullAfter = time.Minute
)

// A fence passes the questions of the packs to the current Stamper.
type fence struct{ stamper atomic.Pointer[Stamper] }

// Fence returns what keeps this node's packs from a copy's, or nil if its store is its own.
// It allows nothing until Occupy.
func (h *Home) Fence() packs.Fence {
	if h.cfg.Shared == nil {
		return nil
	}
	return &h.fence
}

// Occupy begins a term's use of the shared store, and returns nil if there is none. It does no I/O.
func (h *Home) Occupy(term Term) *Stamper {
	if h.cfg.Shared == nil {
		return nil
	}
	s := &Stamper{
		home: h, term: term, store: stampStore{h.raw, term.Cluster}, log: parseStamps(term.Cluster, term.Stamps),
		lock: make(chan struct{}, 1), wake: make(chan struct{}, 1), eager: rate.NewLimiter(rate.Every(maxInterval), eagerStamps),
	}
	h.fence.stamper.Store(s)
	return s
}

// BeforeWrite also starts a stamp that is due, so that it overlaps the write.
func (f *fence) BeforeWrite(ctx context.Context) error {
	s := f.stamper.Load()
	if s == nil {
		return packs.ErrClosed
	}
	if err := s.confirm(ctx); err != nil {
		return err
	}
	if s.eager.Allow() {
		s.mu.Lock()
		s.wanted = time.Now()
		s.mu.Unlock()
	}
	if s.isDue(1) {
		wakeup.Signal(s.wake)
	}
	return nil
}

// isDue reports whether a pack wants a stamp of its own, or the last is older than so many intervals.
func (s *Stamper) isDue(intervals int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held.began.Before(s.wanted) || time.Since(s.held.at) > time.Duration(intervals)*s.held.interval
}

// AfterWrite waits for a stamp, since an earlier copy does not know of the pack, and would delete it.
// Under load it waits only if the stamps in the background have fallen behind.
func (f *fence) AfterWrite(ctx context.Context) error {
	s := f.stamper.Load()
	if s == nil {
		return packs.ErrClosed
	}
	overdue := func() bool { return s.isDue(2) }
	if overdue() {
		if err := s.advanceIf(ctx, overdue); err != nil {
			return err
		}
	}
	return s.confirm(ctx)
}

// BeforeDelete always takes a new stamp. Any copy that can still enter the store then knows that
// the packs are retired, so deleting them is safe however long this process is paused first.
func (f *fence) BeforeDelete(ctx context.Context) error {
	s := f.stamper.Load()
	if s == nil {
		return packs.ErrClosed
	}
	return s.exclusively(ctx, func() error {
		err := s.advance(ctx)
		full := syserr.Full.Has(err) || time.Since(s.failing) > fullAfter
		if errors.Is(err, errUnstamped) && full { // and only deleting can change that
			_, err = s.requireLatest(ctx)
		}
		return err
	})
}

// advanceIf asks due under the lock, so that those who wait together share one stamp.
func (s *Stamper) advanceIf(ctx context.Context, due func() bool) error {
	return s.exclusively(ctx, func() error {
		if !due() {
			return nil
		}
		return s.advance(ctx)
	})
}

// confirm returns nil if this leader has entered the store, and no one else has since.
func (s *Stamper) confirm(ctx context.Context) error {
	before := s.lastStamp()
	if err := s.check(ctx); !errors.Is(err, errInDoubt) {
		return err
	}
	return s.advanceIf(ctx, func() bool { now := s.lastStamp(); return now.number == 0 || now == before })
}

// Enter makes the first attempt to enter the store. It returns nil if no copy has used the store
// since, even if that takes no stamp for now: a full store needs a broker to empty it.
func (s *Stamper) Enter(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	if err := s.confirm(ctx); err != nil && !errors.Is(err, errUnstamped) {
		return unreachable(err)
	}
	return nil
}

// Keep stamps and checks the store in the background, until the context ends. It is called once.
// Its failures are those of an outage, which the writes and the sweeper report.
func (s *Stamper) Keep(ctx context.Context) {
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	s.unfinished.CompareAndSwap(0, 1) // an earlier leader may have left one
	tidying := tidying{repeated: 1}
	for {
		step, cancel := context.WithTimeout(ctx, watchTime)
		s.prune(step)
		tidying.step(step, s)
		cancel()
		select {
		case <-tick.C:
			s.watch(ctx, false)
		case <-s.wake:
			s.watch(ctx, true)
		case <-ctx.Done():
			return
		}
	}
}

// tidying paces the discarding of unfinished stamps.
type tidying struct {
	notBefore time.Time
	repeated  uint64 // the last failure that has had its second look
}

// step looks twice for what a failure has left, since a write that was given up can still reach the store.
func (t *tidying) step(ctx context.Context, s *Stamper) {
	failed := s.unfinished.Load()
	switch {
	case failed == 0 || time.Now().Before(t.notBefore):
	case s.discardUnfinished(ctx) != nil:
		t.notBefore = time.Now().Add(tidyRetry)
	case failed != t.repeated && s.unfinished.Load() == 0:
		s.unfinished.CompareAndSwap(0, failed)
		t.notBefore, t.repeated = time.Now().Add(watchTime), failed
	}
}

func (s *Stamper) watch(ctx context.Context, writing bool) {
	ctx, cancel := context.WithTimeout(ctx, watchTime)
	defer cancel()
	if s.confirm(ctx) != nil {
		return
	}
	_ = s.advanceIf(ctx, func() bool { return s.isDue(1) && (writing || s.term.Applied() > s.lastStamp().applied) })
}

// Leave adds a last stamp when the node stops, so that no copy made while it ran can follow it.
// It returns soon whatever happens. What it has started ends with the term, and run is to wait for that.
func (s *Stamper) Leave(run func(task func())) {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTime)
	run(func() {
		defer cancel()
		_ = s.advanceIf(ctx, func() bool { return s.lastStamp().number > 0 }) // a crash would leave none either
	})
	<-ctx.Done()
}
