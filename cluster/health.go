package cluster

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// backlogBytes bounds what a follower holds in memory, committed but not yet applied.
	backlogBytes = 16 << 20
	// applyPatience is how many disk timeouts one Apply may take. It may wait for a checkpoint.
	applyPatience = 4
	watchInterval = 100 * time.Millisecond
	// electionSpread keeps the followers of a dead leader from standing at the same moment.
	electionSpread = 200 * time.Millisecond
)

// local answers the transport's questions about its node.
type local struct{ *Node }

func (l local) Term() uint64 { return l.log.Term() }

func (l local) Settled() (index, term, commit uint64) {
	mark := l.log.Snapshot()
	if r := l.raft.Load(); r != nil {
		commit = r.CommitIndex()
	}
	return mark.Index, mark.Term, commit
}

func (l local) Entry(index uint64) (raft.Log, bool) { return l.log.Entry(index) }

func (l local) Diverge(cause error) {
	l.diverge(fmt.Errorf("%w. That happens when an old copy of some member's data directory has been put back, "+
		"and this node may then hold confirmed messages that the others have lost", cause))
}

func (l local) Backlogged() bool {
	apply := l.applier.Load()
	_, _, commit := l.Settled()
	return apply.busy() > 0 && l.log.Bytes(apply.reached.Load(), commit) > backlogBytes
}

func (l local) Stalled() bool {
	timeout := l.config.diskTimeout
	return l.log.Busy() > timeout || l.applier.Load().busy() > applyPatience*timeout
}

// watchDisk ends the Leadership of a node whose disk hangs. Raft would never notice: its heartbeats
// do not touch the disk. The transport is silent meanwhile, so the others hold an election.
func (n *Node) watchDisk() {
	for wakeup.Sleep(n.ctx, watchInterval) {
		if (local{n}).Stalled() && len(voters(n.Members())) > 1 && n.endLeadership() {
			n.logger.Error("stepping aside as leader: the disk is full or does not answer", "dir", n.config.Dir)
		}
	}
}

// watchLeader starts an election soon after the leader has been silent for the timeout. Raft itself
// looks only every one to two timeouts, and so can take three.
func (n *Node) watchLeader() {
	r := n.raft.Load()
	for wait := heartbeatTimeout; wakeup.Sleep(n.ctx, wait+rand.N(electionSpread)); {
		wait = heartbeatTimeout - time.Since(r.LastContact())
		if wait > 0 {
			continue
		}
		wait = heartbeatTimeout
		if r.State() == raft.Follower {
			if leader, _ := n.Leader(); leader != "" {
				_ = campaignNow(r) // it changes nothing that Raft has not already accepted
			}
		}
	}
}
