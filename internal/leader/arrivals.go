package leader

import (
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A message that is pushed out of a full queue frees its id. The command for that can come after a
// publish which the client sent later, and which would then be dropped as the duplicate of a message
// that is about to go. So the leader keeps track of what is on its way into such queues.

// arrivals are the publishes on their way into a queue that both deduplicates and drops its head.
type arrivals struct {
	queue.Load
	ids map[string]int
}

// TrackArrival returns o with the end of a publish's way added, if any of its queues cares.
func (v *VHost) TrackArrival(put *state.Put, o Op) Op {
	var queues []*Queue
	for i := range put.Targets {
		if put.Targets[i].DedupWindow > 0 {
			if q := v.l.queues[put.Targets[i].Queue]; q.Settings.Overflow == queue.DropHead && q.Settings.HasLengthLimit() {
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
			q.arrivals.Add(int64(by), size)
			q.arrivals.ids[id] += by
			if q.arrivals.ids[id] == 0 {
				delete(q.arrivals.ids, id)
			}
		}
	}
	count(1)
	tracked := o
	tracked.Done = func(r *state.Result) {
		count(-1)
		o.finish(r)
	}
	return tracked
}

// HasArrivals reports whether any publish is being tracked.
func (v *VHost) HasArrivals() bool { return v.arrivals > 0 }

// MayPushOut reports whether the publishes under way may push out the message that has this id.
func (q *Queue) MayPushOut(id []byte) bool {
	a := q.arrivals
	return a != nil && a.Count > 0 && q.OverflowsWith(a.Load) && (a.ids[string(id)] > 0 || q.l.State.RemembersID(q.Queue, id))
}

// AfterArrivals calls then once all that has been proposed has applied, and its queues have been tended.
func (l *Leader) AfterArrivals(then func()) {
	l.Hurry()
	l.push(Op{Done: func(*state.Result) { l.afterTending = append(l.afterTending, then) }})
}
