package link

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

const (
	// movePatience bounds the search for a node. It is longer than a lease, since an election starts that afresh.
	movePatience = 10 * time.Second
	// movePause does not grow, as a move must beat the lease of the node that is gone.
	movePause = 50 * time.Millisecond
)

// run takes the holder from one leg to the next, until unclosed ends or a move fails.
func (h *holder) run(unclosed context.Context) {
	for l := h.leg; l != nil; l = l.next {
		select {
		case <-l.ctx.Done():
		case <-unclosed.Done():
		}
		l.Close()
		cause := context.Cause(l.ctx)
		if !h.move(unclosed, cause) {
			h.giveUp(cause)
		}
		close(l.over)
		wakeup.Signal(h.changed)
	}
}

// move reports whether there is a next leg.
func (h *holder) move(ctx context.Context, cause error) bool {
	places := h.beginMove()
	if len(places) == 0 || ctx.Err() != nil || Final(cause) || errors.Is(cause, errCancelled) {
		return false
	}
	h.dialer.Logger.Warn("cloakroom: moving a consumer with the messages that it holds", "queue", h.source.Queue, "cause", cause)
	ctx, cancel := context.WithTimeout(ctx, movePatience)
	defer cancel()
	for {
		s, tags, err := h.reclaim(ctx, places)
		if err == nil {
			for _, u := range h.resume(s, tags) {
				u.done(unconfirmed(errNotReclaimed))
			}
			return true
		}
		if Final(err) || !wakeup.Sleep(ctx, movePause) {
			return false
		}
	}
}

// beginMove returns the places to reclaim.
func (h *holder) beginMove() (places []wire.Place) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.moving, h.syncing = true, 0
	for _, o := range h.unstored {
		places = append(places, o.place)
	}
	for _, tag := range slices.Sorted(maps.Keys(h.open)) {
		places = append(places, h.open[tag].place)
	}
	return slices.DeleteFunc(places, func(p wire.Place) bool { return p == wire.Place{} }) // as with a journal's entries
}

// reclaim subscribes on a new connection, and returns the tags there of the places that it has got.
func (h *holder) reclaim(ctx context.Context, places []wire.Place) (*Subscription, map[wire.Place]uint64, error) {
	conn, err := h.dialer.dialAny(ctx, h.dialer.openToReclaim)
	if err != nil {
		return nil, nil, err
	}
	if !conn.reclaims {
		conn.Drop()
		return nil, nil, GiveUp(errNotReclaimed)
	}
	for _, place := range places {
		conn.Send((*wire.Reclaim)(&place))
	}
	return subscribe(ctx, conn, h.source)
}

// resume makes s the next leg, and says again on it what may not have been stored. A message that was not
// reclaimed has had its outcome stored, or has gone to others. resume returns the units of such messages.
func (h *holder) resume(s *Subscription, tags map[wire.Place]uint64) (unknown []*unit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	next := &leg{Subscription: s, over: make(chan struct{})}
	h.leg.next, h.leg, s.holder = next, next, h
	if h.quiet {
		s.Quiet()
	}
	outcomes, units := h.unstored, h.units
	h.unstored, h.units, h.moving = nil, nil, false
	for _, o := range outcomes {
		if tag, ok := tags[o.place]; ok {
			delete(tags, o.place)
			h.send(tag, o)
		}
	}
	h.retag(tags)
	for _, u := range units {
		if !h.begin(u) {
			unknown = append(unknown, u)
		}
	}
	for _, tag := range tags { // these were released during the move
		s.Release(tag)
	}
	s.start()
	return unknown
}

// retag needs the lock. It takes the open deliveries' new tags out of tags, and drops the deliveries that have none.
func (h *holder) retag(tags map[wire.Place]uint64) {
	for own, held := range h.open {
		if tag, ok := tags[held.place]; ok {
			delete(tags, held.place)
			held.tag = tag
			h.open[own] = held
			continue
		}
		delete(h.open, own)
		if held.lose != nil {
			held.lose(errNotReclaimed)
		}
	}
}

// giveUp ends the holder, as the loss of its connection ends a Subscription.
func (h *holder) giveUp(cause error) {
	h.end(cause)
	h.mu.Lock()
	units := h.units
	h.units, h.unstored = nil, nil
	clear(h.open)
	h.timer.Stop()
	lost := h.leg.lost()
	h.mu.Unlock()
	for _, u := range units {
		u.done(lost)
	}
}
