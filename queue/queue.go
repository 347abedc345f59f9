package queue

import (
	"github.com/tidwall/btree"
)

// A Queue decides what becomes of one queue's messages while one leader lasts. It holds nothing that
// must outlast the leader: the next starts from the store alone. It is not safe for concurrent use.
//
// Each stored message is in one of four states:
//
//	deferred ──Promote──▶ ready ──Deliver, Drop, Hold──▶ held ──MarkLeaving──▶ leaving ──Taken──▶ gone
//	                        ▲                              │                      │
//	                        └────────────Requeue───────────┴──────────────────────┘
//
// Only the held and the leaving ones take memory here, and no held message is picked again. The ready
// ones are read from the store as they are needed: see order.go.
//
// Its other methods only note an event. After any of them, or a change to the store, the caller is to call Tend.
type Queue struct {
	id       uint64
	store    *Store
	stored   *Summary
	settings *Settings

	cursors  []uint64 // by priority
	requeued *btree.BTreeG[Position]
	line     line
	held     map[uint64]hold // by sequence number
	// heldLoad measures the held messages, and leavingLoad those of them that are leaving.
	heldLoad, leavingLoad Load

	consumers []*Consumer // in order of arrival
	hungry    consumerHeap
	active    *Consumer // the single active one
	foremost  *Consumer // see foremostConsumer
	lastTurn  uint64
	trials    trials
	getters   int // calls of basic.get that are under way, and so keep the queue in use

	readers      []*reader
	doubt        doubt
	marks        redeliveryMarks
	redeliveries map[Position]int64
	// tendedSeq is the newest message that consumers have had a chance to take.
	tendedSeq uint64
	// No ready message has an expiry of its own that comes before expiryFrom, or at that time and before expiryFirst.
	expiryFrom  int64
	expiryFirst Position
	lastUsed    int64
	// returnBy is when an auto-delete queue stops waiting for the consumers of an earlier leader, or 0.
	returnBy int64

	suspended int // commands under way that dispatch must not overtake
	promoting bool
	paused    bool
	closed    bool
}

// New takes up a stored queue. It keeps the pointers, through which it sees later changes. offered and record
// are the queue's stored ones, whose readers are then absent. id is what [Consumer.Settle] calls it.
func New(id uint64, store *Store, stored *Summary, settings *Settings, offered uint64, record *Record, now int64) *Queue {
	q := &Queue{id: id, store: store, stored: stored, settings: settings, tendedSeq: stored.LastSeq, expiryFirst: First, lastUsed: now}
	q.inherit(offered, record, now)
	return q
}

// Tend gives consumers what they can take, and then enforces the queue's times and limits. It appends
// what is to be done to effects. If there is more, it is to be called again once those are carried out.
func (q *Queue) Tend(c Conditions, effects []Effect) (_ []Effect, more bool) {
	r := round{Queue: q, Conditions: c, effects: effects, wake: Never}
	if q.trials.over {
		r.endTrial()
	}
	if q.closed {
		return r.end(), false
	}
	r.dropIdleReaders()
	if q.suspended == 0 {
		r.work()
	}
	if q.marks.stale {
		r.add(q.record(Note))
	}
	more = r.full || q.hasUnreadStrays()
	return r.end(), more
}

func (r *round) work() {
	r.regroup()
	if r.hasUnreadStrays() { // even with no consumer to wait for it, since a Get may
		r.readStrays()
	}
	r.promote()
	if r.AwaitsReports(r.Now) {
		r.wakeAt(r.doubt.until)
		return
	}
	if r.InDoubt() && r.settings.SingleActive { // the active one may be on the absent node
		return
	}
	if r.dispatch() && !r.full && !r.InDoubt() {
		r.tendedSeq = r.stored.LastSeq
		r.expire()
		r.dropOverflow()
	}
	if !r.full {
		r.reviewTrial()
	}
	if !r.full && !r.InDoubt() {
		r.idle()
		r.forsake()
	}
}

// Close ends a queue that has been deleted.
func (q *Queue) Close(effects []Effect) []Effect {
	r := round{Queue: q, effects: effects}
	q.closed = true
	r.endTrial()
	for _, c := range q.consumers {
		c.delisted = true
		r.add(Effect{Kind: Revoke, Consumer: c})
	}
	q.consumers, q.foremost = nil, nil
	return r.effects
}

// Gone reports whether the queue has been closed.
func (q *Queue) Gone() bool { return q.closed }

// SetPaused stops deliveries, or lets them go on. Unlike Suspend, it lets messages fall due, expire and overflow.
func (q *Queue) SetPaused(paused bool) { q.paused = paused }

// Suspend stops the queue's work until there has been a Resume for each Suspend.
func (q *Queue) Suspend() { q.suspended++ }

// Resume ends one Suspend.
func (q *Queue) Resume() { q.suspended-- }

// Suspended reports whether a Suspend lasts.
func (q *Queue) Suspended() bool { return q.suspended > 0 }

// Busy reports whether the queue is waiting for one of its effects to be stored, or for a reader.
func (q *Queue) Busy() bool {
	return q.promoting || q.line.regrouping || q.suspended > 0 || q.marks.storing > 0 || q.InDoubt()
}
