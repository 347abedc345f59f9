package cluster

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/mesh"
)

func TestFoundersFormOneCluster(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3)
	g.commit("hello")
	g.agree("hello")
	for _, s := range g {
		status := s.Status(t.Context())
		if status.Cluster != g[0].ClusterID() || len(status.Members) != 3 || status.Node != s.ID() {
			t.Errorf("status %+v", status)
		}
	}

	go func() {
		if conn, err := g[1].Listen("echo").Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}
	}()
	conn, err := g[0].Dial(t.Context(), g[1].ID(), "echo")
	must(t, err)
	defer func() { _ = conn.Close() }()
	_, err = conn.Write([]byte("ping"))
	must(t, err)
	if echo, _ := io.ReadAll(io.LimitReader(conn, 4)); string(echo) != "ping" {
		t.Errorf("the stream echoed %q", echo)
	}
}

func TestFoundingWaitsForEveryPeerWithTheSameList(t *testing.T) {
	t.Parallel()
	a, b, c := newSite(t), newSite(t), newSite(t)
	for _, s := range []*site{a, b, c} {
		s.config.Peers, s.config.Secret = []string{a.address(), b.address(), c.address()}, []byte(testSecret)
	}
	a.start()
	b.start()
	if err := a.tryToForm(); err == nil || a.ClusterID() != "" {
		t.Fatal("two of three founded a cluster")
	}
	c.config.Peers = c.config.Peers[1:]
	c.start()
	eventually(t, "the lists are seen to differ", func() bool { return strings.Contains(a.tryToForm().Error(), "lists other peers") })
}

type countingGuard struct {
	missing, asked atomic.Int64
	refuses        atomic.Bool
}

func (g *countingGuard) Missing() int { g.asked.Add(1); return int(g.missing.Load()) }

func (g *countingGuard) Admit(context.Context, []string) (func(), error) {
	if g.asked.Add(1); g.refuses.Load() {
		return nil, errors.New("packs are short of copies")
	}
	return func() {}, nil
}

func TestLoneNodeGrowsAndAJoinerVotesOnlyWhenComplete(t *testing.T) {
	t.Parallel()
	first := newSite(t).start()
	group{first}.commit("from before")
	first.stop()
	first.move()
	first.config.Secret = []byte(testSecret)
	first.start()

	second, guard := joiner(first), new(countingGuard)
	guard.missing.Store(2)
	must(t, second.open())
	second.SetGuard(guard)
	must(t, second.Start(second.ledger))
	group{first, second}.agree("from before")
	asked := guard.asked.Load()
	eventually(t, "it has announced itself again", func() bool { return guard.asked.Load() > asked+2 })
	eventually(t, "the status shows what it lacks", func() bool { return first.Status(t.Context()).Members[1].Missing == 2 })
	if first.Members()[1].Voter {
		t.Fatal("a node that lacks packs has a vote")
	}
	guard.missing.Store(0)
	group{first, second, joiner(second).start()}.awaitVoters()
}

// remove asks until a leader answers.
func remove(asked *site, member string) (err error) {
	eventually(asked.t, "a leader answers", func() bool {
		err = asked.Remove(asked.t.Context(), member)
		return !errors.Is(err, ErrNoLeader)
	})
	return err
}

func TestRemovedLeaderStopsAndStaysOut(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3)
	guard := new(countingGuard)
	guard.refuses.Store(true)
	for _, s := range g {
		s.SetGuard(guard)
	}
	leader, _ := g.leader()
	rest := g.without(leader)
	if err := remove(rest[0], "nobody"); !errors.Is(err, ErrNoSuchMember) {
		t.Errorf("removing a stranger: %v", err)
	}
	if err := remove(rest[0], leader.ID()); err == nil || !strings.Contains(err.Error(), "short of copies") {
		t.Errorf("removing against the guard: %v", err)
	}
	guard.refuses.Store(false)
	must(t, remove(rest[0], leader.address()))
	for range 2 {
		await(t, "the removed node stops", leader.Failed())
		if !errors.Is(leader.Err(), ErrRemoved) {
			t.Fatal(leader.Err())
		}
		leader.stop()
		leader.start()
	}
	rest.awaitVoters()
	rest.commit("without it")
}

