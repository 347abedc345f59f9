package state

// Each message gets an arrival, a number that orders it among those of all queues. Times cannot do that:
// a handler sends its message before it acknowledges the cause, and often within the same millisecond.
// Arrivals are even, which leaves a place between any two for the messages that enter no queue.

const arrivalStep = 2

// nextArrival returns 0 before level 2.
func (m *Machine) nextArrival() uint64 {
	if m.Level() >= Level2 {
		m.meta.LastArrival += arrivalStep
	}
	return m.meta.LastArrival
}

// ArrivalAfter returns the arrival of a message that enters no queue, and comes after so many Puts that are yet to apply.
func (m *Machine) ArrivalAfter(puts int) uint64 {
	if m.Level() < Level2 {
		return 0
	}
	return m.meta.LastArrival + arrivalStep*uint64(puts) + 1
}

// movedArrivals returns those of the messages that the change moves, in the order of the Puts that replace them.
// A retried, dead-lettered or parked message thus keeps its place before all that its handler has sent.
func (c *Change) movedArrivals(m *Machine) (arrivals []uint64) {
	if !c.Whole || len(c.Puts) == 0 {
		return nil
	}
	for _, t := range c.Takes {
		if t.Consumed || t.Discard != "" {
			return nil
		}
		for _, p := range t.Positions {
			moved, _ := m.Messages.Get(&m.Queues[t.Queue].Messages, p) // checkWhole has found it
			arrivals = append(arrivals, moved.Arrival)
		}
	}
	return arrivals
}
