package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// handOverPause spaces a draining leader's attempts, each of which may cost its clients an election.
	handOverPause = 2 * time.Second
	heirPoll      = time.Millisecond
)

// SetDraining says whether the node is to leave the leadership to the others. While it is, it lets them
// stand first in an election, and hands over if it leads all the same. Unlike Retire, it can be undone.
func (n *Node) SetDraining(draining bool) { n.draining.Store(draining) }

func (n *Node) keepAside() {
	for wakeup.Sleep(n.ctx, watchInterval) {
		if !n.draining.Load() {
			continue
		}
		if leader, _ := n.Leader(); leader != "" && leader != n.id {
			n.transport.Load().Abstain()
		}
		if n.leading() != nil {
			n.HandOver(n.ctx)
			wakeup.Sleep(n.ctx, handOverPause)
		}
	}
}

// HandOver passes the leadership to a voter that has the log and is not draining, and waits a moment for
// it to be elected. It does nothing if this node does not lead, or if there is no such voter.
func (n *Node) HandOver(ctx context.Context) {
	l := n.leading()
	if l == nil {
		return
	}
	heir, ok := n.willingHeir(ctx)
	if !ok || !l.heir.CompareAndSwap(nil, &heir) {
		return
	}
	n.logger.Info("handing over the leadership", "heir", heir.ID)
	l.end()
	n.awaitSuccessor(ctx)
}

func (n *Node) willingHeir(ctx context.Context) (heir Member, ok bool) {
	needed := n.raft.Load().CommitIndex()
	answering := slices.DeleteFunc(n.Members(), func(m Member) bool {
		return !m.Voter || m.ID == n.id || n.transport.Load().Held(raft.ServerID(m.ID)) == 0
	})
	for i, s := range n.survey(ctx, answering) {
		if s.err == nil && !s.Draining && s.Logged >= needed {
			heir, ok, needed = answering[i], true, s.Logged
		}
	}
	return heir, ok
}

// urge has the heir stand at once, when it has the whole log. Raft's own transfer does the same, but
// can leave the node stuck. If the call is lost, the others hold an election after their timeout.
func (n *Node) urge(r *raft.Raft, heir Member) {
	t, id := n.transport.Load(), raft.ServerID(heir.ID)
	for until := time.Now().Add(heartbeatTimeout); t.Held(id) < r.LastIndex(); {
		if time.Now().After(until) || !wakeup.Sleep(n.ctx, heirPoll) {
			return
		}
	}
	n.tasks.Go(func() { t.Urge(id, raft.ServerAddress(heir.Address)) })
}

// awaitSuccessor reports whether another node has come to lead in the time that a hand-over may take.
func (n *Node) awaitSuccessor(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*heartbeatTimeout)
	defer cancel()
	for {
		leader, changed := n.Leader()
		if leader != "" && leader != n.id {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}
