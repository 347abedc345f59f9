package cluster

import (
	"testing"

	"github.com/hashicorp/raft"
)

func TestOnlyALeaderThatNeedsAFollowerStoresItsCommandsEarly(t *testing.T) {
	t.Parallel()
	early := func(s *site, types ...raft.LogType) bool {
		var entries []*raft.Log
		for _, each := range types {
			entries = append(entries, &raft.Log{Type: each})
		}
		return overlappingLog{s.log, s.Node}.mayReturnEarly(entries)
	}
	lone := newGroup(t, 1)[0]
	if lone.lead(); early(lone, raft.LogCommand) {
		t.Error("a lone voter stores early")
	}
	g := newGroup(t, 2)
	eventually(t, "a leader stores early, and its follower does not", func() bool {
		return early(g[0], raft.LogCommand) != early(g[1], raft.LogCommand)
	})
	for _, s := range g {
		if early(s, raft.LogCommand, raft.LogConfiguration) {
			t.Error("a change of voters is stored early")
		}
	}
}
