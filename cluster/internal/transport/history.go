package transport

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/raftlog"
)

// Raft trusts that no node forgets. When a majority does, as when an old copy of a directory is put back,
// it elects a leader that lacks committed entries. Raft would then overwrite them in a follower whose state
// machine has applied them, and carry on. It may even give a term to a second leader, and take that
// leader's entries for the first one's. So each call is checked here against what this node knows for sure.

// A Point is the index and the term of one entry.
type Point struct{ Index, Term uint64 }

// contradicts reports whether no one log can have both entries. Along a log, terms never fall.
func (p Point) contradicts(o Point) bool {
	return p.Index <= o.Index && p.Term > o.Term || p.Index >= o.Index && p.Term < o.Term
}

// withFingerprint returns the call with the fingerprint of the entry that it follows. That travels in the
// field Leader, which Raft reads only if the header has no address, and the header always has one.
func (t *Transport) withFingerprint(req *raft.AppendEntriesRequest) *raft.AppendEntriesRequest {
	marked := *req
	marked.Leader = nil //nolint:staticcheck // see above
	if previous, held := t.local.Entry(req.PrevLogEntry); held && previous.Term == req.PrevLogTerm {
		marked.Leader = binary.BigEndian.AppendUint64(nil, raftlog.Fingerprint(&previous)) //nolint:staticcheck // see above
	}
	return &marked
}

// checkEntries returns how the call shows that the leader's log does not continue this node's history.
func (t *Transport) checkEntries(req *raft.AppendEntriesRequest) error {
	committed := t.local.Committed()
	if req.Term < t.local.Term() { // a deposed leader may well lack entries, and Raft refuses it
		return nil
	}
	previous := Point{req.PrevLogEntry, req.PrevLogTerm}
	err := checkPoint(previous, committed)
	if mark := req.Leader; err == nil && len(mark) == 8 { //nolint:staticcheck // see withFingerprint
		err = t.checkContent(previous, binary.BigEndian.Uint64(mark))
	}
	for i := 0; err == nil && i < len(req.Entries); i++ {
		entry := Point{req.Entries[i].Index, req.Entries[i].Term}
		if err = checkPoint(entry, committed); err == nil {
			err = t.checkContent(entry, raftlog.Fingerprint(req.Entries[i]))
		}
	}
	return err
}

// withTermStarts returns the call with the terms that lead up to its snapshot, since the snapshot's last
// entry alone would seem to continue any older history. They travel as a fingerprint does.
func (t *Transport) withTermStarts(req *raft.InstallSnapshotRequest) *raft.InstallSnapshotRequest {
	marked := *req
	starts := slices.DeleteFunc(t.local.TermStarts(), func(s raftlog.TermStart) bool { return s.Index > req.LastLogIndex })
	marked.Leader, _ = json.Marshal(starts) // numbers cannot fail
	return &marked
}

func termStartsOf(req *raft.InstallSnapshotRequest) []raftlog.TermStart {
	var starts []raftlog.TermStart
	if json.Unmarshal(req.Leader, &starts) != nil {
		return nil
	}
	return starts
}

// checkSnapshot is checkEntries for a snapshot.
func (t *Transport) checkSnapshot(req *raft.InstallSnapshotRequest) error {
	committed, own := t.local.Committed(), t.local.TermStarts()
	if req.Term < t.local.Term() {
		return nil
	}
	err := checkPoint(Point{req.LastLogIndex, req.LastLogTerm}, committed)
	starts := termStartsOf(req)
	for i := 0; err == nil && i < len(starts); i++ {
		err = cmp.Or(checkPoint(Point{starts[i].Index, starts[i].Term}, committed), checkTermStart(starts[i], own))
		if err == nil && i > 0 { // the last entry of the term before
			err = checkPoint(Point{starts[i].Index - 1, starts[i-1].Term}, committed)
		}
	}
	return err
}

// checkTermStart finds a term that has had two leaders.
func checkTermStart(leaders raftlog.TermStart, starts []raftlog.TermStart) error {
	for _, own := range starts {
		otherCommand := own.Fingerprint != 0 && leaders.Fingerprint != 0 && own.Fingerprint != leaders.Fingerprint
		if own.Term == leaders.Term && (own.Index != leaders.Index || otherCommand) {
			return fmt.Errorf("its entries from %d on are not the leader's, though both have a term %d", own.Index, own.Term)
		}
	}
	return nil
}

func checkPoint(leaders Point, committed []Point) error {
	for _, own := range committed {
		if own.Index > 0 && leaders.Index > 0 && own.contradicts(leaders) {
			return fmt.Errorf("it has applied entry %d of term %d, which the leader's log cannot hold beside its entry %d of term %d",
				own.Index, own.Term, leaders.Index, leaders.Term)
		}
	}
	return nil
}

func (t *Transport) checkContent(leaders Point, theirs uint64) error {
	if own, held := t.local.Entry(leaders.Index); held && own.Term == leaders.Term && raftlog.Fingerprint(&own) != theirs {
		return fmt.Errorf("its entry %d is not the leader's, though both are of term %d", leaders.Index, leaders.Term)
	}
	return nil
}
