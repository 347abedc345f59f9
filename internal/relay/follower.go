package relay

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// servingPatience is how long a follower's link waits for this node to serve. Followers hear of a new leader a moment before.
const servingPatience = time.Second

// A follower is the leader's end of a link.
type follower struct {
	*link
	seat     *localSeat
	ctx      context.Context //nolint:containedctx // it is the link's lifetime
	tasks    sync.WaitGroup
	draining atomic.Bool
	changed  chan struct{} // signalled when the status may have
	gone     chan struct{} // closed once its sessions are detached

	// These belong to the goroutine that reads. A burst of frames wakes each session once.
	leaving bool
	unwoken []*guest

	guestsMu sync.Mutex
	guests   map[uint32]*guest
}

// ServePeer serves the sessions of a follower, for as long as this node leads.
func (h *Host) ServePeer(conn net.Conn) {
	f := &follower{link: newLink(conn), changed: make(chan struct{}, 1), gone: make(chan struct{}), guests: map[uint32]*guest{}}
	defer close(f.gone)
	defer f.tasks.Wait()
	defer f.close()
	defer context.AfterFunc(h.ctx, f.close)()
	f.tasks.Go(f.keepWriting)
	if h.admit(f) != nil {
		return
	}
	var end context.CancelFunc
	f.ctx, end = context.WithCancel(f.seat.leader.Context())
	defer end()
	context.AfterFunc(f.ctx, f.close)
	f.tasks.Go(f.keepPulse)
	for frames := 1; f.readOne() == nil; frames++ {
		if f.isDrained() || frames%256 == 0 {
			f.wakeGuests()
		}
	}
	if f.leaving {
		f.seat.leave()
	}
	f.seat.node.Lose(f.heardAt)
}

// admit gives the follower its seat, once an earlier link of its own has let go of all that it had.
func (h *Host) admit(f *follower) error {
	whole, err := f.next()
	if err != nil {
		return err
	}
	first, _ := cutFrame(whole)
	greeting, err := decode[hello](first.payload)
	if err != nil {
		return err
	}
	f.draining.Store(greeting.Draining)
	h.mu.Lock()
	earlier := h.followers[greeting.Node]
	h.followers[greeting.Node] = f
	h.mu.Unlock()
	if earlier != nil {
		earlier.close()
		<-earlier.gone
	}
	r := h.config.Sessions()
	for until := time.Now().Add(servingPatience); r == nil; r = h.config.Sessions() {
		if time.Now().After(until) || !wakeup.Sleep(h.ctx, time.Millisecond) {
			return ErrNoLeader
		}
	}
	node, err := r.Join(greeting.Node, greeting.Lease)
	f.seat = &localSeat{node: node, leader: r.Leader, logins: h.config.Logins}
	return err
}

func (f *follower) keepPulse() {
	tick := time.NewTicker(pulseInterval)
	defer tick.Stop()
	wasDraining := false
	for now := (status{Lease: f.seat.lease()}); ; {
		if draining := f.draining.Load(); draining || wasDraining {
			held, known := f.seat.drain(draining)
			now.Held, now.Draining, wasDraining = held, draining && known, draining
		}
		now.Alarm, now.Refusing = "", ""
		if alarm := f.seat.alarm(); alarm != nil {
			now.Alarm = alarm.Reason
		}
		if err := f.seat.admit(); err != nil {
			now.Refusing = err.Error()
		}
		f.send(kindStatus, 0, 0, encoded(now))
		select {
		case <-tick.C:
		case <-f.changed:
		case <-f.done:
			return
		}
	}
}

var errLeaving = errors.New("the follower is stopping")

// readOne waits for nothing but the link and the leader's lock.
func (f *follower) readOne() error {
	whole, err := f.next()
	if err != nil {
		return err
	}
	switch first, _ := cutFrame(whole); first.kind {
	case kindPulse:
		pulse, err := decode[hello](first.payload)
		if f.draining.Swap(pulse.Draining) || pulse.Draining {
			wakeup.Signal(f.changed)
		}
		return err
	case kindReport:
		f.seat.report()
	case kindLeave:
		f.leaving = true
		return errLeaving
	default:
		if g := f.guest(first); g != nil {
			g.take(first, whole)
		}
	}
	return nil
}

// guest returns nil for the late frame of a session that has ended. Only a request can begin one.
func (f *follower) guest(first frame) *guest {
	f.guestsMu.Lock()
	defer f.guestsMu.Unlock()
	g := f.guests[first.session]
	if g == nil && first.kind == kindRequest {
		g = newGuest(f, first.session)
		f.guests[first.session] = g
		f.tasks.Go(g.serve)
	}
	return g
}

func (f *follower) wakeGuests() {
	for _, g := range f.unwoken {
		g.unwoken = false
		wakeup.Signal(g.wake)
	}
	clear(f.unwoken)
	f.unwoken = f.unwoken[:0]
}
