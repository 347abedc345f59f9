package leader

import (
	"maps"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// The leases' times go by the system's clock: they are about machines, and not about messages.
const (
	// LeaseTime is how long a node may be unheard before what its clients hold goes to others.
	LeaseTime = 3600 * time.Millisecond
	// electionTime is the least that has passed at the start of a term since the last leader heard anyone.
	electionTime = 300 * time.Millisecond
	// moveTime is what the clients of a node that has started again still get to reclaim their messages elsewhere.
	moveTime = time.Second
)

// leases is what the leader knows of the nodes that have not reported what their clients hold.
type leases struct {
	// absent has the time at which each such lease ends, which is zero while its node is reporting.
	absent  map[uint64]time.Time
	ending  map[uint64]bool
	waiting []func()
	// unpin lets the sweeper go on. Until all have reported, the packs that their clients are reading are unknown.
	unpin func()
}

// inheritLeases takes every node for absent, and every reader that has no lease for lost. A node that is no
// member, as after a recovery or a restore, will never report.
func (l *Leader) inheritLeases() {
	l.leases = leases{absent: map[uint64]time.Time{}, ending: map[uint64]bool{}}
	for id, lease := range l.State.Leases {
		if slices.Contains(l.Config.Members, lease.Node) {
			l.expect(id, time.Now().Add(LeaseTime-electionTime))
		} else {
			l.expect(id, time.Now())
		}
	}
	for _, q := range l.queues {
		for _, id := range q.Readers() {
			if _, lives := l.State.Leases[id]; !lives {
				q.Lost(id)
			}
		}
	}
	l.endSilentLeases()
}

func (l *Leader) expect(id uint64, until time.Time) {
	if l.leases.unpin == nil {
		l.leases.unpin = l.Config.Packs.PinAll()
	}
	l.leases.absent[id] = until
}

// AwaitLease returns the lease that a node had, if that still lasts, and else a new one. The node is absent until Reported.
func (l *Leader) AwaitLease(node string, had uint64) (id uint64, err error) {
	if err := l.Await(func() bool { return !l.leases.ending[had] }); err != nil {
		return 0, err
	}
	if _, lives := l.State.Leases[had]; lives {
		l.Absent(had, time.Time{})
		return had, nil
	}
	for id, until := range l.leases.absent {
		if soon := time.Now().Add(moveTime); l.State.Leases[id].Node == node && soon.Before(until) {
			l.leases.absent[id] = soon
			for _, q := range l.queues {
				q.Restarted(id, l.Now(), moveTime.Milliseconds())
			}
		}
	}
	granted, err := l.AwaitCommit(&state.SetLease{Node: node})
	return uint64(granted), err
}

// Absent puts what a node's clients hold in doubt, until it has Reported. Its lease ends then, unless that is zero.
func (l *Leader) Absent(id uint64, until time.Time) {
	if _, lives := l.State.Leases[id]; !lives {
		return
	}
	l.expect(id, until)
	for _, q := range l.queues {
		if q.Absent(id, l.Now()) {
			q.Touch()
		}
	}
	l.resumeWaiting() // some may be the absent node's own
}

// Reported says that all of a node's sessions are back. The exclusive queues of any others are deleted.
func (l *Leader) Reported(id uint64, isBack func(owner uint64) bool) {
	l.resolve(id, (*queueCore).Reported, isBack)
}

func (l *Leader) resolve(id uint64, tell func(*queueCore, uint64) bool, isBack func(owner uint64) bool) {
	for _, q := range l.queues {
		if tell(q.queueCore, id) {
			q.Touch()
		}
	}
	var orphans []uint64
	for owner, queues := range l.owned {
		if state.LeaseOf(owner) == id && !isBack(owner) {
			orphans = slices.AppendSeq(orphans, maps.Keys(queues))
		}
	}
	for slice := range slices.Chunk(orphans, queuesPerSlice) {
		l.inLine(func() { l.Propose(&state.Remove{Queues: slice}, Op{Bulk: true}) })
	}
	delete(l.leases.absent, id)
	if len(l.leases.absent) == 0 {
		l.unpinAll()
	}
	l.resumeWaiting()
}

func (l *Leader) resumeWaiting() {
	waiting := l.leases.waiting
	l.leases.waiting = nil
	for _, resume := range waiting {
		resume()
	}
	l.Progress()
}

func (l *Leader) unpinAll() {
	if l.leases.unpin != nil {
		l.leases.unpin()
		l.leases.unpin = nil
	}
}

// endSilentLeases stores the end of a lease first. Until then the next leader might still give its messages back to it.
func (l *Leader) endSilentLeases() {
	for id, until := range l.leases.absent {
		if until.IsZero() || time.Now().Before(until) || l.leases.ending[id] {
			continue
		}
		l.Config.Logger.Info("a node's lease has ended: what its clients held goes to others", "node", l.State.Leases[id].Node)
		l.leases.ending[id] = true
		l.Propose(&state.SetLease{End: id}, Op{Done: func(*state.Result) {
			delete(l.leases.ending, id)
			l.resolve(id, (*queueCore).Lost, func(uint64) bool { return false })
		}})
	}
}

// AwaitEndOfLease is for a node that leaves, and has closed its sessions.
func (l *Leader) AwaitEndOfLease(id uint64) error {
	if _, err := l.AwaitCommit(&state.SetLease{End: id}); err != nil {
		return err
	}
	l.resolve(id, (*queueCore).Lost, func(uint64) bool { return false })
	return nil
}

// IsAbsent reports whether the node with this lease is, and AnyAbsent whether any node is.
func (l *Leader) IsAbsent(id uint64) bool {
	_, absent := l.leases.absent[id]
	return absent
}

func (l *Leader) AnyAbsent() bool { return len(l.leases.absent) > 0 }

// AfterReport calls then once the next absent node has reported or been given up.
func (l *Leader) AfterReport(then func()) { l.leases.waiting = append(l.leases.waiting, then) }
