package queue

// The ready messages of one priority are found without an index. A cursor marks how far the store has
// been read. A due message is ready if it is at or past the cursor and not held, or else is in the
// tree of those that have been requeued, which go first. While there is doubt the cursors stand past the messages
// in doubt, and afterwards they start again.

func (q *Queue) cursor(priority uint8) uint64 {
	for int(priority) >= len(q.cursors) {
		q.cursors = append(q.cursors, q.doubt.upTo+1)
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
func (q *Queue) eachReady(visit func(m Message, again bool) verdict) {
	for _, level := range q.stored.Levels {
		if q.eachReadyIn(level, visit) == enough || q.Ready().Count == 0 {
			return
		}
	}
}

// eachReadyIn is eachReady for one priority. It returns the last verdict, or picked if there was none.
func (q *Queue) eachReadyIn(level Level, visit func(Message, bool) verdict) verdict {
	if v := q.eachRequeued(level.Priority, visit); v != picked {
		return v
	}
	return q.eachNew(level, visit)
}

func (q *Queue) eachRequeued(priority uint8, visit func(Message, bool) verdict) verdict {
	for q.requeued != nil && q.requeued.Len() > 0 {
		var first Position
		q.requeued.Ascend(Position{Priority: priority}, func(p Position) bool { first = p; return false })
		if first.Seq == 0 || first.Priority != priority {
			break
		}
		if m, ok := q.store.Get(q.stored, first); !ok { // purged
			q.requeued.Delete(first)
		} else if v := visit(m, true); v != picked {
			return v
		}
	}
	return picked
}

func (q *Queue) eachNew(level Level, visit func(Message, bool) verdict) verdict {
	from, v := q.cursor(level.Priority), picked
	if from > level.LastSeq {
		return v
	}
	q.store.Due(q.stored, Position{Priority: level.Priority, Seq: from}, func(m Message) bool {
		if m.Priority != level.Priority {
			return false
		}
		q.cursors[level.Priority] = m.Seq
		if !q.IsHeld(m.Position) {
			v = visit(m, false)
		}
		return v == picked && m.Seq < level.LastSeq
	})
	if v == picked {
		q.cursors[level.Priority] = level.LastSeq + 1
	}
	return v
}
