package queue

import (
	"cmp"
	"maps"
	"math"

	"github.com/tidwall/btree"
)

// A line is how far a queue with groups has come through the turns of its index. As in order.go, a message
// is ready to go if its turn is at or past the cursor and it is not held, or else if it has been handed back.
type line struct {
	prefix  uint64           // of the index that the cursors are in
	cursors map[uint8]uint64 // by priority
	// returned has the ready messages that have been held before or passed over, by sequence number. waiting orders
	// those of them that have a turn, and that no stray blocks.
	returned map[uint64]place
	waiting  *btree.BTreeG[place]
	strays   strays

	regrouping bool   // a Regroup is under way
	droppedSeq uint64 // of the last message that a Get has found expired
}

// A place is where a message that has been handed back stands in the line: behind the one that has the turn after.
type place struct {
	Position
	after uint64
	// passedOver means that it has not been out, but was blocked when its turn came.
	passedOver bool
}

func (a place) before(b place) bool {
	return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.after, b.after), cmp.Compare(a.Seq, b.Seq)) < 0
}

// MayHaveIndex reports whether the queue can have an index of groups by the time that a command proposed now applies.
func (q *Queue) MayHaveIndex() bool {
	return q.settings.GroupBy != "" || q.stored.Grouping != nil || q.line.regrouping
}

// regroup has the stored index brought into line with the settings, a slice at a time.
func (r *round) regroup() {
	if !r.line.regrouping && !r.Deleting && !r.isIndexed() && r.hasTurn() {
		r.line.regrouping = true
		r.add(Effect{Kind: Regroup})
	}
}

// Regrouped says that a Regroup has been stored.
func (q *Queue) Regrouped() { q.line.regrouping = false }

func (q *Queue) isIndexed() bool {
	return q.stored.GroupedBy() == q.settings.GroupBy && (q.stored.Grouping == nil || q.stored.Grouping.Backlog == nil)
}

// mayPromote is false until the retries are linked. One that became due before would go to the end of its group.
func (q *Queue) mayPromote() bool {
	if q.settings.GroupBy == "" {
		return true
	}
	g := q.stored.Grouping
	return q.stored.GroupedBy() == q.settings.GroupBy && (g.Backlog == nil || g.Backlog.RetriesLinked)
}

// eachInLine is eachReady for the messages that may go out now. It reports whether groups leave none, with no more to come by themselves.
func (q *Queue) eachInLine(visit func(m Message, again bool) verdict) (heldBack bool) {
	q.followIndex()
	switch by := q.settings.GroupBy; {
	case by == "":
		q.line.resetStrays()
		q.eachReady(visit)
		return false
	case q.stored.GroupedBy() != by:
		q.line.resetStrays()
		return false
	case !q.readStrays() || !q.stored.Grouping.knowsFirsts():
		return false
	}
	heldBack = q.isIndexed() && !q.InDoubt() && !q.IsHeld(Position{Seq: q.line.droppedSeq})
	for _, level := range q.stored.Levels {
		last := q.eachTurn(level.Priority, func(m Message) verdict {
			heldBack = false
			return visit(m, q.isRequeued(m.Position))
		})
		if last == enough {
			break
		}
	}
	return heldBack
}

func (q *Queue) isRequeued(p Position) (requeued bool) {
	if q.requeued != nil {
		_, requeued = q.requeued.Get(p)
	}
	return requeued
}

// followIndex starts the line afresh once a purge or a change of the settings has replaced the index.
func (q *Queue) followIndex() {
	l, prefix := &q.line, uint64(0)
	if g := q.stored.Grouping; g != nil {
		prefix = g.Prefix
	}
	if l.prefix == prefix {
		return
	}
	l.resetStrays()
	l.prefix, l.cursors = prefix, map[uint8]uint64{}
	l.waiting = btree.NewBTreeGOptions(place.before, btree.Options{NoLocks: true})
	maps.DeleteFunc(l.returned, func(_ uint64, p place) bool {
		_, exists := q.Message(p.Position)
		if !exists && q.requeued != nil {
			q.requeued.Delete(p.Position)
		}
		return !exists
	})
}

