package cluster

import (
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// catchUpFactor bounds, in checkpoints, the log kept for a follower that is catching up. Without
	// it a follower whose snapshot took long would find the log gone, and need another.
	catchUpFactor = 16
	trimInterval  = 5 * time.Second
)

// keepTrimming checkpoints the state machine as the log grows, and trims the log behind it.
func (n *Node) keepTrimming(snapshots *snapshotStore) {
	apply := n.applier.Load()
	for {
		select {
		case <-apply.grown:
		case <-time.After(trimInterval): // a follower may have stopped needing the log
		case <-n.ctx.Done():
			return
		}
		var err error
		if n.log.Bytes(n.log.Snapshot().Index, apply.reached.Load()) >= n.config.CheckpointBytes {
			err = n.raft.Load().Snapshot().Error()
		}
		if err == nil {
			err = n.log.Trim(n.oldestNeeded(snapshots))
		}
		if err != nil && wakeup.Sleep(n.ctx, heartbeatTimeout) {
			n.logger.Warn("could not trim the log; trying again later", "error", err)
		}
	}
}

func (n *Node) oldestNeeded(snapshots *snapshotStore) uint64 {
	oldest := n.log.Snapshot().Index
	if len(n.Members()) > 1 {
		followers := snapshots.oldestPin(n.transport.Load().Needed())
		followers = max(followers, n.log.Newest(catchUpFactor*n.config.CheckpointBytes))
		oldest = min(oldest, followers, n.log.Newest(n.config.CheckpointBytes))
	}
	return oldest
}
