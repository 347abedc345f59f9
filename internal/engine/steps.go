package engine

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A step is something that a channel has sent and that cannot be done yet, or stands behind one that cannot.
type step struct {
	needs []*publication
	takes int // the deliveries that it commits with them
	cost  state.Cost
	run   func()
}

// inTurn runs a step once its publications can go ahead, and the steps before it have run.
func (ch *Channel) inTurn(next step, run func()) {
	next.run, next.cost = run, state.Cost{Bytes: publishOverhead}
	for _, p := range next.needs {
		next.cost.Bytes += int64(p.weight())
	}
	ch.waiting = append(ch.waiting, next)
	ch.session.waitingSteps++
	ch.session.chargeWaiting(next.cost)
	ch.takeTurns()
}

func (s *Session) chargeWaiting(cost state.Cost) {
	s.pending, s.waitingCost = s.pending.Plus(cost), s.waitingCost.Plus(cost)
}

func (ch *Channel) takeTurns() {
	for len(ch.waiting) > 0 && !ch.inLine && !ch.mustWaitForAny(ch.waiting[0].needs) {
		first := ch.waiting[0]
		if !ch.e.hasTurn() && (int64(first.takes) >= heavyTakes || ch.isHeavy(first.needs...)) {
			ch.joinLine()
			return
		}
		ch.waiting[0], ch.waiting = step{}, ch.waiting[1:]
		ch.session.waitingSteps--
		ch.session.chargeWaiting(state.Cost{}.Minus(first.cost))
		first.run()
	}
}

// joinLine also uses up the session's room, so that no more heavy steps pile up behind this one.
func (ch *Channel) joinLine() {
	ch.inLine = true
	ch.session.chargeWaiting(sessionLimit)
	ch.e.joinLine(func() {
		ch.inLine = false
		ch.session.chargeWaiting(state.Cost{}.Minus(sessionLimit))
		ch.takeTurns()
	})
}

// heavyTakes is about as many as make a command heavy.
const heavyTakes = 256

// isHeavy guesses whether publications will cost more than a light command may. It has to route them,
// so it is asked only when they would then have to wait.
func (ch *Channel) isHeavy(publications ...*publication) bool {
	var cost state.Cost
	for _, p := range publications {
		d := &p.directions
		queues := 1 + len(d.CC) + len(d.BCC)
		if p.exchange != "" && p.err == nil {
			queues = len(ch.session.vhost.preview(p))
			cost.Records += ch.e.lastRouting()
		}
		cost = cost.Plus(state.Cost{Records: int64(4 + 2*queues + 3*len(d.Attachments)), Bytes: int64(p.weight())})
		if !cost.Below(lightLimit) {
			return true
		}
	}
	return false
}

// previews adds up the routing that is done only to learn whether publications must wait.
type previews struct{ steps, copies int }

func (p *previews) add(routed *exchange.Result) {
	p.steps += routed.Work
	p.copies += len(routed.Queues)
}

// overLimit reports whether one commit of them is sure to be refused. mustWait routes each at most twice.
func (p *previews) overLimit() bool { return p.steps > 2*maxCommitSteps || p.copies > 2*maxCopies }

// mustWaitForAny is mustWait for the publications of one commit. It routes no more of them than it takes to refuse it.
func (ch *Channel) mustWaitForAny(publications []*publication) bool {
	if slices.ContainsFunc(publications, func(p *publication) bool { return p.uploading }) {
		return true
	}
	previewed := &ch.e.pacing.previewed
	*previewed = previews{}
	for _, p := range publications {
		if previewed.overLimit() {
			return false
		}
		if ch.mustWait(p) {
			return true
		}
	}
	return false
}

// mustWait reports whether it is too soon to route p. Whatever it waits for calls takeTurns.
func (ch *Channel) mustWait(p *publication) bool {
	return p.uploading || ch.session.openOutcomes > 0 || ch.awaitsRemoval(p) || ch.awaitsPushOut(p)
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
