package queue

import (
	"cmp"
	"math"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/message"
)

// OverflowsWith reports whether the ready messages, and so many more, are over the queue's limits.
func (q *Queue) OverflowsWith(more Load) bool {
	s, ready := q.settings, q.Ready()
	return s.MaxLength != None && ready.Count+more.Count > s.MaxLength || s.MaxBytes != None && ready.Bytes+more.Bytes > s.MaxBytes
}

func (q *Queue) overflowing() bool { return q.OverflowsWith(Load{}) }

// Capacity returns the most that the store may hold for a queue that refuses publishes when it is full, and
// reports whether the queue is one. The limit is on ready messages, and the store counts all, so it is
// raised by those that consumers have, or are waiting to take. size is that of the next message.
func (q *Queue) Capacity(size int64) (_ Load, refuses bool) {
	if q.settings.Overflow == DropHead || !q.settings.HasLengthLimit() {
		return Load{}, false
	}
	return q.capacity(q.credit(), size), true
}

// Room is Capacity for any overflow mode. A queue that would drop its head gets no allowance for
// consumers that are waiting, as they may leave before the message comes.
func (q *Queue) Room(size int64) (_ Load, limited bool) {
	if capacity, refuses := q.Capacity(size); refuses {
		return capacity, true
	}
	return q.capacity(0, 0), q.settings.HasLengthLimit()
}

func (q *Queue) capacity(credit, size int64) Load {
	most, extra := Load{math.MaxInt64, math.MaxInt64}, q.Unacked()
	extra.Add(credit, size)
	if limit := q.settings.MaxLength; limit != None {
		most.Count = min(limit, most.Count-extra.Count) + extra.Count
	}
	if limit := q.settings.MaxBytes; limit != None {
		most.Bytes = min(limit, most.Bytes-extra.Bytes) + extra.Bytes
	}
	return most
}

// dropOverflow brings a drop-head queue back within its limits. The oldest messages go. If the queue
// has asked for priorities, those of a lower priority go first.
func (r *round) dropOverflow() {
	if r.settings.Overflow != DropHead || !r.overflowing() {
		return
	}
	if r.settings.Prioritised || len(r.stored.Levels) == 1 {
		for _, level := range slices.Backward(r.stored.Levels) {
			if _, more := r.dropBefore(level, Never); !more {
				return
			}
		}
		return
	}
	r.dropOldest()
}

// dropOldest merges the priorities by their sequence numbers, which are in order of arrival.
func (r *round) dropOldest() {
	// A head is a priority with a sequence number below which it has no ready message.
	type head struct {
		level Level
		seq   uint64
	}
	var heads []head
	for _, level := range r.stored.Levels {
		heads = append(heads, head{level: level})
	}
	for len(heads) > 0 {
		first, bound := heads[0], uint64(Never)
		heads = heads[1:]
		if len(heads) > 0 {
			bound = heads[0].seq
		}
		next, more := r.dropBefore(first.level, bound)
		if !more {
			return
		}
		if next != Never {
			at, _ := slices.BinarySearchFunc(heads, next, func(h head, seq uint64) int { return cmp.Compare(h.seq, seq) })
			heads = slices.Insert(heads, at, head{first.level, next})
		}
	}
}

// dropBefore drops the ready messages of one priority whose sequence numbers are below bound. It
// returns that of the next, or Never, and reports whether more should be dropped now.
func (r *round) dropBefore(level Level, bound uint64) (next uint64, more bool) {
	next = Never
	last := r.eachReadyIn(level, func(m Message, _ bool) verdict {
		switch {
		case !r.overflowing():
			return enough
		case m.Seq >= bound:
			next = m.Seq
			return nextLevel
		}
		return r.drop(m, message.MaxLength)
	})
	return next, last != enough && r.overflowing()
}
