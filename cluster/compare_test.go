package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestJudge(t *testing.T) {
	voter := func(digest uint64) witness { return witness{digest: digest, voter: true} }
	leader := func(digest uint64) witness { return witness{digest: digest, voter: true, leads: true} }
	for name, c := range map[string]struct {
		voters    int
		witnesses []witness // the first is the node itself
		want      verdict
	}{
		"a majority agrees":          {3, []witness{voter(1), voter(1)}, sound},
		"no one else has it yet":     {3, []witness{voter(1)}, unknown},
		"the odd follower":           {3, []witness{voter(2), leader(1), voter(1)}, odd},
		"the odd leader":             {3, []witness{leader(2), voter(1), voter(1)}, odd},
		"beside the odd leader":      {3, []witness{voter(1), leader(2), voter(1)}, sound},
		"one against one, one away":  {3, []witness{voter(1), leader(2)}, disputed},
		"the follower of a pair":     {2, []witness{voter(1), leader(2)}, odd},
		"the leader of a pair":       {2, []witness{leader(2), voter(1)}, sound},
		"the odd learner":            {1, []witness{{digest: 2}, leader(1)}, odd},
		"learners outvote no leader": {1, []witness{leader(1), {digest: 2}, {digest: 2}}, sound},
	} {
		if got := judge(c.witnesses[0].digest, c.witnesses, c.voters); got != c.want {
			t.Errorf("%s: got verdict %d, want %d", name, got, c.want)
		}
	}
}

func (l *ledger) spoil() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.live.Commands = append(l.live.Commands, "only here")
}

func TestALeaderWhoseStateDiffersStopsOnceAMajorityCanTell(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3)
	leader, _ := g.leader()
	rest := g.without(leader)
	rest[1].stop()
	leader.ledger.spoil()
	g.without(rest[1]).commit("compare")
	eventually(t, "the dispute shows", func() bool {
		return slices.ContainsFunc(leader.Status(t.Context()).Members, func(m MemberStatus) bool { return slices.Contains(m.Warnings, disputeWarning) })
	})
	must(t, errors.Join(leader.Err(), rest[0].Err()))

	rest[1].start()
	await(t, "the leader stops", leader.Failed())
	if err := leader.Err(); !errors.Is(err, ErrDiverged) || !strings.Contains(err.Error(), "keep the old directory") {
		t.Fatal(err)
	}
	rest.commit("compare again")
	eventually(t, "the others are at peace", func() bool { return !rest[0].disputed.Load() && rest[0].compared.Load() > 0 })
	must(t, errors.Join(rest[0].Err(), rest[1].Err()))
	leader.stop()
	leader.expectFailure(ErrDiverged)
}

// copyAside stops a site, and returns the function that puts its present data back.
func (s *site) copyAside() (putBack func()) {
	s.stop()
	dir, state := filepath.Join(s.t.TempDir(), "copy"), s.ledger.view().durable
	must(s.t, os.CopyFS(dir, os.DirFS(s.config.Dir)))
	return func() { s.config.Dir, s.ledger = dir, &ledger{live: state, durable: state} }
}

// trimPast commits until no node's log has an entry any more.
func (g group) trimPast(index uint64) {
	for i := 0; slices.ContainsFunc(g, func(s *site) bool { first, _ := s.log.Bounds(); return first <= index }); i++ {
		g.commit(fmt.Sprint("filler ", i))
	}
}

func TestANodeWhoseHistoryWasForgottenByTheOthersStops(t *testing.T) {
	t.Parallel()
	// Where the forgotten entries are of a later term than the copy knows, the others use that term again.
	for name, c := range map[string]struct{ sameTerm, snapshot, noCheckpoint bool }{
		"a later term":                {},
		"the same term":               {sameTerm: true},
		"a snapshot":                  {snapshot: true},
		"a snapshot of the same term": {sameTerm: true, snapshot: true},
		"a crash before a checkpoint": {noCheckpoint: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGroup(t, 3)
			g.commit("shared")
			g.agree("shared")
			l, term := g.leader()
			a, b := g.without(l)[0], g.without(l)[1]
			putBack := a.copyAside()
			a.start()
			g.commit("also shared")
			g.agree("also shared")
			b.stop()
			if c.sameTerm {
				term.Resign()
			}
			for _, command := range []string{"one", "two", "three"} {
				group{l, a}.commit(command)
			}
			group{l, a}.agree("three")
			if c.noCheckpoint {
				eventually(t, "the entry is noted", func() bool { index, _ := l.log.NotedCommitted(); return index == l.ledger.Applied() })
			} else {
				_, _ = l.ledger.Checkpoint()
			}
			l.crash()
			a.crash()
			putBack()
			if c.snapshot {
				a.config.CheckpointBytes, b.config.CheckpointBytes = 8<<10, 8<<10
			}
			group{a.start(), b.start()}.commit("later")
			if c.snapshot {
				_, last := l.log.Bounds()
				group{a, b}.trimPast(last + 1)
			}
			l.expectFailure(ErrDiverged)
			l.stop()
			l.expectFailure(ErrDiverged)
			group{a, b}.commit("without it")

			// What only it has is still there, and can be had.
			must(t, Recover(l.config.Dir))
			l.config.Peers, l.config.Secret = nil, nil
			group{l.start()}.commit("alone")
			if got := l.ledger.commands(); !slices.Contains(got, "three") || slices.Contains(got, "later") {
				t.Errorf("it has %q", got)
			}
		})
	}
}

