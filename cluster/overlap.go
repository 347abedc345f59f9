package cluster

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/raftlog"
)

// An overlappingLog lets a leader's disk work at the same time as its followers'.
//
// Raft stores an entry, counts its own copy, and only then sends it. Here the leader's store returns
// early, so Raft counts a copy that is not yet durable. That commits nothing as long as a majority also
// needs a follower, because the transport holds each follower's answer until the copy is durable.
type overlappingLog struct {
	*raftlog.Store
	node *Node
}

// StoreLogs implements raft.LogStore.
func (l overlappingLog) StoreLogs(entries []*raft.Log) error {
	if l.mayReturnEarly(entries) {
		return l.StoreEarly(entries)
	}
	return l.Store.StoreLogs(entries)
}

// mayReturnEarly runs in Raft's main loop, which alone changes the node's role and the voters. A change
// of voters may leave the leader a majority by itself, so it is stored in full, and with it all before it.
func (l overlappingLog) mayReturnEarly(entries []*raft.Log) bool {
	r := l.node.raft.Load()
	if r == nil || r.State() != raft.Leader || slices.ContainsFunc(entries, func(e *raft.Log) bool { return e.Type != raft.LogCommand }) {
		return false
	}
	return len(l.node.config.Secret) > 0 && len(voters(l.node.recordedMembers())) > 1
}

func (l local) AwaitDurable(ctx context.Context, index uint64) error {
	return l.log.AwaitDurable(ctx, index)
}
