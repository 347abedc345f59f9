package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// caughtUpBytes is how far behind the log a node may be when it gets its vote.
	caughtUpBytes = 8 << 20
	// maxDoublings take the wait for a promotion to about changeTimeout.
	maxDoublings = 4
)

var errChanging = errors.New("another change of membership is in progress")

// Remove takes the member with the given id or address out of the cluster. Any node may be asked. It
// refuses if the voters that remain could not form a majority, and waits for the Guard. The removed
// node, if it runs, fails with ErrRemoved.
func (n *Node) Remove(ctx context.Context, member string) error {
	if member == "" {
		return fmt.Errorf("%w: give an id or an address", ErrNoSuchMember)
	}
	if err := n.enter(); err != nil {
		return err
	}
	defer n.tasks.Done()
	ctx, cancel := context.WithTimeout(ctx, changeTimeout+2*describeTimeout)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	leader := n.describe().Leader
	if leader.Address == "" {
		return ErrNoLeader
	}
	answer, err := n.ask(ctx, leader, request{Remove: member})
	if err != nil && answer.Node == "" {
		return fmt.Errorf("%w: the change may or may not have been made (%w)", ErrNoLeader, err)
	}
	return err
}

// handle carries out a request. Changes are made one at a time, and only under a Leadership, so the
// membership that each one reads is committed.
func (n *Node) handle(ctx context.Context, req request) error {
	switch {
	case req == (request{}):
		return nil
	case req.Pledge > 0:
		return n.pledge(req.Pledge)
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	var impatient <-chan time.Time
	if req.Announce != nil { // the node asks again
		impatient = time.After(2 * describeTimeout)
	}
	select {
	case n.changing <- struct{}{}:
		defer func() { <-n.changing }()
	case <-impatient:
		return errChanging
	case <-ctx.Done():
		return errChanging
	}
	l := n.leading()
	members := n.recordedMembers()
	// A deposed leader may not know it yet, and must not judge by an old list.
	if l == nil || n.raft.Load().VerifyLeader().Error() != nil || isClosed(l.done) {
		return ErrNoLeader
	}
	if req.Announce != nil {
		return n.place(ctx, members, *req.Announce)
	}
	member, ok := find(n.Members(), req.Remove)
	if !ok {
		return fmt.Errorf("%w: %q", ErrNoSuchMember, req.Remove)
	}
	return n.remove(ctx, member)
}

func (n *Node) place(ctx context.Context, members []Member, node announcement) error {
	r := n.raft.Load()
	id, address := raft.ServerID(node.ID), raft.ServerAddress(node.Address)
	member, listed := find(members, node.ID)
	switch {
	case !listed && node.Admitted:
		return ErrRemoved
	case !listed || member.Address != node.Address:
		if err := n.makeRoom(ctx, members, node); err != nil {
			return err
		}
		n.logger.Info("recording a member's address", "node", node.ID, "address", node.Address, "new", !listed)
		return outcome(r.AddNonvoter(id, address, 0, 0)) // a voter keeps its vote
	// What the leader lacks too may be nowhere, and must not keep the cluster from growing.
	case !member.Voter && node.Informed && node.Missing <= n.currentGuard().Missing() && n.caughtUp(node.Applied):
		release, err := n.admit(ctx, append(voters(members), node.ID))
		if err != nil {
			return err
		}
		defer release()
		n.logger.Info("a member has caught up, and gets its vote", "node", node.ID, "address", node.Address)
		return outcome(r.AddVoter(id, address, 0, 0))
	}
	return nil
}

// admit waits for the Guard before a promotion. New data needs the new voter meanwhile, and that may
// just have died, so the wait is short at first. It grows for data that takes longer to count.
func (n *Node) admit(ctx context.Context, voters []string) (release func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*describeTimeout<<n.failedPromotions)
	defer cancel()
	if release, err = n.currentGuard().Admit(ctx, voters); err != nil {
		n.failedPromotions = min(n.failedPromotions+1, maxDoublings)
	} else {
		n.failedPromotions = 0
	}
	return release, err
}

func (n *Node) caughtUp(applied uint64) bool {
	first, last := n.log.Bounds()
	return applied+1 >= first && n.log.Bytes(applied, last) <= caughtUpBytes
}

// makeRoom checks that a node is where it says, and has it pledge the leader's level. A member recorded at that
// address, and seen nowhere else, is then one that was wiped: it has forgotten its votes, so it goes.
func (n *Node) makeRoom(ctx context.Context, members []Member, node announcement) error {
	pledge := request{Pledge: max(n.log.Pledged(), n.stateLevel())}
	switch err := n.askAll(ctx, []Member{{ID: node.ID, Address: node.Address}}, pledge)[0].err; {
	case errors.Is(err, ErrOldBuild):
		return err
	case err != nil:
		return fmt.Errorf("the leader cannot reach this node at the address that it advertises: %w", err)
	}
	_, listed := find(members, node.ID)
	previous, taken := find(members, node.Address)
	switch {
	case taken && (listed || n.mesh.Locate(previous.ID, previous.Address) != node.Address):
		return fmt.Errorf("%s is still recorded for member %s; remove that member if it is gone", node.Address, previous.ID)
	case taken:
		return n.remove(ctx, previous)
	case !listed && len(members) >= maxMembers:
		return fmt.Errorf("the cluster already has %d members, which is the limit", maxMembers)
	}
	return nil
}

func (n *Node) remove(ctx context.Context, member Member) error {
	if member.Voter {
		rest := slices.DeleteFunc(n.Members(), func(m Member) bool { return !m.Voter || m.ID == member.ID })
		if len(rest) == 0 {
			return fmt.Errorf("cannot remove %s: it is the only voter", member.Address)
		}
		up := slices.DeleteFunc(n.survey(ctx, rest), func(s sighting) bool { return s.err != nil })
		if len(up) <= len(rest)/2 {
			return fmt.Errorf("cannot remove %s: only %d of the other %d voters answer, which is no majority", member.Address, len(up), len(rest))
		}
		release, err := n.currentGuard().Admit(ctx, voters(rest))
		if err != nil {
			return fmt.Errorf("cannot remove %s yet: %w", member.Address, err)
		}
		defer release()
	}
	n.logger.Info("removing a member", "node", member.ID, "address", member.Address)
	return outcome(n.raft.Load().RemoveServer(raft.ServerID(member.ID), 0, 0))
}

func outcome(change raft.Future) error {
	err := change.Error()
	if errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrLeadershipLost) || errors.Is(err, raft.ErrLeadershipTransferInProgress) {
		return fmt.Errorf("%w: the change may or may not have been made (%w)", ErrNoLeader, err)
	}
	return err
}