// maxDoubted bounds the turns in doubt that one round passes over. The rest wait for the next, or for the end of the doubt.
const maxDoubted = 2 * offerAhead

// eachTurn merges the turns of one priority with the messages that have been handed back. It returns the last verdict.
// A message in doubt keeps its turn unused, and so holds back its group as it would if it were known to be held.
func (q *Queue) eachTurn(priority uint8, visit func(Message) verdict) verdict {
	l, g, v, doubted := &q.line, q.stored.Grouping, picked, 0
	if from := l.cursors[priority]; from <= g.LastTurn {
		q.store.turns(g, priority, from, func(turn, seq uint64) bool {
			l.cursors[priority] = turn
			v = q.eachReturned(priority, turn, visit)
			switch p := (Position{Seq: seq, Priority: priority}); {
			case v != picked || q.IsHeld(p) || l.isWaiting(seq):
			case seq <= q.doubt.upTo:
				if doubted++; doubted > maxDoubted {
					v = nextLevel
				}
			default:
				if m, ok := q.Message(p); ok && !q.block(m, m.Attempts > 0) {
					v = visit(m)
				}
			}
			return v == picked
		})
		if v != picked {
			return v
		}
		l.cursors[priority] = g.LastTurn + 1
	}
	return q.eachReturned(priority, math.MaxUint64, visit)
}

func (l *line) isWaiting(seq uint64) (waiting bool) {
	if p, returned := l.returned[seq]; returned {
		_, waiting = l.waiting.Get(p)
	}
	return waiting
}

// eachReturned visits those that go before a turn.
func (q *Queue) eachReturned(priority uint8, turn uint64, visit func(Message) verdict) verdict {
	for l := &q.line; l.waiting.Len() > 0; {
		var first place
		l.waiting.Ascend(place{Position: Position{Priority: priority}}, func(p place) bool { first = p; return false })
		if first.Seq == 0 || first.Priority != priority || first.after >= turn {
			break
		}
		if m, ok := q.Message(first.Position); !ok {
			l.forget(first.Seq)
		} else if linked, _ := q.store.link(q.stored.Grouping, first.Seq); linked.turn == 0 { // a retry has been linked ahead of it
			l.waiting.Delete(first)
		} else if q.block(m, true) {
			continue
		} else if v := visit(m); v != picked {
			return v
		}
	}
	return picked
}

// forget reports whether the message had been handed back.
func (l *line) forget(seq uint64) bool {
	p, returned := l.returned[seq]
	if returned {
		delete(l.returned, seq)
		l.waiting.Delete(p)
	}
	return returned && !p.passedOver
}

// returnToLine gives a message its old place back, but only once. From then on it goes to the end, or one that
// is requeued for ever would keep a consumer from all other groups.
func (q *Queue) returnToLine(p Position, again bool) {
	g, l := q.stored.Grouping, &q.line
	if g == nil {
		return
	}
	q.followIndex()
	at := place{Position: p}
	if linked, _ := q.store.link(g, p.Seq); linked.turn != 0 { // else it comes with the turn that it is yet to get
		at.after = linked.turn - 1
		if again {
			at.after = g.LastTurn
		}
		l.waiting.Set(at)
	}
	l.setAside(at)
}

func (l *line) setAside(at place) {
	if l.returned == nil {
		l.returned = map[uint64]place{}
	}
	l.returned[at.Seq] = at
}

// HasComeBack reports whether a consumer has handed the message back in this term, as far as the queue remembers.
func (q *Queue) HasComeBack(seq uint64) bool {
	at, returned := q.line.returned[seq]
	return returned && !at.passedOver || q.held[seq].again
}
