package cluster

import (
	"context"

	"github.com/hashicorp/raft"
)

// Lead waits until this node leads and has applied every earlier entry. It fails when ctx ends, or
// when the node fails or is closed.
func (n *Node) Lead(ctx context.Context) (*Leadership, error) {
	for {
		changed := n.nextChange()
		if n.ctx.Err() != nil {
			return nil, context.Cause(n.ctx)
		}
		if l := n.leading(); l != nil {
			return l, nil
		}
		select {
		case <-changed:
		case <-n.ctx.Done():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Leader returns the id of the leader as far as this node knows, or "". The channel is closed when
// the answer may have changed.
func (n *Node) Leader() (id string, changed <-chan struct{}) {
	changed = n.nextChange()
	if r := n.raft.Load(); r != nil && n.ctx.Err() == nil {
		_, leader := r.LeaderWithID()
		id = string(leader)
	}
	return id, changed
}

func (n *Node) nextChange() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.changed
}

func (n *Node) announceChange() {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.changed)
	n.changed = make(chan struct{})
}

// leading returns the Leadership in force, or nil.
func (n *Node) leading() *Leadership {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.leadership == nil || isClosed(n.leadership.done) {
		return nil
	}
	return n.leadership
}

// endLeadership reports whether there was one.
func (n *Node) endLeadership() bool {
	l := n.leading()
	if l != nil {
		l.end()
	}
	return l != nil
}

// observe runs in Raft's main loop, and so before anything from a later leader is applied.
func (n *Node) observe(observation *raft.Observation) bool {
	switch change := observation.Data.(type) {
	case raft.RaftState:
		if change != raft.Leader {
			n.endLeadership()
		}
		n.announceChange()
	case raft.LeaderObservation:
		if change.LeaderID != "" && string(change.LeaderID) != n.id {
			n.logger.Info("following", "leader", change.LeaderID)
		}
		n.announceChange()
	}
	return false
}

// keepLeading gives each term that Raft wins one Leadership.
func (n *Node) keepLeading() {
	r := n.raft.Load()
	var spent uint64
	for n.ctx.Err() == nil {
		changed := n.nextChange()
		if term := r.CurrentTerm(); r.State() == raft.Leader && term > spent && r.CurrentTerm() == term {
			spent = term
			n.leadTerm(r, term)
			continue
		}
		select {
		case <-changed:
		case <-n.ctx.Done():
		}
	}
}

func (n *Node) leadTerm(r *raft.Raft, term uint64) {
	if r.Barrier(0).Error() == nil {
		if l := n.install(r, term); l != nil {
			if len(n.config.Secret) > 0 {
				n.logger.Info("leading", "term", term)
			}
			n.announceChange()
			l.propose(r)
			if heir := l.heir.Load(); heir != nil {
				n.urge(r, *heir)
			}
		}
	}
	n.mu.Lock()
	retired := n.retired
	n.mu.Unlock()
	if !retired && r.State() == raft.Leader { // a term is never used twice, so Raft must give it up too
		n.transport.Load().EndTerm(term)
	}
}

// install checks Raft's state under the lock that observe takes, so no loss of the term is missed.
func (n *Node) install(r *raft.Raft, term uint64) *Leadership {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.retired || n.ctx.Err() != nil || r.State() != raft.Leader || r.CurrentTerm() != term {
		return nil
	}
	n.leadership = newLeadership(term)
	return n.leadership
}

// Retire ends any Leadership, hands it to the follower that is furthest ahead, and keeps the node
// from leading again. It is only for a node about to close, since a transfer can leave Raft stuck.
func (n *Node) Retire() {
	n.mu.Lock()
	again := n.retired
	n.retired = true
	n.mu.Unlock()
	n.endLeadership()
	r := n.raft.Load()
	if again || r == nil || r.State() != raft.Leader || n.ctx.Err() != nil || (local{n}).Stalled() {
		return
	}
	heir, ok := n.heir()
	if !ok {
		return
	}
	// The outcome is awaited, not the future: the heir may need this node's vote after it resolves.
	r.LeadershipTransferToServer(raft.ServerID(heir.ID), raft.ServerAddress(heir.Address))
	if !n.awaitSuccessor(n.ctx) {
		n.logger.Warn("could not hand over the leadership; the others will hold an election", "heir", heir.ID)
	}
}

// heir picks among the voters that answer. Raft's own choice may be a dead one.
func (n *Node) heir() (heir Member, ok bool) {
	var furthest uint64
	for _, member := range n.Members() {
		if held := n.transport.Load().Held(raft.ServerID(member.ID)); member.Voter && member.ID != n.id && held > furthest {
			heir, furthest = member, held
		}
	}
	return heir, furthest > 0
}
