package queue

import "slices"

// byPriority holds a number for each: a sequence number, or a turn.
type byPriority []uint64

// raise reports whether n is past the mark of a priority, and moves the mark there.
func (marks *byPriority) raise(priority uint8, n uint64) bool {
	if missing := int(priority) + 1 - len(*marks); missing > 0 {
		*marks = append(*marks, make([]uint64, missing)...)
	}
	rises := n > (*marks)[priority]
	if rises {
		(*marks)[priority] = n
	}
	return rises
}

func (marks byPriority) cover(priority uint8, n uint64) bool {
	return int(priority) < len(marks) && n <= marks[priority]
}

// returnMarks stand for the messages that have been handed back. Messages go out in order, so all up to the
// newest such have been delivered. With groups that order is the one of their turns.
type returnMarks struct {
	seqs   byPriority
	inLine *LineMarks // nil if there are none. Records share it, so it is replaced and never changed
}

// LineMarks are for the messages that were handed back while they had a turn in one index of groups.
type LineMarks struct {
	Prefix uint64     `cbor:"1,keyasint"`
	Turns  byPriority `cbor:"2,keyasint"`
	// Seqs stand in for Turns once the index is gone.
	Seqs byPriority `cbor:"3,keyasint"`
}

func (marks *returnMarks) clone() returnMarks {
	return returnMarks{slices.Clone(marks.seqs), marks.inLine}
}

// noteReturn reports whether it has changed the marks.
func (q *Queue) noteReturn(marks *returnMarks, p Position) bool {
	g := q.stored.Grouping
	if g == nil || g.Backlog != nil { // in which a message can lose its turn
		return marks.seqs.raise(p.Priority, p.Seq)
	}
	l, linked := q.store.link(g, p.Seq)
	switch {
	case !linked: // it is gone
		return false
	case l.turn == 0:
		return marks.seqs.raise(p.Priority, p.Seq)
	}
	next := &LineMarks{Prefix: g.Prefix}
	if old := marks.inLine; old != nil && old.Prefix == g.Prefix {
		next.Turns, next.Seqs = slices.Clone(old.Turns), slices.Clone(old.Seqs)
	} else if old != nil {
		for priority, seq := range old.Seqs {
			marks.seqs.raise(uint8(priority), seq)
		}
	}
	marks.inLine = next
	turnRises, seqRises := next.Turns.raise(p.Priority, l.turn), next.Seqs.raise(p.Priority, p.Seq)
	return turnRises || seqRises
}

func (q *Queue) mayHaveReturned(marks *returnMarks, p Position) bool {
	inLine, g := marks.inLine, q.stored.Grouping
	switch {
	case marks.seqs.cover(p.Priority, p.Seq):
		return true
	case inLine == nil || !inLine.Seqs.cover(p.Priority, p.Seq):
		return false
	case g == nil || g.Prefix != inLine.Prefix:
		return true
	}
	l, _ := q.store.link(g, p.Seq)
	return l.turn != 0 && inLine.Turns.cover(p.Priority, l.turn)
}
