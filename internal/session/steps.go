package session

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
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
	ch.session.account.AddWaiting(1, next.cost)
	ch.takeTurns()
}

func (s *Session) takeTurns() {
	for ch := range s.channels {
		ch.takeTurns()
	}
}

func (ch *Channel) takeTurns() {
	account := &ch.session.account
	for len(ch.waiting) > 0 && !ch.parked && !ch.mustWaitForAny(ch.waiting[0].needs...) {
		first := ch.waiting[0]
		if !ch.l.HasTurn() && (first.takes >= heavyTakes || ch.isHeavy(first.needs...)) {
			ch.l.JoinLineFor(account, ch.park())
			return
		}
		ch.waiting[0], ch.waiting = step{}, ch.waiting[1:]
		account.AddWaiting(-1, first.cost.Negated())
		first.run()
	}
}

// park stops the channel's steps until resume is called.
func (ch *Channel) park() (resume func()) {
	ch.parked = true
	return func() {
		ch.parked = false
		ch.takeTurns()
	}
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
			routed := ch.preview(p)
			queues, cost = len(routed.Queues), cost.Plus(leader.RoutingCost(routed))
		}
		cost = cost.Plus(state.Cost{Records: int64(4 + 2*queues + 3*len(d.Attachments)), Bytes: int64(p.weight())})
		if !leader.IsLight(cost) {
			return true
		}
	}
	return false
}

func (ch *Channel) preview(p *publication) *exchange.Result {
	return ch.session.vhost.Preview(p.exchange, ch.r.keysOf(p), &p.properties)
}

// mustWaitForAny reports whether it is too soon to route the publications of one commit. It routes no more
// of them than it takes to refuse it. Whatever they wait for calls takeTurns.
func (ch *Channel) mustWaitForAny(publications ...*publication) bool {
	if slices.ContainsFunc(publications, func(p *publication) bool { return p.uploading }) {
		return true
	}
	var previews leader.Previews
	for _, p := range publications {
		if previews.OverLimit() {
			return false
		}
		if ch.session.account.Undecided() || p.err == nil && (ch.waitsForRemoval(p, &previews) || ch.waitsForPushOut(p, &previews) || ch.waitsForReport(p, &previews)) {
			return true
		}
	}
	return false
}

func (ch *Channel) waitsForRemoval(p *publication, previews *leader.Previews) bool {
	v := ch.session.vhost
	depends := v.DependsOnRemoval(p.exchange, ch.r.keysOf(p), &p.properties, previews)
	if depends {
		v.AfterRemoval(ch.park())
	}
	return depends
}

// waitsForPushOut reports whether p repeats the id of a message that the publishes under way may push
// out of its queue. It then waits, once, until those have applied and their queues have been tended.
func (ch *Channel) waitsForPushOut(p *publication, previews *leader.Previews) bool {
	v, id := ch.session.vhost, p.properties.MessageID
	if p.hasWaited || !v.HasArrivals() || len(id) == 0 {
		return false
	}
	routed := ch.preview(p)
	previews.Add(routed)
	p.hasWaited = slices.ContainsFunc(routed.Queues, func(name string) bool { return v.Queue(name).MayPushOut(id) })
	if p.hasWaited {
		ch.l.AfterArrivals(ch.park())
	}
	return p.hasWaited
}

// waitsForReport reports whether p is for a consumer of direct replies that may be on an absent node, or
// for a queue that looks full only because it cannot tell which of its messages are out.
func (ch *Channel) waitsForReport(p *publication, previews *leader.Previews) bool {
	if !ch.l.AnyAbsent() || ch.refusing {
		return false
	}
	s, routed := ch.session, ch.preview(p)
	previews.Add(routed)
	waits := p.exchange == "" && IsReplyAddress(p.routingKey) && s.replier(p.routingKey) == nil ||
		slices.ContainsFunc(routed.Queues, func(name string) bool {
			q := s.vhost.Queue(name)
			return q.InDoubt() && q.Settings.Overflow != queue.DropHead && q.Settings.HasLengthLimit()
		})
	if waits {
		ch.l.AfterReport(ch.park())
	}
	return waits
}

// awaitRoom is how a client that is ahead of the log is not read.
func (s *Session) awaitRoom() error {
	if s.l.HasRoom(&s.account) {
		return nil
	}
	defer s.limitWaitBehindUploads()()
	return s.l.Await(func() bool { return s.l.HasRoom(&s.account) })
}
