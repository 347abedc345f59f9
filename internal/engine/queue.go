package engine

import (
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// errorSuffix makes the name of the queue in which a queue's spent messages are parked.
const errorSuffix = ".error"

// A liveQueue is a queue with what only the leader knows of it.
type liveQueue struct {
	*state.Queue
	schedule
	e        *Engine
	vhost    *vhost
	policy   *state.Policy // nil if none matches
	settings settings.Queue
	counters Counters

	// A due message is ready if it is in requeued, or is at or past its level's cursor and not held.
	cursors  []uint64 // by priority
	requeued *btree.BTreeG[queue.Position]
	held     map[uint64]hold // by sequence number
	// heldLoad measures the held messages, and leavingLoad those that a proposed command will take.
	heldLoad, leavingLoad load

	arrivals *arrivals // nil unless it has tracked any

	consumers []*consumer // in order of arrival
	hungry    consumerHeap
	active    *consumer // the single active one
	foremost  *consumer // see foremostConsumer
	lastTurn  uint64
	trials    trials
	getters   int // calls of basic.get that are under way, and so keep the queue in use

	marks redeliveryMarks
	// tendedSeq is the newest message that consumers have had a chance to take.
	tendedSeq uint64
	// expiryFrom is a time before which no ready message has an expiry of its own.
	expiryFrom int64
	lastUsed   int64
	lastBill   uint64 // the latest that has been charged for it
	// returnBy is when an auto-delete queue stops waiting for the consumers of an earlier leader, or 0.
	returnBy int64

	paused    int // commands under way that dispatch must not overtake
	dropping  int // dead-letterings under way
	promoting bool
	removals  int  // that have been proposed: see doomed
	stale     bool // it is in the engine's list of those
	going     bool // the state has condemned it
	gone      bool
}

type hold struct {
	expiresAt int64 // kept here, so that handing many back reads none
	size      int64
	weight    state.Weight
	priority  uint8
	leaving   bool
	suspect   bool
}

type load struct{ count, bytes int64 }

func (l *load) add(count, size int64) { l.count, l.bytes = l.count+count, l.bytes+count*size }

func (e *Engine) adopt(stored *state.Queue) *liveQueue {
	q := &liveQueue{Queue: stored, e: e, vhost: e.vhost(e.m.VHosts[stored.VHost]), lastUsed: e.now()}
	q.marks, q.tendedSeq = inheritMarks(stored), stored.Messages.LastSeq
	e.queues[q.ID] = q
	q.reloadSettings()
	if owner := e.sessions[q.Owner]; owner != nil {
		owner.exclusive[q] = struct{}{}
	}
	if parking := q.vhost.queue(q.Name + errorSuffix); parking != nil {
		parking.reloadSettings()
	}
	return q
}

func (q *liveQueue) reloadSettings() {
	queueType := settings.QueueType(q.Arguments, q.vhost.DefaultQueueType)
	q.policy = q.vhost.policyFor(q.Name, "queues", queueType+"_queues")
	source, suffixed := strings.CutSuffix(q.Name, errorSuffix)
	parking := q.Parking || suffixed && q.vhost.Queues[source] != nil
	q.settings = settings.ForQueue(queueType, q.Arguments, definitionOf(q.policy), parking)
	q.e.touch(q)
	if q.vhost.Journals[q.Name] != nil {
		q.e.touch(q.e.journal(q.vhost.VHost, q.Name))
	}
}

// removed lets go of all that was attached to a queue that no longer exists.
func (q *liveQueue) removed() {
	e := q.e
	q.gone = true
	if q.going {
		q.countRemoval(-1)
	}
	e.cancelTimer(q)
	q.endTrial()
	for _, c := range slices.Clone(q.consumers) {
		c.revoke()
	}
	if owner := e.sessions[q.Owner]; owner != nil {
		delete(owner.exclusive, q)
	}
	if j := e.journals[state.Name{VHost: q.VHost, Name: q.Name}]; j != nil {
		e.touch(j)
	}
	e.timers.provide = e.timers.provide || q.Name == UnroutableQueue
}

func (q *liveQueue) ready() int64      { return q.Messages.Count - q.heldLoad.count }
func (q *liveQueue) readyBytes() int64 { return q.Messages.Bytes - q.heldLoad.bytes }

func (q *liveQueue) isHeld(p queue.Position) bool {
	_, held := q.held[p.Seq]
	return held
}

func (q *liveQueue) heldPositions() []queue.Position {
	positions := make([]queue.Position, 0, len(q.held))
	for seq, h := range q.held {
		positions = append(positions, queue.Position{Seq: seq, Priority: h.priority})
	}
	slices.SortFunc(positions, queue.Position.Compare)
	return positions
}

func (q *liveQueue) hold(m queue.Message) {
	if q.held == nil {
		q.held = map[uint64]hold{}
	}
	q.held[m.Seq] = hold{size: m.Size, expiresAt: m.ExpiresAt, weight: state.WeightOf(q.Queue, m), priority: m.Priority, suspect: message.IsSuspect(m.Envelope)}
	q.heldLoad.add(1, m.Size)
	if q.requeued != nil && m.Seq < q.cursor(m.Priority) {
		q.requeued.Delete(m.Position)
	}
}

// markLeaving records whether a command that takes the held message is under way.
func (q *liveQueue) markLeaving(p queue.Position, leaving bool) {
	h, held := q.held[p.Seq]
	if !held || h.leaving == leaving {
		return
	}
	h.leaving = leaving
	q.held[p.Seq] = h
	if leaving {
		q.leavingLoad.add(1, h.size)
	} else {
		q.leavingLoad.add(-1, h.size)
	}
}

func (q *liveQueue) unhold(p queue.Position) bool {
	h, held := q.held[p.Seq]
	if held {
		delete(q.held, p.Seq)
		q.heldLoad.add(-1, h.size)
		if h.leaving {
			q.leavingLoad.add(-1, h.size)
		}
	}
	return held
}

// requeue makes a held message ready again, in its old place.
func (q *liveQueue) requeue(p queue.Position) {
	expiresAt := q.held[p.Seq].expiresAt
	if q.gone || !q.unhold(p) {
		return
	}
	if p.Seq < q.cursor(p.Priority) {
		if q.requeued == nil {
			q.requeued = btree.NewBTreeGOptions(func(a, b queue.Position) bool { return a.Compare(b) < 0 }, btree.Options{NoLocks: true})
		}
		q.requeued.Set(p)
	}
	q.noteExpiry(expiresAt)
	q.e.touch(q)
}

func (q *liveQueue) cursor(priority uint8) uint64 {
	if int(priority) >= len(q.cursors) {
		q.cursors = append(q.cursors, make([]uint64, int(priority)+1-len(q.cursors))...)
	}
	return q.cursors[priority]
}

// A verdict is what a visitor of ready messages did with one.
type verdict int

const (
	picked    verdict = iota // it is held now; go on
	nextLevel                // leave it, and the rest of its priority
	enough                   // leave it, and all the rest
)

// eachReady visits the ready messages in order of delivery. again says that one has been held before.
func (q *liveQueue) eachReady(visit func(m queue.Message, again bool) verdict) {
	for _, level := range q.Messages.Levels {
		if q.eachReadyIn(level, visit) == enough || q.ready() == 0 {
			return
		}
	}
}

// eachReadyIn is eachReady for one priority. It returns the last verdict, or picked if there was none.
func (q *liveQueue) eachReadyIn(level queue.Level, visit func(queue.Message, bool) verdict) verdict {
	if v := q.eachRequeued(level.Priority, visit); v != picked {
		return v
	}
	return q.eachNew(level, visit)
}

func (q *liveQueue) eachRequeued(priority uint8, visit func(queue.Message, bool) verdict) verdict {
	for q.requeued != nil && q.requeued.Len() > 0 {
		var first queue.Position
		q.requeued.Ascend(queue.Position{Priority: priority}, func(p queue.Position) bool { first = p; return false })
		if first.Seq == 0 || first.Priority != priority {
			break
		}
		if m, ok := q.e.m.Messages.Get(&q.Messages, first); !ok { // purged
			q.requeued.Delete(first)
		} else if v := visit(m, true); v != picked {
			return v
		}
	}
	return picked
}

func (q *liveQueue) eachNew(level queue.Level, visit func(queue.Message, bool) verdict) verdict {
	from, v := q.cursor(level.Priority), picked
	if from > level.LastSeq {
		return v
	}
	q.e.m.Messages.Due(&q.Messages, queue.Position{Priority: level.Priority, Seq: from}, func(m queue.Message) bool {
		if m.Priority != level.Priority {
			return false
		}
		q.cursors[level.Priority] = m.Seq
		if !q.isHeld(m.Position) {
			v = visit(m, false)
		}
		return v == picked && m.Seq < level.LastSeq
	})
	if v == picked {
		q.cursors[level.Priority] = level.LastSeq + 1
	}
	return v
}

// An exit says how a message leaves its queue. The zero value is for one that the same change passes on.
type exit struct {
	consumer *Session
	discard  state.DiscardReason
}

// addTake adds the removal of a message to a change, all of whose consumed messages are one session's.
func (q *liveQueue) addTake(c *state.Change, p queue.Position, how exit) {
	by, n := how.consumer, len(c.Takes)
	if n == 0 || c.Takes[n-1].Queue != q.ID || c.Takes[n-1].Consumed != (by != nil) || c.Takes[n-1].Discard != how.discard {
		t := c.AddTake()
		t.Queue, t.Discard = q.ID, how.discard
		if by != nil {
			t.Consumed, t.ConsumedBy, t.JournalAll, t.Retention = true, by.userBytes, q.settings.Journal, q.settings.Retention
		}
	}
	h, held := q.held[p.Seq]
	if !held {
		m, _ := q.e.m.Messages.Get(&q.Messages, p)
		h.weight = state.WeightOf(q.Queue, m)
	}
	c.Removals = c.Removals.Plus(c.Takes[len(c.Takes)-1].Add(p, h.weight))
}

// target returns the standing in q of a message that is due at once, whether or not there is room.
func (q *liveQueue) target(priority uint8) state.Target {
	return state.Target{Queue: q.ID, Priority: uint8(min(int64(priority), q.settings.MaxPriority))}
}

// limitedTarget is target for a message that a full queue refuses. The limit is on ready messages,
// and the state counts all, so it is raised by those that consumers have, or are waiting to take.
func (q *liveQueue) limitedTarget(priority uint8, size int64) state.Target {
	t := q.target(priority)
	if !q.settings.Rejects() {
		return t
	}
	credit := q.credit()
	t.Limited, t.MaxCount, t.MaxBytes = true, never, never
	if q.settings.MaxLength != settings.None {
		t.MaxCount = q.settings.MaxLength + q.heldLoad.count - q.leavingLoad.count + credit
	}
	if q.settings.MaxBytes != settings.None {
		t.MaxBytes = q.settings.MaxBytes + q.heldLoad.bytes - q.leavingLoad.bytes + credit*size
	}
	return t
}
