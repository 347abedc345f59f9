package cluster

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/remedy"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// digestPoll is how often a node looks for a digest that it has not compared yet.
const digestPoll = 500 * time.Millisecond

// A verdict is what one digest shows of this node's state.
type verdict int

const (
	// unknown: too few members have a digest of that entry, and none of those differs.
	unknown verdict = iota
	// sound: this node has the cluster's digest.
	sound
	// disputed: a member differs, and too few have answered to tell which of the two is right.
	disputed
	// odd: the cluster's digest is another.
	odd
)

// A witness is a member's digest of one entry.
type witness struct {
	digest       uint64
	voter, leads bool
}

// judge compares a node's digest with the cluster's, which is the one that a majority of the voters have.
// If all voters have spoken and there is no majority, it is the leader's: that is the state which clients
// have seen. The witnesses include the node itself.
func judge(own uint64, witnesses []witness, voters int) verdict {
	votes, cast := map[uint64]int{}, 0
	for _, w := range witnesses {
		if w.voter {
			votes[w.digest]++
			cast++
		}
	}
	cluster := slices.IndexFunc(witnesses, func(w witness) bool { return 2*votes[w.digest] > voters })
	if cluster < 0 && cast == voters {
		cluster = slices.IndexFunc(witnesses, func(w witness) bool { return w.leads })
	}
	switch {
	case cluster >= 0 && witnesses[cluster].digest == own:
		return sound
	case cluster >= 0:
		return odd
	case slices.ContainsFunc(witnesses, func(w witness) bool { return w.digest != own }):
		return disputed
	}
	return unknown
}

// keepComparing sets each digest that the state machine takes beside those of the other members. Every
// node judges only itself, so a leader that is the odd one out stops as a follower would.
func (n *Node) keepComparing() {
	var warned []string
	for wakeup.Sleep(n.ctx, digestPoll) {
		digests, members := n.applier.Load().machine.Digests(), n.Members()
		indexes := slices.Sorted(maps.Keys(digests))
		if len(indexes) == 0 || indexes[len(indexes)-1] <= n.compared.Load() {
			continue
		}
		sightings := n.survey(n.ctx, members)
		for _, index := range slices.Backward(indexes) {
			if index <= n.compared.Load() || n.compareAt(index, digests[index], members, sightings) != unknown {
				break
			}
		}
		warned = n.logWarnings(sightings, warned)
	}
}

func (n *Node) compareAt(index, own uint64, members []Member, sightings []sighting) verdict {
	var witnesses []witness
	var others []string
	for i, s := range sightings {
		digest, taken := s.Digests[index]
		if !taken {
			continue
		}
		witnesses = append(witnesses, witness{digest: digest, voter: members[i].Voter, leads: s.Leader.ID == s.Node})
		if digest != own {
			others = append(others, s.address)
		}
	}
	found := judge(own, witnesses, len(voters(members)))
	switch found {
	case sound:
		n.compared.Store(index)
		n.disputed.Store(false)
	case disputed:
		if !n.disputed.Swap(true) {
			n.logger.Error(disputeWarning, "entry", index, "others", others)
		}
	case odd:
		n.diverge(fmt.Errorf("after entry %d its state differs from that of %q", index, others))
	case unknown:
	}
	return found
}

// diverge stops the node for good. Were it to come back at a restart, it could lead before it was found out again.
func (n *Node) diverge(cause error) {
	if n.ctx.Err() != nil {
		return
	}
	// The node falls silent before the write, which may be slow, and gives that up on a full disk.
	if t := n.transport.Load(); t != nil {
		t.Cut()
	}
	n.endLeadership()
	n.log.Interrupt()
	n.fail(errors.Join(diverged(cause.Error()), n.log.SetDiverged(cause.Error())))
}

// checkDiverged refuses a directory in which a node has stopped that way.
func (n *Node) checkDiverged() error {
	if cause := n.log.Diverged(); cause != "" {
		return diverged(cause)
	}
	return nil
}

func diverged(cause string) error {
	return fmt.Errorf("%w: %s. If the other members have a majority without it, %s. %s. If they have none, stop them all, "+
		"and run `cloakroom cluster recover` on the node whose data is to be kept", ErrDiverged, cause, remedy.Replace, remedy.Salvage)
}
