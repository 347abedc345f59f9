package cluster

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/transport"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// An applier is Raft's view of the state machine.
type applier struct {
	node    *Node
	machine StateMachine
	grown   chan struct{} // signalled when the log is due for a checkpoint
	reached atomic.Uint64 // the last entry seen
	began   atomic.Pointer[time.Time]
	// loaded is the state's last entry when it was read or restored. Raft may not yet know that to be committed.
	loaded atomic.Pointer[transport.Point]
	// committed is the last entry given to Apply, in this run or, if there is a note of it, in the one before.
	committed atomic.Pointer[transport.Point]
	advanced  chan struct{} // signalled when that changes

	// mu keeps Apply and restore apart: a snapshot streams in from Raft's main loop.
	mu       sync.Mutex
	applied  uint64
	expected int // the number of commands in the last entry
}

func newApplier(n *Node, machine StateMachine) *applier {
	a := &applier{node: n, machine: machine, grown: make(chan struct{}, 1), advanced: make(chan struct{}, 1), applied: machine.Applied()}
	a.reached.Store(a.applied)
	a.loaded.Store(&transport.Point{Index: a.applied, Term: machine.AppliedTerm()})
	index, term := n.log.NotedCommitted()
	a.committed.Store(&transport.Point{Index: index, Term: term})
	return a
}

// busy returns how long the Apply in progress has taken, or 0.
func (a *applier) busy() time.Duration {
	if began := a.began.Load(); began != nil {
		return max(time.Since(*began), 1)
	}
	return 0
}

// Apply implements raft.FSM.
func (a *applier) Apply(entry *raft.Log) any {
	a.mu.Lock()
	defer a.mu.Unlock()
	n := a.node
	if n.ctx.Err() != nil {
		return nil
	}
	if entry.Index > a.committed.Load().Index {
		a.committed.Store(&transport.Point{Index: entry.Index, Term: entry.Term})
		wakeup.Signal(a.advanced)
	}
	// A restart replays from the last snapshot, and the state machine may be ahead of that.
	if entry.Index > a.applied {
		if err := a.apply(entry); err != nil {
			n.fail(fmt.Errorf("apply entry %d: %w", entry.Index, err))
		}
	}
	a.reached.Store(entry.Index)
	if n.log.Bytes(n.log.Snapshot().Index, entry.Index) >= n.config.CheckpointBytes {
		wakeup.Signal(a.grown)
	}
	return nil
}

func (a *applier) apply(entry *raft.Log) error {
	term, commands, err := parseEntry(entry.Data, a.expected)
	if err != nil {
		return err
	}
	if term != entry.Term {
		return nil // proposed just as one term was lost and another won: its proposer has given it up
	}
	if l := a.node.leading(); l != nil && l.term == term {
		if took := l.committed(); a.node.config.OnCommit != nil {
			a.node.config.OnCommit(took)
		}
	}
	a.began.Store(new(time.Now()))
	defer a.began.Store(nil)
	a.applied, a.expected = entry.Index, len(commands)
	return a.machine.Apply(entry.Index, entry.Term, commands)
}

// restore replaces the state with a snapshot that covers index, and returns the durable index.
func (a *applier) restore(index uint64, data io.Reader) (uint64, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.applied >= index { // a crash came between an earlier restore and its mark
		return a.machine.Checkpoint()
	}
	if err := a.machine.Restore(data); err != nil {
		return 0, err
	}
	a.applied = a.machine.Applied()
	a.reached.Store(index)
	a.loaded.Store(&transport.Point{Index: a.applied, Term: a.machine.AppliedTerm()})
	a.node.logger.Info("installed a snapshot from the leader", "index", index)
	return a.applied, nil
}

// Restore implements raft.FSM. The state was replaced as the snapshot arrived.
func (a *applier) Restore(io.ReadCloser) error { return nil }

// Snapshot implements raft.FSM. Nothing is copied: the checkpoint is made when the mark is stored.
func (a *applier) Snapshot() (raft.FSMSnapshot, error) {
	// A node that has stopped skips entries, and no mark may cover those.
	return checkpoint{}, context.Cause(a.node.ctx)
}

type checkpoint struct{}

func (checkpoint) Persist(raft.SnapshotSink) error { return nil }
func (checkpoint) Release()                        {}
