package packs

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

const (
	// windowBytes is how far a stream may run ahead of the store and of the fastest majority.
	windowBytes = 2 << 20
	// resendAfter is how often a pack that lacks its majority is offered again to those who lack it.
	resendAfter = 200 * time.Millisecond
	// commitBytesPerSecond earns a large pack more time to commit, during which a store shows no
	// progress. S3 says that joining the parts of one can take minutes.
	commitBytesPerSecond = 32 << 20
)

// A flight is one pack on its way to the store and to the peers, through a lane for each.
// One goroutine at a time sends, paces and lands it.
type flight struct {
	w       *Writer
	id      claim.PackID
	ctx     context.Context
	cancel  context.CancelCauseFunc
	changed chan struct{} // signalled when a lane has moved

	mu      sync.Mutex // guards the lanes' state and what follows
	local   *lane
	peers   map[string]*lane
	running int  // lanes
	landed  bool // no lane will be added
}

// takeOff begins a pack of exactly size bytes, or of any number if that is -1.
func (w *Writer) takeOff(size int64) *flight {
	m := w.m
	f := &flight{w: w, id: w.beginPack(), changed: make(chan struct{}, 1), peers: map[string]*lane{}}
	f.ctx, f.cancel = context.WithCancelCause(w.ctx)
	members := m.members()

	f.mu.Lock()
	defer f.mu.Unlock()
	f.local = f.startLane(&m.buffered, func(l *lane) error {
		defer m.storing(f.id)()
		err := l.storeNew(size)
		if l.ctx.Err() == nil {
			w.noteWrite(err)
		}
		if err != nil && m.cfg.Shared {
			m.sweeper.surveySoon() // the abort may have failed too, or been overtaken by a part
		}
		return err
	})
	for _, peer := range members.others() {
		link := m.links.to(m, peer)
		if link.isDown() {
			continue
		}
		f.peers[peer] = f.startLane(&link.backlog, func(l *lane) error {
			return l.pump(func() (blobstore.Writer, error) { return link.put(l.ctx, f.id, size) })
		})
	}
	return f
}

// send gives the chunks, and their share of Manager.buffered, to the lanes. It never waits: a peer
// that is too far behind is dropped, and gets the pack later.
func (f *flight) send(chunks []*chunk, last bool) {
	var cost int64
	for _, c := range chunks {
		cost += c.cost()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, l := range f.peers {
		if l.account.try(cost) == nil {
			l.enqueue(chunks, cost, last)
		} else {
			l.cancel(ErrSlow)
		}
	}
	f.local.enqueue(chunks, cost, last)
	for _, c := range chunks {
		c.release()
	}
}

// pace waits until the store, and enough peers for a majority, are within the window.
func (f *flight) pace(ctx context.Context) error {
	return f.await(ctx, f.w.m.cfg.Patience, func() (bool, error) {
		quorum := f.w.m.quorum()
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.local.err != nil || f.local.backlog > windowBytes {
			return false, f.local.err
		}
		// If too few lanes are left, waiting wins nothing: land will send the pack again.
		return !quorum.met(f.peersThat((*lane).isAlive)) ||
			quorum.met(f.peersThat(func(l *lane) bool { return l.isAlive() && l.backlog <= windowBytes })), nil
	})
}

func (f *flight) peersThat(test func(*lane) bool) func(peer string) bool {
	return func(peer string) bool { return f.peers[peer] != nil && test(f.peers[peer]) }
}

// land waits until the pack is durable. It is then in use until Release has been called for each place.
func (f *flight) land(places int, size int64) error {
	w := f.w
	began, resent := time.Now(), map[string]time.Time{}
	patience := w.m.cfg.Patience + time.Duration(size/commitBytesPerSecond)*time.Second
	err := f.await(context.Background(), patience, func() (bool, error) {
		w.judging.RLock()
		defer w.judging.RUnlock()
		quorum, members := w.m.quorum(), w.m.members()
		f.mu.Lock()
		defer f.mu.Unlock()
		switch {
		case !f.local.durable:
			return false, f.local.err
		case quorum.met(f.peersThat(func(l *lane) bool { return l.durable })):
			w.handOut(f.id, places)
			return true, nil
		case time.Since(began) > resendAfter || !quorum.met(f.peersThat((*lane).isAlive)):
			f.resend(members.others(), resent)
		}
		return false, nil
	})
	if err != nil {
		f.abort(err)
		if w.ctx.Err() == nil {
			w.m.warn("a pack could not be stored", f.id, err)
		}
		return fmt.Errorf("storing the body: %w", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.landed = true
	f.endIfIdle()
	return nil
}

// resend copies the stored pack to the peers that have no working lane. The caller holds f.mu.
func (f *flight) resend(peers []string, resent map[string]time.Time) {
	m := f.w.m
	for _, peer := range peers {
		if f.peersThat((*lane).isAlive)(peer) || time.Since(resent[peer]) < resendAfter {
			continue
		}
		resent[peer] = time.Now()
		link := m.links.to(m, peer)
		f.peers[peer] = f.startLane(&link.backlog, func(l *lane) error { return l.copyStored(link) })
	}
}

// await polls ready until it says yes, or no lane has got further for as long as patience.
func (f *flight) await(ctx context.Context, patience time.Duration, ready func() (bool, error)) error {
	if ok, err := ready(); ok || err != nil {
		return err
	}
	poll := time.NewTicker(min(resendAfter, patience))
	defer poll.Stop()
	furthest, since := map[string]int64{}, time.Now()
	for {
		select {
		case <-f.changed:
		case <-poll.C:
			if f.advanced(furthest) {
				since = time.Now()
			} else if time.Since(since) > patience {
				return f.stalled()
			}
		case <-f.ctx.Done():
			return context.Cause(f.ctx)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if ok, err := ready(); ok || err != nil {
			return err
		}
	}
}

// advanced reports whether a lane has passed its mark. A peer that fails at the same byte again and again has not.
func (f *flight) advanced(furthest map[string]int64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	moved := false
	note := func(key string, l *lane) {
		if l.written > furthest[key] {
			furthest[key], moved = l.written, true
		}
	}
	note("", f.local)
	for peer, l := range f.peers {
		note(peer, l)
	}
	return moved
}

func (f *flight) stalled() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.local.durable {
		return fmt.Errorf("%w: no majority of the nodes took the pack", ErrSlow)
	}
	if f.local.backlog > 0 || f.local.last {
		f.w.reportFailing(ErrSlow)
	}
	return ErrSlow
}

func (f *flight) abort(err error) {
	f.cancel(err)
	f.w.abandon(f.id)
}

// endIfIdle releases the context once the slowest lane has ended too. The caller holds f.mu.
func (f *flight) endIfIdle() {
	if f.landed && f.running == 0 {
		f.cancel(nil)
	}
}
