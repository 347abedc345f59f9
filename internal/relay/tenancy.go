package relay

import (
	"maps"
	"slices"
)

// attachingAtOnce is how many idle sessions are on their way to a new leader. A session whose client
// does something meanwhile attaches itself, and so waits behind no more than these.
const attachingAtOnce = 32

// A tenancy is the time for which the host has one seat.
type tenancy struct {
	seat
	// unattached has the sessions that are yet to be reported, each with a channel that is closed once it is not.
	// The host's lock guards it.
	unattached map[*Session]chan struct{}
}

func (h *Host) occupy(s seat) {
	h.mu.Lock()
	t := &tenancy{seat: s, unattached: map[*Session]chan struct{}{}}
	if !h.config.Alone {
		for waiting := range h.sessions {
			t.unattached[waiting] = make(chan struct{})
		}
	}
	waiting := slices.Collect(maps.Keys(t.unattached))
	h.publish(t)
	if !h.stopping.Load() {
		h.giveUp.Stop()
	}
	h.mu.Unlock()
	if len(waiting) == 0 {
		s.report()
	}
	h.tasks.Go(func() { h.attachAll(t, waiting) })
}

// attachAll begins with the sessions whose clients wait for a confirm.
func (h *Host) attachAll(t *tenancy, sessions []*Session) {
	idle := make(chan *Session, len(sessions))
	for _, s := range sessions {
		if s.owesAnswers() {
			h.tasks.Go(s.attachIfIdle)
		} else {
			idle <- s
		}
	}
	close(idle)
	for range min(len(idle), attachingAtOnce) {
		h.tasks.Go(func() {
			for s := range idle {
				h.awaitAttaching(s, t)
			}
		})
	}
}

// awaitAttaching does not wait for what the session sends again, or for a call that it is in: either may be blocked for long.
func (h *Host) awaitAttaching(s *Session, t *tenancy) {
	h.mu.Lock()
	accounted, awaited := t.unattached[s]
	h.mu.Unlock()
	if !awaited || h.current.Load() != t {
		return
	}
	h.tasks.Go(s.attachIfIdle)
	select {
	case <-accounted:
	case <-s.ctx.Done():
	case <-t.lost():
	}
}

// accountFor notes that a session is attached or is no more. The last such has the node report.
func (h *Host) accountFor(s *Session, t *tenancy) {
	h.mu.Lock()
	accounted, awaited := t.unattached[s]
	delete(t.unattached, s)
	last := awaited && len(t.unattached) == 0
	h.mu.Unlock()
	if awaited {
		close(accounted)
	}
	if last {
		t.report()
	}
}

func (s *Session) owesAnswers() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ch := range s.channels {
		if len(ch.unanswered) > 0 || len(ch.units) > 0 {
			return true
		}
	}
	return false
}
