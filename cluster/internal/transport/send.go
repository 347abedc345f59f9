package transport

import (
	"errors"
	"io"
	"math"
	"time"

	"github.com/hashicorp/raft"
)

// activeFor is how long after its last answer a follower still counts as catching up.
const activeFor = 10 * time.Second

// abstainFor is how long a node that has stepped aside does not stand. It would often win again.
const abstainFor = 2 * time.Second

var (
	errStalled    = errors.New("this node's disk does not answer")
	errAbstaining = errors.New("this node has just stepped aside")
)

// A follower is the leader's view of one peer. Transport.mu guards it.
type follower struct {
	held     uint64 // the last index that it is known to hold
	answered time.Time
	alive    bool          // whether the last heartbeat was answered
	beat     chan struct{} // closed at the next heartbeat's outcome
}

func (t *Transport) withFollower(id raft.ServerID, use func(*follower)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.followers[id]
	if f == nil {
		f = &follower{beat: make(chan struct{})}
		t.followers[id] = f
	}
	use(f)
}

// Held returns the last index that a follower is known to hold, or 0 if it has not answered lately.
func (t *Transport) Held(id raft.ServerID) (index uint64) {
	t.withFollower(id, func(f *follower) {
		if f.alive && time.Since(f.answered) < activeFor {
			index = f.held
		}
	})
	return index
}

// Needed returns the oldest index at which an active follower stands, or the largest number.
func (t *Transport) Needed() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	oldest := uint64(math.MaxUint64)
	for _, f := range t.followers {
		if time.Since(f.answered) < activeFor {
			oldest = min(oldest, f.held)
		}
	}
	return oldest
}

func (t *Transport) holds(id raft.ServerID, index uint64) {
	t.withFollower(id, func(f *follower) { f.held, f.answered = index, time.Now() })
}

// call makes a call that is safe to repeat. Pooled connections die unnoticed when a peer restarts,
// and losing a vote to one would cost a whole round of the election.
func (t *Transport) call(once func() error) (err error) {
	for range pooledConns + 1 {
		if t.local.Stalled() {
			return errStalled
		}
		began := time.Now()
		err = once()
		if _, unreachable := errors.AsType[dialError](err); err == nil || unreachable || time.Since(began) >= callTimeout {
			break
		}
	}
	return err
}

func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0 && req.LeaderCommitIndex == 0
}

// AppendEntries implements raft.Transport.
func (t *Transport) AppendEntries(id raft.ServerID, address raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	marked := t.withFingerprint(req)
	err := t.call(func() error { return t.network.AppendEntries(id, target(CallService, id, address), marked, resp) })
	switch {
	case isHeartbeat(req):
		t.withFollower(id, func(f *follower) {
			close(f.beat)
			f.alive, f.beat = err == nil, make(chan struct{})
		})
	case err != nil:
		t.awaitReturn(id, req.Term)
	case resp.Success:
		last := req.PrevLogEntry + uint64(len(req.Entries))
		t.holds(id, last)
		// Raft has counted the leader's own copy already, and would commit on this answer.
		if len(req.Entries) > 0 {
			err = t.local.AwaitDurable(t.ctx, last)
		}
	}
	return err
}

// awaitReturn holds a failed call until the follower answers a heartbeat, or heartbeats stop. Raft
// so counts one failure for a whole absence, and opens no snapshot for a node that is not there.
func (t *Transport) awaitReturn(id raft.ServerID, term uint64) {
	var beat chan struct{}
	t.withFollower(id, func(f *follower) { beat = f.beat })
	for alive := false; !alive && t.local.Term() == term; {
		select {
		case <-beat:
			t.withFollower(id, func(f *follower) { alive, beat = f.alive, f.beat })
		case <-time.After(3 * callTimeout):
			return
		case <-t.ctx.Done():
			return
		}
	}
}

// InstallSnapshot implements raft.Transport.
func (t *Transport) InstallSnapshot(id raft.ServerID, address raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	err := t.network.InstallSnapshot(id, target(SnapshotService, id, address), t.withTermStarts(req), resp, data)
	if err != nil {
		t.awaitReturn(id, req.Term)
	} else if resp.Success {
		t.holds(id, req.LastLogIndex)
	}
	return err
}

// RequestVote implements raft.Transport.
func (t *Transport) RequestVote(id raft.ServerID, address raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return t.call(func() error { return t.network.RequestVote(id, target(CallService, id, address), req, resp) })
}

// Abstain keeps the local node from standing for a while, so that the others can first.
func (t *Transport) Abstain() { t.abstained.Store(new(time.Now())) }

// Urge asks a follower to start an election now, in which the others will vote although they have a leader.
func (t *Transport) Urge(id raft.ServerID, address raft.ServerAddress) {
	_ = t.TimeoutNow(id, address, &raft.TimeoutNowRequest{RPCHeader: header()}, new(raft.TimeoutNowResponse)) // an election comes anyway
}

// RequestPreVote implements raft.WithPreVote.
func (t *Transport) RequestPreVote(id raft.ServerID, address raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	if since := t.abstained.Load(); since != nil && time.Since(*since) < abstainFor {
		return errAbstaining
	}
	return t.call(func() error { return t.network.RequestPreVote(id, target(CallService, id, address), req, resp) })
}

// TimeoutNow implements raft.Transport.
func (t *Transport) TimeoutNow(id raft.ServerID, address raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return t.call(func() error { return t.network.TimeoutNow(id, target(CallService, id, address), req, resp) })
}
