package state

// A Pause stops a queue's deliveries, or lets them go on.
type Pause struct {
	Queue  uint64 `cbor:"1,keyasint"`
	Paused bool   `cbor:"2,keyasint"`
}

func (*Pause) kind() kind { return kindPause }

func (c *Pause) apply(m *Machine) error {
	if q := m.Queues[c.Queue]; q != nil {
		m.setPaused(q, c.Paused)
	}
	return nil
}

func (m *Machine) setPaused(q *Queue, paused bool) {
	switch {
	case !paused:
		q.PausedAt = 0
	case q.PausedAt == 0:
		q.PausedAt = m.now
	}
	m.queueChanged(q, 0)
}
