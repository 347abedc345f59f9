package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A backlog plays through what limits would drop of a queue's ready messages, and drops none. It reads only
// those, a slice at a time. It belongs to its caller's goroutine, which does not hold the lock.
type backlog struct {
	o   Operator
	ctx context.Context
	q   *leader.Queue
	// lanes has one for each priority, the lowest first.
	lanes []*lane
	left  queue.Load
	// err makes every lane look empty.
	err error
}

// A lane is the ready messages of one priority, which stand in order of arrival.
type lane struct {
	read []queue.Message // without their envelopes
	from queue.Position
	done bool
}

// backlogOf needs the lock.
func (o Operator) backlogOf(ctx context.Context, q *leader.Queue) *backlog {
	b := &backlog{o: o, ctx: ctx, q: q, left: q.Ready()}
	for _, level := range slices.Backward(q.Messages.Levels) {
		b.lanes = append(b.lanes, &lane{from: queue.Position{Priority: level.Priority}})
	}
	return b
}

// head returns the oldest message that is left in a lane, or nil.
func (b *backlog) head(l *lane) *queue.Message {
	for len(l.read) == 0 && !l.done && b.err == nil {
		b.err = cmp.Or(b.ctx.Err(), b.o.do(access.Policymaker, func() error {
			b.readOn(l)
			return nil
		}))
	}
	if len(l.read) == 0 || b.err != nil {
		return nil
	}
	return &l.read[0]
}

func (b *backlog) readOn(l *lane) {
	const slice = 500
	budget := slice
	if !b.q.Gone() {
		b.q.Browse(queue.Ready, l.from, func(m queue.Message) bool {
			if m.Priority != l.from.Priority {
				return false
			}
			if !b.q.IsHeld(m.Position) {
				l.read = append(l.read, queue.Message{Position: m.Position, ArrivedAt: m.ArrivedAt, Size: m.Size})
			}
			l.from.Seq = m.Seq + 1
			budget--
			return budget > 0
		})
	}
	l.done = budget > 0
}

func (b *backlog) drop(l *lane) {
	b.left.Add(-1, l.read[0].Size)
	l.read = l.read[1:]
}

// expire drops what has arrived by a time.
func (b *backlog) expire(by int64) {
	for _, l := range b.lanes {
		for m := b.head(l); m != nil && m.ArrivedAt <= by && b.left.Count > 0; m = b.head(l) {
			b.drop(l)
		}
	}
}

// dropHeads brings what is left within the length limits. Only its count is right after that.
func (b *backlog) dropHeads(s *queue.Settings) {
	for s.MaxBytes != queue.None && b.left.Bytes > s.MaxBytes && b.left.Count > 0 {
		l := b.nextToDrop(s.Prioritised)
		if l == nil {
			break
		}
		b.drop(l)
	}
	if s.MaxLength != queue.None {
		b.left.Count = min(b.left.Count, s.MaxLength)
	}
}

// nextToDrop returns the lane with the oldest message, or the lowest that has any if priorities were asked for.
func (b *backlog) nextToDrop(prioritised bool) (next *lane) {
	for _, l := range b.lanes {
		if m := b.head(l); m != nil && (next == nil || !prioritised && m.Seq < next.read[0].Seq) {
			next = l
		}
	}
	return next
}
