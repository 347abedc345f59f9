package cluster

import (
	"errors"
	"strings"
	"testing"
)

func atLevel(level int) func(*Config) { return func(c *Config) { c.Level = level } }

func (s *site) restartAt(level int) {
	s.stop()
	s.config.Level = level
	s.start()
}

// expectPledge asks the leader until it succeeds, or fails with the given words.
func (g group) expectPledge(words string) {
	g[0].t.Helper()
	eventually(g[0].t, "the pledge ends with "+words, func() bool {
		leader, _ := g.leader()
		err := leader.PledgeLevel(leader.t.Context())
		if err == nil && words != "" {
			leader.t.Fatalf("the level was pledged, want %q", words)
		}
		return err == nil || words != "" && strings.Contains(err.Error(), words)
	})
}

func (s *site) expectFailure(want error) {
	s.t.Helper()
	err := s.open()
	if err == nil {
		_ = s.Start(s.ledger) // it fails if the node already has
		await(s.t, "the node stops", s.Failed())
		err = s.Err()
	}
	if !errors.Is(err, want) {
		s.t.Fatalf("got %v, want %v", err, want)
	}
}

func TestALevelIsPledgedOnlyByAllMembersAndThenBindsThem(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 1, atLevel(3))
	learner, guard := joiner(g[0]), new(countingGuard)
	guard.missing.Store(1)
	startLearner := func(level int) {
		learner.stop()
		learner.config.Level = level
		must(t, learner.open())
		learner.SetGuard(guard)
		must(t, learner.Start(learner.ledger))
	}
	startLearner(2)
	eventually(t, "the learner is listed", func() bool { return len(g[0].Members()) == 2 })
	g.expectPledge("has a build of level 2")
	if status := g[0].Status(t.Context()); status.Members[0].Level != 3 || status.Members[1].Level != 2 || g[0].log.Pledged() != 0 {
		t.Errorf("status %+v, and level %d is pledged", status, g[0].log.Pledged())
	}
	startLearner(3)
	learner.stop()
	g.expectPledge("cannot be counted on")
	startLearner(3)
	g.expectPledge("")

	// The state's level is not raised yet, and already no older build gets in.
	learner.stop()
	learner.config.Level = 2
	learner.expectFailure(ErrOldBuild)
	late := joiner(g[0])
	late.config.Level = 2
	late.expectFailure(ErrOldBuild)
	if members := g[0].Members(); len(members) != 2 {
		t.Errorf("the members are %v", members)
	}

	late.restartAt(3)
	eventually(t, "the upgraded node is admitted", func() bool { return len(g[0].Members()) == 3 })
	if late.log.Pledged() != 3 {
		t.Error("a member was admitted without the pledge")
	}
}

func TestAMemberWhoseBuildIsBelowTheStateStops(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3, atLevel(3))
	g[2].stop() // and so has no pledge, like a directory from before the upgrade
	g[:2].commit("level 3")
	g[2].config.Level = 2
	g[2].expectFailure(ErrOldBuild)
	if got := g[2].ledger.commands(); len(got) > 0 {
		t.Errorf("it applied %q", got)
	}
	g[2].restartAt(3)
	g.agree("level 3")
}
