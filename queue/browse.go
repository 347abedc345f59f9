package queue

import (
	"cmp"
	"slices"
)

// A State is where in its queue a message stands.
type State string

// The states.
const (
	Deferred State = "deferred"
	Ready    State = "ready"
	Unacked  State = "unacked"
	Leaving  State = "leaving"
	// Due is only for browsing. It is Ready and Unacked at once, so a message that goes back and forth is seen just once.
	Due State = "due"
)

// Includes reports whether browsing for s is to find a message in the state of.
func (s State) Includes(of State) bool { return s == of || s == Due && (of == Ready || of == Unacked) }

// StateOf returns that of a stored message.
func (q *Queue) StateOf(p Position) State {
	switch h, held := q.held[p.Seq]; {
	case p.Due != 0:
		return Deferred
	case !held:
		return Ready
	case !h.leaving:
		return Unacked
	}
	return Leaving
}

// Browse visits in order the messages in a state, and perhaps others, until visit returns false. It changes nothing.
func (q *Queue) Browse(in State, from Position, visit func(Message) bool) {
	switch in {
	case Deferred:
		q.store.Deferred(q.stored, from, visit)
	case Ready, Due:
		q.store.Due(q.stored, from, visit)
	default:
		held := q.HeldInOrder()
		first, _ := slices.BinarySearchFunc(held, from, Position.Compare)
		for _, p := range held[first:] {
			if m, ok := q.Message(p); ok && !visit(m) {
				return
			}
		}
	}
}

// HeldInOrder returns the positions of the held and the leaving messages.
func (q *Queue) HeldInOrder() []Position {
	positions := make([]Position, 0, len(q.held))
	for p := range q.Held() {
		positions = append(positions, p)
	}
	slices.SortFunc(positions, Position.Compare)
	return positions
}

// WasDelivered reports whether m's next delivery would be flagged as a redelivery.
func (q *Queue) WasDelivered(m Message) bool {
	return m.Due == 0 && q.isRequeued(m.Position) || q.isFlagged(m)
}

// OldestAt returns when the oldest due message arrived, or 0. It reads only the head of each priority.
func (q *Queue) OldestAt() (at int64) {
	for _, level := range q.stored.Levels {
		q.store.Due(q.stored, Position{Priority: level.Priority}, func(m Message) bool {
			at = min(cmp.Or(at, m.ArrivedAt), m.ArrivedAt)
			return false
		})
	}
	return at
}
