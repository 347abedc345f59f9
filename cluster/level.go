package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/mesh"
)

// A format level says which commands a state machine may be sent. The state has one, and each build knows
// the levels up to its own. It is not enough to ask the members for theirs before the state's is raised:
// one may be restarted with an older build a moment later, or an older one may join. So each member first
// pledges the level. It stores the pledge, and no build below it starts on that directory again. A leader
// admits only a node that makes the leader's own pledge, so once all members have made it, all later ones have.

// obstacleLasts is how long a peer of the first release is held to be there. A node with no leader
// calls its peers several times in that while.
const obstacleLasts = 3 * time.Second

// PledgeLevel has every member pledge this build's level, whether it votes or not. It fails, and names
// them, if any is absent or has an older build. It is for the leader, which may then raise the state's
// level, but only in a Leadership that it had before the call.
func (n *Node) PledgeLevel(ctx context.Context) error {
	if err := n.enter(); err != nil {
		return err
	}
	defer n.tasks.Done()
	// Only asking comes first, so that any member can go back to its old build until the last has the new one.
	if err := n.askAllForLevel(ctx, request{}); err != nil {
		return err
	}
	select {
	case n.changing <- struct{}{}:
		defer func() { <-n.changing }()
	default:
		return errChanging
	}
	if n.leading() == nil {
		return ErrNoLeader
	}
	return n.askAllForLevel(ctx, request{Pledge: n.config.Level})
}

func (n *Node) askAllForLevel(ctx context.Context, req request) error {
	var obstacles []error
	for _, s := range n.askAll(ctx, n.Members(), req) {
		switch {
		case s.err != nil:
			obstacles = append(obstacles, fmt.Errorf("the member at %s cannot be counted on: %w", s.address, s.err))
		case s.Build < n.config.Level:
			obstacles = append(obstacles, fmt.Errorf("the member at %s has a build of level %d, not %d", s.address, s.Build, n.config.Level))
		}
	}
	return errors.Join(obstacles...)
}

// pledge binds this node's directory to builds that have a level.
func (n *Node) pledge(level int) error {
	switch {
	case level > n.config.Level:
		return n.belowLevel(level)
	case level <= n.log.Pledged():
		return nil
	}
	return n.log.Pledge(level)
}

// checkPledge refuses a directory that a later build has pledged.
func (n *Node) checkPledge() error {
	if pledged := n.log.Pledged(); pledged > n.config.Level {
		return n.belowLevel(pledged)
	}
	return nil
}

func (n *Node) belowLevel(level int) error {
	return fmt.Errorf("%w: the cluster needs format level %d, and this build knows up to %d; run the release that the other members run, on the same data directory",
		ErrOldBuild, level, n.config.Level)
}

// stateLevel returns 0 until the node has a state machine.
func (n *Node) stateLevel() int {
	if apply := n.applier.Load(); apply != nil {
		return apply.machine.FormatLevel()
	}
	return 0
}

// metFirstRelease notes a peer that was refused for running the first release, whichever of the two called.
func (n *Node) metFirstRelease(address string) {
	n.mu.Lock()
	n.firstReleaseMet = time.Now()
	due := time.Since(n.firstReleaseLogged) > repeatAfter
	if due {
		n.firstReleaseLogged = time.Now()
	}
	n.mu.Unlock()
	if due {
		n.logger.Warn("refusing a peer", "peer", address, "reason", mesh.ErrFirstRelease)
	}
}

// Obstacle returns why this node has no leader, if it knows more than that it lacks a majority, and
// else "". The text is for clients that have not logged in, so it names no peer.
func (n *Node) Obstacle() string {
	leader, _ := n.Leader()
	n.mu.Lock()
	defer n.mu.Unlock()
	if leader != "" || time.Since(n.firstReleaseMet) > obstacleLasts {
		return ""
	}
	return mesh.ErrFirstRelease.Error()
}
