package transport

import (
	"io"
	"time"

	"github.com/hashicorp/raft"
)

const (
	heartbeatPatience = 100 * time.Millisecond
	backlogPoll       = 2 * time.Millisecond
)

func header() raft.RPCHeader { return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax} }

// receive passes all calls but heartbeats on to Raft.
func (t *Transport) receive() {
	for {
		select {
		case call := <-t.network.Consumer():
			if t.prepare(call) {
				t.deliver(call)
			}
		case <-t.ctx.Done():
			return
		}
	}
}

func (t *Transport) deliver(call raft.RPC) {
	select {
	case t.calls <- call:
	case <-t.ctx.Done():
	}
}

// prepare reports whether Raft should see the call.
func (t *Transport) prepare(call raft.RPC) bool {
	index, term, commit := t.local.Settled()
	switch req := call.Command.(type) {
	case *raft.AppendEntriesRequest:
		if err := t.checkEntries(req); err != nil {
			return t.refuse(call, err)
		}
		// Raft commits up to its own last entry, even if that is a stale one beyond this call.
		req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(len(req.Entries)))
		skipSettled(req, index, term)
		// Raft would queue 128 batches of entries for the state machine, whatever their size.
		for t.local.Backlogged() && req.Term >= t.local.Term() && t.ctx.Err() == nil {
			time.Sleep(backlogPoll)
		}
	case *raft.InstallSnapshotRequest:
		if err := t.checkSnapshot(req); err != nil {
			return t.refuse(call, err)
		}
		// Raft would go back to a late or repeated snapshot, though it has trimmed what follows.
		if req.LastLogIndex <= max(index, commit) {
			t.tasks.Go(func() {
				_, err := io.Copy(io.Discard, call.Reader)
				call.Respond(&raft.InstallSnapshotResponse{RPCHeader: header(), Term: t.local.Term(), Success: err == nil}, err)
			})
			return false
		}
		t.local.ExpectSnapshot(req.LastLogIndex, termStartsOf(req))
	}
	return true
}

// refuse keeps a call from Raft, so that the log and the state stay as they are.
func (t *Transport) refuse(call raft.RPC, cause error) bool {
	t.local.Diverge(cause)
	call.Respond(nil, cause)
	return false
}

// skipSettled drops the entries that a snapshot covers. They are committed, so they match; Raft,
// not finding them, would refuse the call.
func skipSettled(req *raft.AppendEntriesRequest, index, term uint64) {
	if req.PrevLogEntry < index {
		req.Entries = req.Entries[min(index-req.PrevLogEntry, uint64(len(req.Entries))):]
		req.PrevLogEntry, req.PrevLogTerm = index, term
	}
}

// receiveHeartbeat gives a heartbeat to Raft's main loop. If that is busy with the disk, it answers
// for it and changes nothing, so that a slow fsync costs the leader no lease. No write rests on the answer.
func (t *Transport) receiveHeartbeat(call raft.RPC) {
	req, ok := call.Command.(*raft.AppendEntriesRequest)
	for ok {
		select {
		case t.calls <- call:
			return
		case <-t.ctx.Done():
			return
		case <-time.After(heartbeatPatience):
			if req.Term == t.local.Term() && !t.local.Stalled() {
				call.Respond(&raft.AppendEntriesResponse{RPCHeader: header(), Term: req.Term, Success: true}, nil)
				return
			}
		}
	}
	t.deliver(call)
}

// EndTerm makes the local node step down if it is still in the given term, for which Raft has no
// call. It asks for a vote in the next term with an empty log, which Raft refuses after moving there.
// The node then lets the others stand first.
func (t *Transport) EndTerm(term uint64) {
	if t.local.Term() == term {
		t.Abstain()
		t.deliver(raft.RPC{
			Command:  &raft.RequestVoteRequest{RPCHeader: header(), Term: term + 1, LeadershipTransfer: true},
			RespChan: make(chan raft.RPCResponse, 1),
		})
	}
}