func TestRemovalThatWouldLoseTheMajorityIsRefused(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3)
	leader, _ := g.leader()
	dead, live := g.without(leader)[0], g.without(leader)[1]
	dead.crash()
	if err := remove(leader, live.ID()); err == nil || !strings.Contains(err.Error(), "no majority") {
		t.Errorf("removing the only live follower: %v", err)
	}
	must(t, remove(leader, dead.ID()))
	group{leader, live}.awaitVoters()
}

func TestWipedNodeReplacesItselfUnderANewID(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3)
	g.commit("kept")
	old := g[2].ID()
	g[2].wipe()
	if g[2].start().ID() == old {
		t.Fatal("the wiped node has its old id")
	}
	g.awaitVoters()
	g.agree("kept")
}

func TestStrangersAreRefused(t *testing.T) {
	t.Parallel()
	member := newGroup(t, 1)[0]
	guesser := joiner(member)
	guesser.config.Secret = []byte("another secret altogether")
	foreigner := newSite(t).start()
	foreigner.stop()
	foreigner.config.Join, foreigner.config.Secret = member.address(), []byte(testSecret)
	for s, want := range map[*site]error{guesser: mesh.ErrWrongSecret, foreigner: mesh.ErrOtherCluster} {
		await(t, "the stranger gives up", s.start().Failed())
		if !errors.Is(s.Err(), want) {
			t.Errorf("got %v, want %v", s.Err(), want)
		}
	}
	if members := member.Members(); len(members) != 1 {
		t.Errorf("the members are %v", members)
	}

	secretless := newSite(t).start()
	if s := member.survey(t.Context(), anyoneAt([]string{secretless.address()}))[0]; s.err == nil {
		t.Error("a node with no secret accepted a peer")
	}
}

func TestSurvivorRecoversAndFormerMembersCannotOverwriteIt(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3)
	g.commit("kept")
	g.agree("kept")
	if err := Recover(g[0].config.Dir); !errors.Is(err, ErrLocked) {
		t.Errorf("recovering a running node: %v", err)
	}
	for _, s := range g {
		s.crash()
	}
	must(t, Recover(g[0].config.Dir))
	g[0].start()
	g[:1].commit("after")

	await(t, "the former member stops", g[1].start().Failed())
	if !errors.Is(g[1].Err(), ErrRemoved) {
		t.Error(g[1].Err())
	}
	for _, s := range g[1:] {
		s.wipe()
		s.start()
	}
	g.awaitVoters()
	g.agree("kept", "after")
}

func TestAStrangerToTheListOfFoundersJoinsThem(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 1)
	byList := newSite(t)
	byList.config.Peers, byList.config.Secret = g[0].config.Peers, []byte(testSecret)
	append(g, joiner(g[0]).start(), byList.start()).awaitVoters()
}

func TestAWipedNodeWithNoPeerToAskDoesNotServeAlone(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3)
	g[0].wipe()
	g[0].config.Peers = []string{g[0].address()} // as for the node that the cluster grew from
	await(t, "the node stops", g[0].start().Failed())
	if !errors.Is(g[0].Err(), mesh.ErrOtherCluster) {
		t.Error(g[0].Err())
	}
}

func TestWithNoLeaderLagShowsWhichSurvivorHasMore(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 4)
	ahead, _ := g.leader()
	behind := g.without(ahead)[0]
	behind.crash()
	g.without(behind).commit("confirmed")
	for _, s := range g.without(behind) {
		s.crash()
	}
	ahead.start()
	behind.start()
	for _, member := range ahead.Status(t.Context()).Members {
		if member.ID == behind.ID() && member.Err == nil && member.Lag == 0 || member.ID == ahead.ID() && member.Lag > 0 {
			t.Errorf("%+v, where %s has more", member, ahead.ID())
		}
	}
}

func TestAnEmptyNodeWithASecretMustBeToldItsCluster(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.config.Secret = []byte(testSecret)
	s.expectFailure(ErrNoContacts)
	if left, _ := os.ReadDir(s.config.Dir); len(left) > 0 {
		t.Errorf("the refusal left %v behind", left)
	}

	// An attempt to join that came to nothing leaves a log, and still no cluster.
	s.config.Join = newSite(t).address()
	s.start().stop()
	s.config.Join = ""
	s.expectFailure(ErrNoContacts)

	s.config.Peers = []string{s.address()}
	group{s.start()}.commit("founded")
	s.stop()
	s.config.Peers = nil
	group{s.start(), joiner(s).start()}.agree("founded")
}
