package queue

// A Purge is the progress of emptying a queue in slices, which is for one that holds too many messages
// for [Store.Purge] to move. It leaves those, and what is published meanwhile.
type Purge struct {
	queue        *Queue
	newest       uint64
	deferredFrom Position
}

// BeginPurge is to be called while no promotion is under way, since that gives messages new numbers.
func (q *Queue) BeginPurge() *Purge { return &Purge{queue: q, newest: q.stored.LastSeq} }

// Slice gives take the next messages, of which the ready ones are then leaving, and reports whether those
// were the last. It asks hasRoom before each that it looks at, since newer deferred ones stand among the others.
func (p *Purge) Slice(hasRoom func() bool, take func(Position)) (done bool) {
	q := p.queue
	done = true
	q.eachReady(func(m Message, _ bool) verdict {
		if m.Seq > p.newest {
			return nextLevel
		}
		done = hasRoom()
		if !done {
			return enough
		}
		q.Hold(m)
		q.MarkLeaving(m.Position, true)
		take(m.Position)
		return picked
	})
	q.store.Deferred(q.stored, p.deferredFrom, func(m Message) bool {
		p.deferredFrom = m.Position
		done = done && hasRoom()
		if done && m.Seq <= p.newest {
			take(m.Position)
		}
		return done
	})
	return done
}
