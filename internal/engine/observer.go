package engine

import (
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// observer is the Engine as the state machine sees it.
type observer struct{ *Engine }

func (e observer) QueueChanged(changed *state.Queue, expiresAt int64) {
	q := e.queues[changed.ID]
	if q == nil {
		q = e.adopt(changed)
		e.watch.events.Churn.QueueCreated++
	}
	q.noteExpiry(expiresAt)
	e.touch(q)
}

func (e observer) Taken(from *state.Queue, positions []queue.Position) {
	q := e.queues[from.ID]
	for _, p := range positions {
		q.unhold(p)
	}
}

func (e observer) QueueRemoved(removed *state.Queue) {
	e.queues[removed.ID].removed()
	delete(e.queues, removed.ID)
	e.watch.events.Churn.QueueDeleted++
}

func (e observer) JournalChanged(j *state.Journal) {
	e.touch(e.journal(e.m.VHosts[j.VHost], j.Queue))
}

func (e observer) AccessChanged() {
	for v := range e.vhosts {
		if e.m.VHosts[v.Name] != v {
			delete(e.vhosts, v)
		}
	}
	clear(e.patterns)
	for _, s := range e.sessions {
		s.recheckAccess()
	}
	e.timers.provide = true
}

func (e observer) PoliciesChanged(v *state.VHost) { e.vhost(v).reloadPolicies() }

func (e observer) Applied(result *state.Result) { e.complete(result) }

func (e observer) EntryApplied() {
	e.afterEntry()
	e.flush()
	e.proposals.progress.Broadcast()
}

func (e observer) Checkpointing() {
	e.wakeTimers()
	e.proposals.progress.Broadcast()
}

func (e observer) Deposed() { e.stop() }
