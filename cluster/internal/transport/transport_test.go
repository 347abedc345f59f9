package transport

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"go.uber.org/goleak"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/raftlog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A node is in term 5, with a snapshot at entry 10 and entry 12 committed.
type node struct {
	*Transport
	listeners                 map[string]net.Listener
	stalled, backlogged, away atomic.Bool
	backlogChecks             chan struct{}
	awaitDurable              func(index uint64) error
}

func (*node) Term() uint64                          { return 5 }
func (*node) Settled() (index, term, commit uint64) { return 10, 4, 12 }
func (n *node) Stalled() bool                       { return n.stalled.Load() }

func (*node) Committed() []Point            { return nil }
func (*node) Entry(uint64) (raft.Log, bool) { return raft.Log{}, false }
func (*node) Diverge(error)                 {}

func (n *node) AwaitDurable(_ context.Context, index uint64) error {
	if n.awaitDurable == nil {
		return nil
	}
	return n.awaitDurable(index)
}

func (*node) TermStarts() []raftlog.TermStart            { return nil }
func (*node) ExpectSnapshot(uint64, []raftlog.TermStart) {}

func (n *node) Backlogged() bool {
	select {
	case n.backlogChecks <- struct{}{}:
	default:
	}
	return n.backlogged.Load()
}

func newPair(t *testing.T) (leader, follower *node) {
	t.Parallel()
	leader, follower = new(node), &node{backlogChecks: make(chan struct{})}
	for _, n := range []*node{leader, follower} {
		n.listeners = map[string]net.Listener{}
		for _, service := range []string{CallService, SnapshotService} {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			n.listeners[service] = listener
		}
		n.Transport = New(Config{
			Calls: n.listeners[CallService], Snapshots: n.listeners[SnapshotService], Local: n, Logger: hclog.NewNullLogger(),
			Dial: func(ctx context.Context, _, _, service string) (net.Conn, error) {
				if follower.away.Load() {
					return nil, errors.New("away")
				}
				return new(net.Dialer).DialContext(ctx, "tcp", follower.listeners[service].Addr().String())
			},
		})
		t.Cleanup(func() { must(t, n.Close()) })
	}
	return leader, follower
}

// send sends the entries after previous, through last. With zeros it is a heartbeat.
func (n *node) send(previous, last, commit uint64) <-chan error {
	req := &raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{Addr: []byte("a")}, Term: 5, PrevLogEntry: previous, LeaderCommitIndex: commit}
	for index := previous + 1; index <= last; index++ {
		req.Entries = append(req.Entries, &raft.Log{Index: index})
	}
	outcome := make(chan error, 1)
	go func() { outcome <- n.AppendEntries("b", "somewhere", req, new(raft.AppendEntriesResponse)) }()
	return outcome
}

func (n *node) accept() *raft.AppendEntriesRequest {
	call := <-n.Consumer()
	call.Respond(&raft.AppendEntriesResponse{Term: 5, Success: true}, nil)
	return call.Command.(*raft.AppendEntriesRequest)
}

func TestFollowerSkipsWhatIsSettledAndCommitsOnlyWhatItWasShown(t *testing.T) {
	leader, follower := newPair(t)
	sent := leader.send(7, 14, 99)
	got := follower.accept()
	must(t, <-sent)
	if got.PrevLogEntry != 10 || got.PrevLogTerm != 4 || got.Entries[0].Index != 11 || got.LeaderCommitIndex != 14 || leader.Needed() != 14 {
		t.Errorf("Raft was given %+v, and the leader keeps the log from %d", got, leader.Needed())
	}
}

func TestHeartbeatIsAnsweredBesideABusyMainLoopButNeverHandledThere(t *testing.T) {
	leader, follower := newPair(t)
	follower.SetHeartbeatHandler(func(raft.RPC) { t.Error("a heartbeat bypassed the main loop") })
	must(t, <-leader.send(0, 0, 0))
	if _, err := leader.AppendEntriesPipeline("b", "somewhere"); !errors.Is(err, raft.ErrPipelineReplicationNotSupported) {
		t.Errorf("asking for a pipeline: %v", err)
	}
}

func TestFollowersAnswerWaitsForTheLeadersOwnDiskButAHeartbeatDoesNot(t *testing.T) {
	leader, follower := newPair(t)
	asked, outcome := make(chan uint64), make(chan error)
	leader.awaitDurable = func(index uint64) error { asked <- index; return <-outcome }
	for _, want := range []error{nil, errors.New("the disk has failed")} {
		sent := leader.send(12, 14, 12)
		follower.accept()
		if index := <-asked; index != 14 {
			t.Errorf("the leader waits for its entry %d", index)
		}
		if must(t, <-leader.send(0, 0, 0)); len(sent) > 0 {
			t.Fatal("the answer did not wait")
		}
		outcome <- want
		if got := <-sent; !errors.Is(got, want) {
			t.Errorf("the call ended with %v, want %v", got, want)
		}
	}
}

func TestStalledNodeIsSilent(t *testing.T) {
	leader, _ := newPair(t)
	leader.stalled.Store(true)
	vote := leader.RequestPreVote("b", "somewhere", new(raft.RequestPreVoteRequest), new(raft.RequestPreVoteResponse))
	if heartbeat := <-leader.send(0, 0, 0); !errors.Is(heartbeat, errStalled) || !errors.Is(vote, errStalled) {
		t.Errorf("heartbeat: %v; vote: %v", heartbeat, vote)
	}
}

func TestAbsenceCostsOneFailureHoweverLong(t *testing.T) {
	leader, follower := newPair(t)
	follower.away.Store(true)
	sent := leader.send(12, 13, 12)
	for range 20 {
		if <-leader.send(0, 0, 0) == nil || len(sent) > 0 {
			t.Fatal("a call returned while the follower was away")
		}
	}
	follower.away.Store(false)
	for len(sent) == 0 {
		select {
		case call := <-follower.Consumer():
			call.Respond(&raft.AppendEntriesResponse{Term: 5}, nil)
		case err := <-leader.send(0, 0, 0):
			must(t, err)
		}
	}
}

func TestCallIsRepeatedWhenAPooledConnectionHasDied(t *testing.T) {
	leader, follower := newPair(t)
	must(t, <-leader.send(0, 0, 0))
	follower.streams.mu.Lock()
	for open := range follower.streams.open {
		must(t, open.Conn.Close())
	}
	follower.streams.mu.Unlock()
	must(t, <-leader.send(0, 0, 0))
}

func TestBackloggedFollowerHoldsEntriesBack(t *testing.T) {
	leader, follower := newPair(t)
	follower.backlogged.Store(true)
	sent := leader.send(12, 13, 12)
	for range 5 {
		select {
		case <-follower.backlogChecks:
		case <-follower.Consumer():
			t.Fatal("entries got past the backlog")
		}
	}
	follower.backlogged.Store(false)
	follower.accept()
	must(t, <-sent)
}

func TestLateSnapshotIsAcknowledgedButNotInstalled(t *testing.T) {
	leader, _ := newPair(t) // nothing reads the follower's calls
	var resp raft.InstallSnapshotResponse
	must(t, leader.InstallSnapshot("b", "somewhere", &raft.InstallSnapshotRequest{Term: 5, LastLogIndex: 11, Size: 3}, &resp, strings.NewReader("old")))
	if !resp.Success {
		t.Errorf("the answer is %+v", resp)
	}
}
