package engine

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// errFull marks the refusal of a queue at its length limit.
var errFull = refusal.Errorf(refusal.Exhausted, "a queue is full")

// IsFull reports whether a publish was refused by a queue at its length limit.
func IsFull(refused error) bool { return errors.Is(refused, errFull) }

func (q *liveQueue) overflowing() bool { return q.overflowsWith(load{}) }

func (q *liveQueue) overflowsWith(more load) bool {
	s := &q.settings
	return s.MaxLength != settings.None && q.ready()+more.count > s.MaxLength || s.MaxBytes != settings.None && q.readyBytes()+more.bytes > s.MaxBytes
}

// dropOverflow brings a drop-head queue back within its limits. The oldest messages go. If the queue
// has asked for priorities, those of a lower priority go first.
func (q *liveQueue) dropOverflow() {
	if q.settings.Overflow != settings.DropHead || !q.overflowing() {
		return
	}
	if q.settings.Prioritised || len(q.Messages.Levels) == 1 {
		for _, level := range slices.Backward(q.Messages.Levels) {
			if _, more := q.dropBefore(level, never); !more {
				return
			}
		}
		return
	}
	q.dropOldest()
}

// dropOldest merges the priorities by their sequence numbers, which are in order of arrival.
func (q *liveQueue) dropOldest() {
	// A head is a priority with a sequence number below which it has no ready message.
	type head struct {
		level queue.Level
		seq   uint64
	}
	var heads []head
	for _, level := range q.Messages.Levels {
		heads = append(heads, head{level: level})
	}
	for len(heads) > 0 {
		first, bound := heads[0], uint64(never)
		heads = heads[1:]
		if len(heads) > 0 {
			bound = heads[0].seq
		}
		next, more := q.dropBefore(first.level, bound)
		if !more {
			return
		}
		if next != never {
			at, _ := slices.BinarySearchFunc(heads, next, func(h head, seq uint64) int { return cmp.Compare(h.seq, seq) })
			heads = slices.Insert(heads, at, head{first.level, next})
		}
	}
}

// dropBefore drops the ready messages of one priority whose sequence numbers are below bound. It
// returns that of the next, or never, and reports whether more should be dropped now.
func (q *liveQueue) dropBefore(level queue.Level, bound uint64) (next uint64, more bool) {
	next = never
	last := q.eachReadyIn(level, func(m queue.Message, _ bool) verdict {
		switch {
		case !q.overflowing():
			return enough
		case m.Seq >= bound:
			next = m.Seq
			return nextLevel
		}
		return q.drop(m, message.MaxLength)
	})
	return next, last != enough && q.overflowing()
}
