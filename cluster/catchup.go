package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// catchUpGrace is how long a node may take to apply what the leader had, and still count as level with
	// it. Under load a sound follower is always a few entries behind.
	catchUpGrace = 500 * time.Millisecond
	catchUpPoll  = 10 * time.Millisecond
)

// CheckCaughtUp returns nil if this node has its vote, and has applied all that the leader had when it
// asked. It also returns the least that another member is Missing, since that much may be nowhere,
// or -1 if no other answers. It takes up to 1.5 s.
func (n *Node) CheckCaughtUp(ctx context.Context) (leastMissing int, err error) {
	leader, _ := n.Leader()
	switch {
	case leader == "":
		return 0, ErrNoLeader
	case !n.isFullMember():
		return 0, errors.New("this node has no vote yet")
	}
	members := n.Members()
	var goal uint64
	leastMissing = -1
	for i, s := range n.survey(ctx, members) {
		if members[i].ID == leader {
			if s.err != nil {
				return 0, fmt.Errorf("the leader did not say how far it is: %w", s.err)
			}
			goal = s.Reached
		}
		if s.err == nil && s.Node != n.id && (leastMissing < 0 || s.Missing < leastMissing) {
			leastMissing = s.Missing
		}
	}
	for deadline := time.Now().Add(catchUpGrace); ; {
		reached := max(n.applier.Load().reached.Load(), n.log.Snapshot().Index)
		if reached >= goal {
			return leastMissing, nil
		}
		if time.Now().After(deadline) || ctx.Err() != nil || !wakeup.Sleep(n.ctx, catchUpPoll) {
			return 0, fmt.Errorf("this node is %d entries behind", goal-reached)
		}
	}
}