func TestALogThatHasLostItsEndIsRefusedUntilTheLossIsAccepted(t *testing.T) {
	t.Parallel()
	for _, witness := range []string{"the note", "the state"} {
		t.Run(witness, func(t *testing.T) {
			t.Parallel()
			s := newSite(t).start()
			group{s}.commit("early")
			earlier := filepath.Join(t.TempDir(), "copy")
			must(t, os.CopyFS(earlier, os.DirFS(s.config.Dir)))
			group{s}.commit("late")
			eventually(t, "the entry is noted", func() bool { index, _ := s.log.NotedCommitted(); return index == s.ledger.Applied() })
			if witness == "the state" {
				_, _ = s.ledger.Checkpoint()
			}
			s.crash()
			if witness == "the note" {
				must(t, os.Rename(filepath.Join(s.config.Dir, "committed"), filepath.Join(earlier, "committed")))
				s.ledger = new(ledger)
				if err := Verify(earlier); !errors.Is(err, ErrDamaged) {
					t.Errorf("Verify gives %v", err)
				}
			}
			s.config.Dir = earlier
			must(t, s.open())
			if err := s.Start(s.ledger); !errors.Is(err, ErrDamaged) {
				t.Fatalf("Start gives %v", err)
			}
			s.crash()

			must(t, Recover(earlier))
			group{s.start()}.commit("after")
			s.crash()
			group{s.start()}.commit("again")
			group{s}.agree("early", "after", "again")
		})
	}
}

func TestARecoveredNodeAndItsOldMajorityNeverBothServe(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3)
	g.commit("kept")
	g.agree("kept")
	g[0].stop()
	g[1:].commit("the majority lives")
	must(t, Recover(g[0].config.Dir))
	must(t, g[0].open())
	eventually(t, "a leader is known", func() bool { leader, _ := g[1].Leader(); return leader != "" })
	if err := g[0].Start(g[0].ledger); err == nil || !strings.Contains(err.Error(), "has not lost its majority") {
		t.Fatalf("starting beside the majority: %v", err)
	}
	must(t, errors.Join(g[1].Err(), g[2].Err()))

	for _, s := range g {
		s.crash()
	}
	group{g[0].start()}.commit("recovered")
	g.isolate(g[0], true)
	group{g[1].start(), g[2].start()}.leader()
	g.isolate(g[0], false)
	eventually(t, "the old majority ends", func() bool { return g[1].Err() != nil || g[2].Err() != nil })
	must(t, g[0].Err())
}

func TestWarningsNameAClockOrASettingThatIsNotTheLeaders(t *testing.T) {
	sighted := func(node string, offset time.Duration, ttl string) sighting {
		return sighting{description: description{Node: node, Leader: Member{ID: "leader"}, Settings: map[string]string{"--ttl": ttl}}, clockOffset: offset}
	}
	slow := sighted("slow to answer", 0, "1h")
	slow.roundTrip = 2 * time.Minute
	all := []sighting{sighted("leader", time.Minute, "1h"), sighted("alike", time.Minute+time.Second, "1h"), slow, sighted("unlike", 0, "2h")}
	for _, s := range all[:3] {
		if got := warnings(s, all); len(got) > 0 {
			t.Errorf("%s: %q", s.Node, got)
		}
	}
	if got := warnings(all[3], all); len(got) != 2 || !strings.Contains(got[0], "clock") || !strings.Contains(got[1], "--ttl is 2h") {
		t.Errorf("got %q", got)
	}
}
