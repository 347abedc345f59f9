//go:build !race

package cluster

import (
	"os"
	"testing"
)

// When a follower's address changes, Raft v1.7.2 rewrites its record while updateLastAppended reads the
// id in it without the lock. The id stays the same, so that does no harm, but the race detector reports it.
func TestAllNodesCanChangeAddressAtOnce(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3)
	g.commit("kept")
	var peers []string
	for _, s := range g {
		s.crash()
		s.move()
		peers = append(peers, s.address())
	}
	for _, s := range g {
		for _, old := range s.config.Peers {
			s.cut[old] = true
		}
		s.config.Peers = peers
		s.start()
	}
	g.awaitVoters()
	g.agree("kept")
}

func TestOfTwoCopiesOfAMemberTheLaterStops(t *testing.T) {
	t.Parallel()
	for name, copyFirst := range map[string]bool{"the original runs": false, "the copy runs": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGroup(t, 3)
			g.commit("before")
			leader, _ := g.leader()
			first, later := g.without(leader)[0], newSite(t)
			rest := g.without(first)
			first.stop()
			must(t, os.CopyFS(later.config.Dir, os.DirFS(first.config.Dir)))
			later.config.Peers, later.config.Secret = first.config.Peers, first.config.Secret
			state := first.ledger.view().durable
			later.ledger = &ledger{live: state, durable: state}
			if copyFirst {
				first, later = later, first
			}
			g = append(rest, first.start())
			g.awaitVoters()
			later.expectFailure(ErrTwin)
			later.stop()
			g.commit("after")
			g.agree("before", "after")
			must(t, first.Err())
		})
	}
}
