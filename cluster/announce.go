package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/mesh"
	"github.com/cloakroom-mq/cloakroom/internal/system/remedy"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const membershipInterval = 250 * time.Millisecond

// An announcement asks the leader to bring the membership into line with one node: to admit it,
// record its address or give it its vote. Repeating one does no harm.
type announcement struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	// Admitted means that the node has been a member, and so must not be added again.
	Admitted bool `json:"admitted"`
	// Informed means that the node has applied all that the leader had when the two first spoke.
	// Until then its Guard cannot know what is Missing.
	Informed bool   `json:"informed"`
	Missing  int    `json:"missing"`
	Applied  uint64 `json:"applied"`
}

// keepMembership announces this node whenever its place in the cluster is not as it should be.
func (n *Node) keepMembership() {
	n.tasks.Go(func() { n.persist("the listed peers", n.checkContacts) })
	goal := uint64(math.MaxUint64)
	for n.persist("this node's place in the cluster", func() error { return n.announceOnce(&goal) }) {
		if !wakeup.Sleep(n.ctx, membershipInterval) {
			return
		}
	}
}

// checkContacts stops a node that has a cluster of its own but was pointed at another. It would
// otherwise go on serving alone, while its operator took it for a member.
func (n *Node) checkContacts() error {
	if len(n.Members()) != 1 || n.config.foundsAlone() {
		return nil
	}
	var absent []error
	for _, s := range n.survey(n.ctx, anyoneAt(n.config.contacts())) {
		if errors.Is(s.err, mesh.ErrOtherCluster) || n.config.Join != "" && errors.Is(s.err, mesh.ErrWrongSecret) {
			return fatalError{fmt.Errorf("cannot join: %w. Only a new node with the cluster's secret can, and this one has data of its own. "+
				"Start it without --peers and --join to have its messages consumed or moved first, since they do not go with it; "+
				"then join with a new data directory", s.err)}
		}
		absent = append(absent, s.err)
	}
	return errors.Join(absent...)
}

// claimed stops a cluster of one that stands in the place of another cluster's member. That is a node
// that has lost its data and names only itself as a peer, and it would take in the clients of the real cluster.
func (n *Node) claimed(leader string) {
	if members := n.recordedMembers(); len(members) == 1 && members[0].ID == n.id {
		n.fail(fmt.Errorf("%w: this one is alone, but the leader at %s has a member at its address; "+
			"remove the member there, or take its place by joining %[2]s with a new data directory. Any message that this node has confirmed "+
			"is only in the present one, so keep that. %s", mesh.ErrOtherCluster, leader, remedy.Salvage))
	}
}

// metTwin stops the later of two nodes that run on copies of one data directory.
func (n *Node) metTwin(address string) {
	n.fail(fmt.Errorf("%w, at %s. Only one of them can be member %s. To add a member, start it with --join and a new data directory. "+
		"For a second cluster, restore a backup", ErrTwin, address, n.id))
}

func (n *Node) isFullMember() bool {
	self, _ := find(n.recordedMembers(), n.id)
	leader, _ := n.Leader()
	return leader != "" && self.Voter && self.Address == n.config.Advertise && n.log.Identity().Admitted
}

// announceOnce is one round of announcing the node. goal is the entry that it must apply to be Informed.
func (n *Node) announceOnce(goal *uint64) error {
	if n.isFullMember() {
		return nil
	}
	self := n.describe()
	leader, err := n.seekLeader(self.Leader)
	if err != nil {
		return err
	}
	identity := n.log.Identity()
	_, listed := find(n.Members(), n.id)
	// A leader that has been replaced may never answer.
	ctx, cancel := context.WithTimeout(n.ctx, 3*describeTimeout)
	defer cancel()
	answer, err := n.ask(ctx, leader, request{Announce: &announcement{
		ID: n.id, Address: n.config.Advertise, Admitted: identity.Admitted,
		Informed: listed && self.Reached >= *goal, Missing: self.Missing, Applied: self.Applied,
	}})
	switch {
	case errors.Is(err, ErrRemoved):
		return fatalError{ErrRemoved}
	case errors.Is(err, ErrOldBuild):
		return fatalError{err}
	case err != nil:
		return err
	case !identity.Admitted:
		identity.Admitted = true
		if err := n.log.SetIdentity(identity); err != nil {
			return err
		}
	}
	*goal = min(*goal, answer.Reached)
	if !n.isFullMember() {
		return fmt.Errorf("it is catching up, at entry %d with %d packs missing", self.Applied, self.Missing)
	}
	return nil
}

// seekLeader asks around if no leader is known. Asking also tells the others this node's address.
func (n *Node) seekLeader(known Member) (Member, error) {
	if known.Address != "" {
		return known, nil
	}
	errs := []error{ErrNoLeader}
	for _, s := range n.survey(n.ctx, append(n.Members(), anyoneAt(n.config.contacts())...)) {
		if s.Leader.Address != "" {
			return s.Leader, nil
		}
		errs = append(errs, s.err)
	}
	return Member{}, errors.Join(errs...)
}
