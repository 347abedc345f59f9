package queue

import "github.com/tidwall/btree"

// Deferred messages are stored in runs, by their sequence numbers, and by time within a run. In one
// order of time, each message with a random delay would land on a page of its own, and a checkpoint
// would write fifty times what it stores. This way only the newest run takes insertions.
//
// An index orders the heads of the runs, so reading what is due opens only the runs that have some.

// runBits gives a run 4096 sequence numbers.
const runBits = 12

// Deferred visits the deferred messages in order of time, starting at from, until visit returns false.
func (s *Store) Deferred(q *Summary, from Position, visit func(Message) bool) {
	if q.Deferred == 0 {
		return
	}
	// open holds where to go on in each run that has been begun.
	open := btree.NewBTreeGOptions(func(a, b Position) bool { return a.Compare(b) < 0 }, btree.Options{NoLocks: true})
	unopened, more := s.headAfter(q, Position{Due: q.NextDue})
	for more || open.Len() > 0 {
		next, ok := open.Min()
		if more && (!ok || unopened.Compare(next) < 0) {
			next = unopened
			unopened, more = s.headAfter(q, unopened)
		} else {
			open.PopMin()
		}
		run, stopped := next.Seq>>runBits, false
		if next.Compare(from) < 0 {
			next = from
		}
		rival, hasRival := open.Min()
		s.tx.Scan(s.deferredKey(q, run, next), runPrefix, func(key, value []byte) bool {
			m := s.decode(key, value)
			if hasRival && rival.Compare(m.Position) < 0 || more && unopened.Compare(m.Position) < 0 {
				open.Set(m.Position)
				return false
			}
			stopped = !visit(m)
			return !stopped
		})
		if stopped {
			return
		}
	}
}

// first returns the position in the first key from the given one on that shares its prefix.
func (s *Store) first(from []byte, prefix int) (p Position, ok bool) {
	s.tx.Scan(from, prefix, func(key, _ []byte) bool {
		p, ok = Position{Due: keyDue(key), Seq: keySeq(key)}, true
		return false
	})
	return p, ok
}

func (s *Store) headAfter(q *Summary, p Position) (Position, bool) {
	p.Seq++
	return s.first(s.headKey(q, p), sectionBytes)
}

// enterRun updates the index for a message that is about to be stored at p.
func (s *Store) enterRun(q *Summary, p Position) {
	// Starting at NextDue passes over what has been deleted since the last checkpoint.
	if head, ok := s.first(s.deferredKey(q, p.Seq>>runBits, Position{Due: q.NextDue}), runPrefix); ok {
		if head.Compare(p) < 0 {
			return
		}
		s.tx.Delete(s.headKey(q, head))
	}
	s.tx.Put(s.headKey(q, p), nil)
}

// leaveRun updates the index for a message that has been deleted from p.
func (s *Store) leaveRun(q *Summary, p Position) {
	if s.tx.Get(s.headKey(q, p)) == nil {
		return
	}
	s.tx.Delete(s.headKey(q, p))
	if next, ok := s.first(s.messageKey(q, p), runPrefix); ok {
		s.tx.Add(s.headKey(q, next), nil)
	}
}

// Promote appends the deferred messages that are due by now to the due ones, and reports each with
// the sequence number that it had. It stops at the first that fits refuses.
func (s *Store) Promote(q *Summary, now int64, fits func(Message) bool, promoted func(from uint64, m Message)) {
	var batch []Message
	nextDue := q.NextDue
	s.Deferred(q, Position{}, func(m Message) bool {
		nextDue = m.Due
		if m.Due > now || !fits(m) {
			return false
		}
		batch = append(batch, m)
		return true
	})
	for _, m := range batch {
		due := m
		due.Due, due.ArrivedAt = 0, now
		due.Position = s.AddInPlaceOf(q, due, m.Seq)
		s.remove(q, m)
		promoted(m.Seq, due)
	}
	q.NextDue = nextDue
}
