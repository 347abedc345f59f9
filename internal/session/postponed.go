package session

import (
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// carryOut postpones an outcome while the session has too much under way. One frame, or one lost
// connection, can settle a great many deliveries, and each may write its whole envelope again.
func (ch *Channel) carryOut(d delivery, o Outcome) {
	s := ch.session
	if o.Verb == Released && s.handedBack < maxHandedBack || len(s.postponed) == 0 && s.hasRoomToSettle() {
		ch.carryOutNow(d, o)
		return
	}
	if len(s.postponed) == 0 {
		ch.r.postponing = append(ch.r.postponing, s)
		ch.l.Hurry()
		s.account.AddWaiting(1, state.Cost{})
		s.wakeIfOnlyBusy()
	}
	if d.queue != nil && o.Verb != Acked {
		d.queue.Suspend() // or later messages would overtake it
		s.account.BeginOutcome()
	}
	// Outcomes come in runs that share their verb, and a list of a quarter of a million should be small.
	last := len(s.postponed) - 1
	if last < 0 || s.postponed[last].outcome != o || len(s.postponed[last].deliveries) == postponedRun {
		s.postponed, last = append(s.postponed, postponed{outcome: o}), last+1
	}
	s.postponedIn++
	s.postponed[last].deliveries = append(s.postponed[last].deliveries, d)
}

// postponed is deliveries whose outcome waits for room in the log.
type postponed struct {
	outcome    Outcome
	deliveries []delivery
}

const (
	postponedRun = 1024
	// maxPostponedRuns stops deliveries to a session that settles them faster than the log can follow.
	maxPostponedRuns = 8
	// maxHandedBack bounds the deliveries that go back to their queues at a stretch. That takes time, though it may write nothing.
	maxHandedBack = 16 << 10
)

func (s *Session) hasRoomToSettle() bool {
	return s.handedBack < maxHandedBack && s.l.HasRoomToSettle(&s.account)
}

// wakeIfOnlyBusy is for outcomes that wait for the lock to be let go, and may have no entry to follow.
func (s *Session) wakeIfOnlyBusy() {
	if s.handedBack >= maxHandedBack {
		s.l.TickSoon()
	}
}

func (r *Registry) carryOutPostponed() {
	sessions := r.postponing
	r.postponing = nil
	for _, s := range sessions {
		s.handedBack = 0
		s.account.Rest()
		for len(s.postponed) > 0 && s.hasRoomToSettle() {
			s.carryOutFirstPostponed()
		}
		if len(s.postponed) > 0 {
			r.postponing = append(r.postponing, s)
			r.Leader.Hurry()
			s.wakeIfOnlyBusy()
			continue
		}
		s.account.AddWaiting(-1, state.Cost{})
		s.wake() // see HasRoom
	}
}

func (s *Session) carryOutFirstPostponed() {
	run := &s.postponed[0]
	d, o := run.deliveries[0], run.outcome
	d.consumer.ch.carryOutNow(d, o)
	if d.queue != nil && o.Verb != Acked {
		d.queue.Resume()
		s.account.EndOutcome() // which may postpone more
	}
	run = &s.postponed[0]
	run.deliveries = run.deliveries[1:]
	s.postponedOut++
	if len(run.deliveries) == 0 {
		s.postponed[0], s.postponed = postponed{}, s.postponed[1:]
	}
}
