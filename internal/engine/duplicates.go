package engine

import (
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A message that leaves its queue unconsumed frees its id. The command for that can come after a
// publish which the client sent later, and which would then be dropped as the duplicate of a message
// that is about to go. This file closes the two ways in which that happens.

// supersedeRejected lets the publishes of a transaction take over the ids of the messages that it rejects.
func (ch *Channel) supersedeRejected(u *unit, change *state.Change) {
	type identity struct {
		queue uint64
		id    string
	}
	rejections := map[identity]uint64{}
	for _, s := range u.settlements {
		if q := s.queue; q != nil && q.Deduplicates && s.outcome.verb == rejected {
			if m, ok := ch.e.m.Messages.Get(&q.Messages, s.position); ok {
				envelope := message.Decode(m.Envelope)
				rejections[identity{q.ID, string(envelope.Parsed().MessageID)}] = m.Seq
			}
		}
	}
	if len(rejections) == 0 {
		return
	}
	for i := range change.Puts {
		put := &change.Puts[i]
		for j := range put.Targets {
			put.Targets[j].Replaces = rejections[identity{put.Targets[j].Queue, string(put.MessageID)}]
		}
	}
}

// arrivals are the publishes on their way into a queue that both deduplicates and drops its head.
type arrivals struct {
	load
	ids map[string]int
}

func (q *liveQueue) tracksArrivals() bool {
	s := &q.settings
	return s.DedupWindow > 0 && s.Overflow == settings.DropHead && (s.MaxLength != settings.None || s.MaxBytes != settings.None)
}

// trackArrivals returns o with the end of a publish's way added, if any of its queues cares.
func (v *vhost) trackArrivals(put *state.Put, o op) op {
	var queues []*liveQueue
	for i := range put.Targets {
		if put.Targets[i].DedupWindow > 0 {
			if q := v.e.queues[put.Targets[i].Queue]; q.tracksArrivals() {
				queues = append(queues, q)
			}
		}
	}
	if queues == nil {
		return o
	}
	id, size := string(put.MessageID), put.Size
	count := func(by int) {
		v.arrivals += by
		for _, q := range queues {
			if q.arrivals == nil {
				q.arrivals = &arrivals{ids: map[string]int{}}
			}
			q.arrivals.add(int64(by), size)
			q.arrivals.ids[id] += by
			if q.arrivals.ids[id] == 0 {
				delete(q.arrivals.ids, id)
			}
		}
	}
	count(1)
	tracked := o
	tracked.done = func(r *state.Result) {
		count(-1)
		o.finish(r)
	}
	return tracked
}

// awaitsPushOut reports whether p repeats the id of a message that the publishes under way may push
// out. It then waits, once, until those have applied and their queues have been tended.
func (ch *Channel) awaitsPushOut(p *publication) bool {
	e, v, id := ch.e, ch.session.vhost, p.properties.MessageID
	if p.waitsForPushOut || p.hasWaited || v.arrivals == 0 || len(id) == 0 || p.err != nil {
		return p.waitsForPushOut
	}
	for _, name := range v.preview(p) {
		q := v.queue(name)
		if a := q.arrivals; a != nil && a.count > 0 && q.overflowsWith(a.load) && (a.ids[string(id)] > 0 || e.m.RemembersID(q.Queue, id)) {
			p.waitsForPushOut = true
		}
	}
	if p.waitsForPushOut {
		e.proposals.urgent = true
		e.push(op{done: func(*state.Result) {
			e.afterTending = append(e.afterTending, func() {
				p.waitsForPushOut, p.hasWaited = false, true
				ch.takeTurns()
			})
		}})
	}
	return p.waitsForPushOut
}
