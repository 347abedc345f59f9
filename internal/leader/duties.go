package leader

import (
	"context"
	"strings"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// These are what the node itself asks of its leader. They check no one's permissions, and take the lock.

// A Plan runs with the lock held, and may read the state. It returns nil if there is nothing to add.
type Plan func(*state.Machine) (*state.Define, error)

// Define adds definitions that the broker has made up.
func (l *Leader) Define(plan Plan) error {
	return l.Do(func() error {
		d, err := plan(l.State)
		if err != nil || d == nil {
			return err
		}
		return l.awaitInEffect(d)
	})
}

// Import is Define for what users have written, in which a policy may be undecidable for a name.
func (l *Leader) Import(plan Plan) error {
	return l.Do(func() error {
		d, err := plan(l.State)
		if err != nil || d == nil {
			return err
		}
		return l.AwaitDecidable(d, func() error { return l.awaitInEffect(d) })
	})
}

func (l *Leader) awaitInEffect(d *state.Define) error {
	if _, err := l.AwaitCommit(d); err != nil {
		return err
	}
	return l.AwaitConsequences()
}

// Commit commits one command.
func (l *Leader) Commit(c state.Command) error {
	return l.Do(func() error {
		_, err := l.AwaitCommit(c)
		return err
	})
}

// Move commits a repack.
func (l *Leader) Move(_ context.Context, moves []claim.Move) error {
	return l.Commit(&state.Relocate{Moves: moves})
}

// CompareReplicas has every replica take a digest of its state at one entry.
func (l *Leader) CompareReplicas() error { return l.Commit(&state.Compare{}) }

// RestoreAdministrator carries out a request that was left in a node's data directory, unless that has been done.
func (l *Leader) RestoreAdministrator(r state.Restoration) error {
	return l.Do(func() error {
		if r.HasActed(l.State) {
			return nil
		}
		if _, err := l.AwaitCommit(&state.Define{Restorations: []state.Restoration{r}}); err != nil {
			return err
		}
		l.Config.Logger.Warn("administrator restored, at a request left in a node's data directory", "name", r.User)
		return nil
	})
}

// CatchUp returns once all that is due by the clock has been done. It is for those who move the
// clock, and first waits for what has been proposed.
func (l *Leader) CatchUp() error {
	return l.Do(func() error {
		// Clients may go on proposing for ever, so look at what is still due, not at whether the log is idle.
		for due := true; due; due = l.busy() {
			for range 2 { // what one round commits, such as a promotion, may make more due
				l.tick()
				if err := l.AwaitProposals(); err != nil {
					return err
				}
				if err := l.Await(func() bool { return !l.State.AwaitsCheckpoint() }); err != nil { // or the line would not move
					return err
				}
			}
		}
		return nil
	})
}

func (l *Leader) busy() bool {
	for _, q := range l.queues {
		if q.Busy() || q.moving > 0 || q.Deleting() {
			return true
		}
	}
	for _, j := range l.journals {
		if j.Busy() {
			return true
		}
	}
	return len(l.pacing.line)+len(l.searching.putOff)+len(l.stale)+l.schedules.ticking > 0 || l.clients.Waiting() || l.timers.tidying || l.dismantling || l.importing
}

// A Depth counts the messages of a queue that are due.
type Depth struct {
	Exists bool
	// Held are those that a consumer has, or whose settling has yet to commit.
	Ready, Held int64
}

// Depth looks at a queue for the test kit. An error queue that has not been needed yet exists, and is empty.
func (l *Leader) Depth(vhost, name string) (d Depth) {
	_ = l.Do(func() error { // nothing exists for a leader that has stopped
		stored := l.State.VHosts[vhost]
		if stored == nil {
			return nil
		}
		source, parking := strings.CutSuffix(name, queue.ErrorSuffix)
		d.Exists = parking && stored.Queues[source] != nil
		if q := l.VHost(stored).Queue(name); q != nil {
			d = Depth{Exists: true, Ready: q.Ready().Count, Held: q.Messages.Count - q.queueCore.Ready().Count}
		}
		return nil
	})
	return d
}
