package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/raftlog"
	"github.com/cloakroom-mq/cloakroom/cluster/internal/transport"
	"github.com/cloakroom-mq/cloakroom/internal/system/remedy"
)

const (
	// heartbeatTimeout decides how soon a dead leader is replaced: see watchLeader.
	heartbeatTimeout = 500 * time.Millisecond
	// entriesPerCall bounds a call to a follower at about 8 MiB. Raft counts entries, not bytes.
	entriesPerCall = 16
)

// Start attaches the state machine and starts Raft. It does not wait: a node that is not yet Formed
// starts when it is.
func (n *Node) Start(machine StateMachine) error {
	if err := n.enter(); err != nil {
		return err
	}
	defer n.tasks.Done()
	n.mu.Lock()
	again := n.started
	n.started = true
	n.mu.Unlock()
	if again {
		return errors.New("the node is already started")
	}
	if err := n.checkState(machine.Applied()); err != nil {
		return err
	}
	if isClosed(n.formed) {
		return n.run(machine)
	}
	n.tasks.Go(func() {
		select {
		case <-n.formed:
			if err := n.run(machine); err != nil {
				n.fail(err)
			}
		case <-n.ctx.Done():
		}
	})
	return nil
}

// checkState refuses a state and a log that do not belong together.
func (n *Node) checkState(applied uint64) error {
	if durable := n.log.Snapshot().Applied; applied < durable {
		return fmt.Errorf("the state in %s %w: it ends at entry %d, but had reached entry %d; %s", n.config.Dir, ErrDamaged, applied, durable, remedy.Damage)
	}
	if applied > 0 && n.log.Term() == 0 {
		return fmt.Errorf("the data directory %s %w: it has a state, but its %s was lost; %s", n.config.Dir, ErrDamaged, raftlog.FileName, remedy.Damage)
	}
	switch {
	case n.log.Identity().Refound: // it goes on from whatever it has
		return nil
	case n.log.Term() == 0: // a note is of a log that has been removed
		return n.log.DropNote()
	}
	return n.log.CheckNote()
}

func (n *Node) run(machine StateMachine) error {
	if err := n.checkRecovery(); err != nil {
		return err
	}
	if err := n.refound(machine.Applied()); err != nil {
		return err
	}
	apply := newApplier(n, machine)
	n.applier.Store(apply)
	logger := newRaftLogger(n.logger)
	peers := transport.New(transport.Config{
		Address: n.config.Advertise, Local: local{n}, Logger: logger,
		Calls: n.mesh.Listen(transport.CallService), Snapshots: n.mesh.Listen(transport.SnapshotService),
		Dial: func(ctx context.Context, node, address, service string) (net.Conn, error) {
			return n.mesh.Dial(ctx, node, n.mesh.Locate(node, address), service)
		},
	})
	n.transport.Store(peers)
	if n.ctx.Err() != nil { // halt may have missed the transport
		peers.Cut()
		return context.Cause(n.ctx)
	}
	snapshots := newSnapshotStore(n.log, apply)
	config := raftConfig(n.id)
	config.Logger = logger
	r, err := raft.NewRaft(config, apply, overlappingLog{n.log, n}, n.log, snapshots, peers)
	if err != nil {
		return fmt.Errorf("start Raft: %w", err)
	}
	n.raft.Store(r)
	// The filter runs inside Raft at each change and, unlike LeaderCh, misses none.
	r.RegisterObserver(raft.NewObserver(nil, false, n.observe))
	n.announceChange()
	members := n.Members()
	if len(members) > 1 && len(n.config.Secret) == 0 {
		return fmt.Errorf("%s belongs to a cluster of %d nodes, so the node needs the cluster secret", n.config.Dir, len(members))
	}
	// Only a snapshot puts a state ahead of its log, and a lone voter gets none. It would pass over new entries as applied.
	if slices.Equal(voters(members), []string{n.id}) {
		if err := n.log.CheckReaches(apply.loaded.Load().Index); err != nil {
			return err
		}
	}
	if len(members) > 1 && n.config.foundsAlone() && len(n.config.Peers) > 0 {
		n.logger.Warn("--peers names only this node, so it would found a new cluster if it lost its data: list every member", "members", len(members))
	}
	n.tasks.Go(n.keepLeading)
	n.tasks.Go(func() { n.keepTrimming(snapshots) })
	n.tasks.Go(n.keepNoting)
	if len(n.config.Secret) > 0 {
		n.tasks.Go(n.keepMembership)
		n.tasks.Go(n.keepComparing)
		n.tasks.Go(n.watchDisk)
		n.tasks.Go(n.watchLeader)
		n.tasks.Go(n.keepAside)
	}
	// A lone voter has nobody to wait for, and the first founder may as well begin.
	if ids := voters(members); len(ids) > 0 && ids[0] == n.id && (len(ids) == 1 || r.LastIndex() == 1) {
		return campaignNow(r)
	}
	return nil
}

func raftConfig(id string) *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(id)
	config.HeartbeatTimeout = heartbeatTimeout
	config.ElectionTimeout = heartbeatTimeout + 1 // see campaignNow
	config.LeaderLeaseTimeout = heartbeatTimeout
	config.CommitTimeout = 20 * time.Millisecond // how late an idle follower learns of a commit
	config.MaxAppendEntries = entriesPerCall
	config.ShutdownOnRemove = false
	config.NoLegacyTelemetry = true
	// The state machine's files are the snapshot, and keepTrimming trims the log by bytes.
	config.NoSnapshotRestoreOnStart = true
	config.SnapshotThreshold = math.MaxUint64
	config.TrailingLogs = math.MaxUint64
	return config
}

// campaignNow has a follower stand for election, unless it has heard from a leader within the timeout.
// Raft fires its timer at once when the timeout is lowered, by however little.
func campaignNow(r *raft.Raft) error {
	config := r.ReloadableConfig() // ReloadConfig overwrites every field
	raised := config
	raised.HeartbeatTimeout, config.HeartbeatTimeout = heartbeatTimeout+1, heartbeatTimeout
	return errors.Join(r.ReloadConfig(raised), r.ReloadConfig(config))
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
