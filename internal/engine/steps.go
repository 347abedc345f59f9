package engine

import "slices"

// A step is something that a channel has sent and that cannot be done yet, or stands behind one that cannot.
type step struct {
	needs []*publication
	bytes int
	run   func()
}

// inTurn runs a step once its publications can go ahead, and the steps before it have run.
func (ch *Channel) inTurn(needs []*publication, run func()) {
	next := step{needs: needs, bytes: publishOverhead, run: run}
	for _, p := range needs {
		next.bytes += p.weight()
	}
	ch.waiting = append(ch.waiting, next)
	ch.session.waitingSteps++
	ch.session.pendingBytes += next.bytes
	ch.takeTurns()
}

func (ch *Channel) takeTurns() {
	for len(ch.waiting) > 0 && !slices.ContainsFunc(ch.waiting[0].needs, ch.mustWait) {
		first := ch.waiting[0]
		ch.waiting[0], ch.waiting = step{}, ch.waiting[1:]
		ch.session.waitingSteps--
		ch.session.pendingBytes -= first.bytes
		first.run()
	}
}

// mustWait reports whether it is too soon to route p. Whatever it waits for calls takeTurns.
func (ch *Channel) mustWait(p *publication) bool {
	return p.uploading || ch.session.openOutcomes > 0 || ch.awaitsRemoval(p)
}

// openOutcome holds the session's later publishes and synchronous methods back until closeOutcome,
// because the command for something that it said of a delivery is yet to be proposed. A client that
// rejects a message and publishes it again must not find that it is a duplicate. s may be nil.
func (s *Session) openOutcome() {
	if s != nil {
		s.openOutcomes++
		s.waitingSteps++
	}
}

func (s *Session) closeOutcome() {
	if s == nil {
		return
	}
	s.openOutcomes--
	s.waitingSteps--
	if s.openOutcomes == 0 {
		for ch := range s.channels {
			ch.takeTurns()
		}
	}
}
