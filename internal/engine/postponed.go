package engine

// carryOut postpones an outcome while the session has too much under way. One frame, or one lost
// connection, can settle a great many deliveries, and each may write its whole envelope again.
func (ch *Channel) carryOut(d delivery, o outcome) {
	s := ch.session
	if o.verb == released && s.handedBack < maxHandedBack || len(s.postponed) == 0 && s.hasRoomToSettle() {
		ch.carryOutNow(d, o)
		return
	}
	if len(s.postponed) == 0 {
		ch.e.pacing.postponing = append(ch.e.pacing.postponing, s)
		ch.e.proposals.urgent = true
		s.waitingSteps++
		s.wakeIfOnlyBusy()
	}
	if d.queue != nil && o.verb != acked {
		d.queue.paused++ // or later messages would overtake it
		s.openOutcome()
	}
	// Outcomes come in runs that share their verb, and a list of a quarter of a million should be small.
	last := len(s.postponed) - 1
	if last < 0 || s.postponed[last].outcome != o || len(s.postponed[last].deliveries) == postponedRun {
		s.postponed, last = append(s.postponed, postponed{outcome: o}), last+1
	}
	s.postponed[last].deliveries = append(s.postponed[last].deliveries, d)
}

// postponed is deliveries whose outcome waits for room in the log.
type postponed struct {
	outcome    outcome
	deliveries []delivery
}

const (
	postponedRun = 1024
	// maxPostponedRuns stops deliveries to a session that settles them faster than the log can follow.
	maxPostponedRuns = 8
	// maxHandedBack bounds the deliveries that go back to their queues at a stretch. That takes time, though it may write nothing.
	maxHandedBack = 16 << 10
)

// wakeIfOnlyBusy is for outcomes that wait for the lock to be let go, and may have no entry to follow.
func (s *Session) wakeIfOnlyBusy() {
	if s.handedBack >= maxHandedBack {
		s.e.wakeTimers()
	}
}

func (e *Engine) carryOutPostponed() {
	sessions := e.pacing.postponing
	e.pacing.postponing = nil
	for _, s := range sessions {
		for len(s.postponed) > 0 && s.hasRoomToSettle() {
			s.carryOutFirstPostponed()
		}
		if len(s.postponed) > 0 {
			e.pacing.postponing = append(e.pacing.postponing, s)
			e.proposals.urgent = true
			s.wakeIfOnlyBusy()
			continue
		}
		s.waitingSteps--
		for ch := range s.channels {
			ch.wake() // see canTake
		}
	}
}

func (s *Session) carryOutFirstPostponed() {
	run := &s.postponed[0]
	d, o := run.deliveries[0], run.outcome
	d.consumer.ch.carryOutNow(d, o)
	if d.queue != nil && o.verb != acked {
		d.queue.paused--
		s.e.touch(d.queue)
		s.closeOutcome() // which may postpone more
	}
	run = &s.postponed[0]
	run.deliveries = run.deliveries[1:]
	if len(run.deliveries) == 0 {
		s.postponed[0], s.postponed = postponed{}, s.postponed[1:]
	}
}
