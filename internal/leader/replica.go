package leader

import (
	"io"
	"maps"

	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A Replica is a node's copy of the state as the log drives it. While the node leads, it shows the
// leader the events of each entry, under the same hold of the lock. Its methods take the lock.
type Replica struct {
	*state.Machine
	leader *Leader // nil while the node follows
}

// NewReplica returns m as one.
func NewReplica(m *state.Machine) *Replica { return &Replica{Machine: m} }

// Apply carries out one entry of the log.
func (r *Replica) Apply(index, term uint64, commands [][]byte) error {
	r.Lock()
	defer r.Unlock()
	events, err := r.Machine.Apply(index, term, commands)
	switch l := r.leader; {
	case l == nil:
	case err != nil || term != l.proposals.log.Term():
		l.stop()
	default:
		l.absorb(events)
	}
	return err
}

// Restore replaces the state with another leader's snapshot.
func (r *Replica) Restore(data io.Reader) error {
	r.Lock()
	r.depose()
	r.Unlock()
	return r.Machine.Restore(data)
}

// follow needs the lock. It reports false if the state has already moved on to a later term.
func (r *Replica) follow(l *Leader) bool {
	if r.Term() > l.proposals.log.Term() {
		return false
	}
	r.depose()
	r.leader = l
	return true
}

func (r *Replica) depose() {
	if r.leader != nil {
		r.leader.stop()
	}
}

func (r *Replica) forget(l *Leader) {
	if r.leader == l {
		r.leader = nil
	}
}

// absorb brings all that the leader keeps into line with the state, and only then acts on the
// commands' results. So whoever hears of one finds queues that agree with their messages.
func (l *Leader) absorb(events *state.Events) {
	l.fairness.noteEntry()
	for _, changed := range events.Queues {
		l.absorbQueue(changed)
	}
	for _, taken := range events.Taken {
		if q := l.queues[taken.Queue]; q != nil {
			q.Taken(taken.Position)
		}
	}
	for _, v := range events.Policies {
		if l.hasVHost(v) {
			l.VHost(v).reloadPolicies()
		}
	}
	for _, changed := range events.Journals {
		l.VHost(changed.VHost).Journal(changed.Queue).Touch()
	}
	for _, name := range events.Schedules {
		l.absorbSchedule(name)
	}
	if events.Access {
		maps.DeleteFunc(l.vhosts, func(v *state.VHost, _ *VHost) bool { return !l.hasVHost(v) })
		l.Patterns.Forget()
		l.clients.AccessChanged()
		l.timers.provide = true
	}
	if events.Limits {
		l.limitsChanged()
	}
	for i := range events.Results {
		l.complete(&events.Results[i])
	}
	l.afterEntry()
	l.flush()
	l.Progress()
}

func (l *Leader) absorbQueue(changed state.QueueEvent) {
	stored := changed.Queue
	q, exists := l.queues[stored.ID], l.State.Queues[stored.ID] == stored
	if q == nil {
		l.Events.Churn.QueueCreated++
	}
	if q == nil && exists {
		q = l.adopt(stored)
	}
	if exists {
		q.NoteExpiry(changed.ExpiresAt)
		q.SetPaused(q.PausedAt != 0)
		if q.Stream {
			q.Host.Journal(q.Name).Touch()
		}
		q.Touch()
		return
	}
	l.Events.Churn.QueueDeleted++
	if q != nil {
		q.removed()
	}
}
