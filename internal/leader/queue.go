package leader

import (
	"iter"
	"maps"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

type queueCore = queue.Queue

// A Queue joins a stored queue to the core that decides for it, and carries out what that decides.
// Whoever tells the core of an event by one of its own methods must then Touch the queue.
type Queue struct {
	*state.Queue
	*queueCore
	agenda

	Host   *VHost
	Policy *state.Policy // nil if none matches
	// OperatorPolicy caps it, and is nil if none matches.
	OperatorPolicy *state.Policy
	Settings       settings.Queue
	Counters       Counters

	l        *Leader
	arrivals *arrivals // nil unless it has tracked any
	lastBill uint64    // the latest that has been charged for it
	moving   int       // dead-letterings and the like that are under way
	removals int       // that have been proposed: see Deleting
	stale    bool      // it is in the leader's list of those
	going    bool      // the state has begun to take it apart
}

// Queues yields all of them, in no order.
func (l *Leader) Queues() iter.Seq[*Queue] { return maps.Values(l.queues) }

// Queue returns the one with the id, or nil.
func (l *Leader) Queue(id uint64) *Queue { return l.queues[id] }

func (l *Leader) adopt(stored *state.Queue) *Queue {
	q := &Queue{Queue: stored, l: l, Host: l.VHost(l.State.VHosts[stored.VHost])}
	q.queueCore = queue.New(q.ID, l.State.Messages, &q.Messages, &q.Settings.Settings, q.Offered, q.Record, l.Now())
	q.SetPaused(q.PausedAt != 0)
	l.queues[q.ID] = q
	q.reloadSettings()
	if q.Owner != 0 {
		if l.owned[q.Owner] == nil {
			l.owned[q.Owner] = map[uint64]struct{}{}
		}
		l.owned[q.Owner][q.ID] = struct{}{}
	}
	if parking := q.Host.Queue(q.Name + queue.ErrorSuffix); parking != nil {
		parking.reloadSettings()
	}
	return q
}

// CurrentPolicy is Policy for one that may be yet to get its new settings.
func (q *Queue) CurrentPolicy() *state.Policy {
	if q.stale {
		return q.Host.policyFor(q.Name, "queues", settings.PolicyTarget(q.Settings.Type))
	}
	return q.Policy
}

func (q *Queue) reloadSettings() {
	queueType := settings.QueueType(q.Arguments, q.Host.DefaultQueueType)
	kinds := []string{"queues", settings.PolicyTarget(queueType)}
	q.Policy = q.Host.policyFor(q.Name, kinds...)
	q.OperatorPolicy, _ = q.l.FirstMatch(q.Host.rankedCaps, q.Name, kinds)
	q.Settings = q.SettingsUnder(q.Policy, q.OperatorPolicy)
	q.Touch()
	if q.Host.Journals[q.Name] != nil {
		q.Host.Journal(q.Name).Touch()
	}
}

// SettingsUnder returns those that q has under a policy and an operator policy, each of which may be nil.
func (q *Queue) SettingsUnder(policy, operator *state.Policy) settings.Queue {
	s := settings.ForQueue(settings.QueueType(q.Arguments, q.Host.DefaultQueueType), q.Arguments, definitionOf(policy), q.IsParking())
	if q.Parking && q.Name == UnroutableQueue { // which has the broker's own limits, and must refuse no publisher
		return s
	}
	return s.Capped(definitionOf(operator), q.IsParking())
}

// IsParking reports whether the queue keeps messages that have nowhere else to go.
func (q *Queue) IsParking() bool {
	source, suffixed := strings.CutSuffix(q.Name, queue.ErrorSuffix)
	return q.Parking || suffixed && q.Host.Queues[source] != nil
}

// removed lets go of all that was attached to a queue that no longer exists.
func (q *Queue) removed() {
	l := q.l
	delete(l.queues, q.ID)
	if q.going {
		q.countRemoval(-1)
	}
	l.cancelTimer(q)
	q.carryOut(q.Close(nil), nil)
	delete(l.owned[q.Owner], q.ID)
	if len(l.owned[q.Owner]) == 0 {
		delete(l.owned, q.Owner)
	}
	if j := q.Host.OpenJournal(q.Name); j != nil {
		j.Touch()
	}
	l.timers.provide = l.timers.provide || q.Name == UnroutableQueue
}

// Touch has the queue tended at the next flush.
func (q *Queue) Touch() { q.l.touch(q) }

// AwaitConsumerNoted sees to it that the next leader knows that an auto-delete queue has had a consumer.
// It reports whether it has had to wait.
func (q *Queue) AwaitConsumerNoted() (waited bool, err error) {
	if !q.AutoDelete || q.Owner != 0 || q.HadConsumer {
		return false, nil
	}
	_, err = q.l.AwaitCommit(&state.Offer{Queue: q.ID, Seq: q.Offering(), Consumer: true})
	return true, err
}

// Target returns the standing in q of a message that is due at once, whether or not there is room.
func (q *Queue) Target(priority uint8) state.Target {
	return state.Target{Queue: q.ID, Priority: uint8(min(int64(priority), q.Settings.MaxPriority)), Extra: q.extraRecords(queue.JoinRecords)}
}

// extraRecords returns what a message costs in q beyond what it would in a plain queue, given what it does in an index of groups.
func (q *Queue) extraRecords(inIndex int64) int64 {
	switch {
	case q.Stream:
		return state.StreamRecords
	case q.MayHaveIndex():
		return inIndex
	}
	return 0
}

// TargetInPlaceOf is Target for a message that takes over from one of q's own.
func (q *Queue) TargetInPlaceOf(p queue.Position) state.Target {
	return state.Target{Queue: q.ID, Priority: p.Priority, Replaces: p.Seq, Extra: q.extraRecords(queue.TakeOverRecords)}
}

// TargetWithin is Target for a message that is refused if it would take the queue past the limit, if there is one.
func (q *Queue) TargetWithin(priority uint8, limit queue.Load, limited bool) state.Target {
	t := q.Target(priority)
	if limited {
		t.Limited, t.MaxCount, t.MaxBytes = true, limit.Count, limit.Bytes
	}
	return t
}

// TargetOfPublish is Target for a new message, which may be refused, deferred, short-lived or a duplicate.
// delayed says whether it has come through a delayed exchange.
func (q *Queue) TargetOfPublish(priority uint8, size int64, d *message.Directions, now int64, delayed bool) state.Target {
	capacity, refuses := q.Capacity(size)
	t := q.TargetWithin(priority, capacity, refuses)
	if q.Stream { // where only retention ends a message
		d = &message.Directions{IgnoreUntil: d.IgnoreUntil, Delay: d.Delay, TTL: -1}
	}
	t.Due, t.ExpiresAt = d.Schedule(now, delayed)
	t.DedupWindow = q.Settings.DedupWindow
	return t
}

// An Exit says how a message leaves its queue. The zero value is for one that the same change passes on.
type Exit struct {
	ConsumedBy *Account
	Discard    state.DiscardReason
}

// AddTake adds the removal of a message to a change, all of whose consumed messages are one account's.
// If the message is held, it is then leaving.
func (q *Queue) AddTake(c *state.Change, p queue.Position, how Exit) {
	by, n := how.ConsumedBy, len(c.Takes)
	if n == 0 || c.Takes[n-1].Queue != q.ID || c.Takes[n-1].Consumed != (by != nil) || c.Takes[n-1].Discard != how.Discard {
		t := c.AddTake()
		t.Queue, t.Discard = q.ID, how.Discard
		if by != nil {
			t.Consumed, t.ConsumedBy, t.JournalAll, t.Retention = true, by.User, q.Settings.Journal, q.Settings.Retention
		}
	}
	c.Removals = c.Removals.Plus(c.Takes[len(c.Takes)-1].Add(q.Queue, p, q.Footprint(p)))
	q.MarkLeaving(p, true)
}

// Take has a held message removed, as consumed or as discarded, by a command that it may share with others.
func (q *Queue) Take(p queue.Position, how Exit) {
	proposals := &q.l.proposals
	if how.ConsumedBy != proposals.takenBy {
		q.l.proposeTakes()
	}
	proposals.takenBy = how.ConsumedBy
	q.AddTake(&proposals.takes, p, how)
	if q.Settings.GroupBy != "" { // the next of its group waits for that
		q.l.Hurry()
	}
}

// Requeue makes a held message ready again, in its old place.
func (q *Queue) Requeue(p queue.Position) {
	q.queueCore.Requeue(p)
	q.Touch()
}

// Resume ends one Suspend.
func (q *Queue) Resume() {
	q.queueCore.Resume()
	q.Touch()
}
