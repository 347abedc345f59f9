package transport

import (
	"testing"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/raftlog"
)

// A past is a node in term 5 that has applied entry 20 of term 4, and holds a few entries.
type past struct {
	Local
	entries map[uint64]raft.Log
	starts  []raftlog.TermStart
}

func (past) Term() uint64       { return 5 }
func (past) Committed() []Point { return []Point{{20, 4}, {}} }

func (p past) TermStarts() []raftlog.TermStart { return p.starts }

func (p past) Entry(index uint64) (raft.Log, bool) {
	entry, held := p.entries[index]
	return entry, held
}

func TestOnlyAHistoryThatCannotBeThisNodesIsRefused(t *testing.T) {
	entry := func(index, term uint64, data string) raft.Log {
		return raft.Log{Index: index, Term: term, Data: []byte(data)}
	}
	// Entry 15 never committed, and lies under a snapshot's state. Entry 21 has not committed yet.
	follower := &Transport{local: past{entries: map[uint64]raft.Log{15: entry(15, 2, "stale"), 20: entry(20, 4, "a"), 21: entry(21, 4, "b")}}}
	for name, c := range map[string]struct {
		term           uint64
		previous, next raft.Log
		refused        bool
	}{
		"a repeat":                        {5, entry(20, 4, "a"), entry(21, 4, "b"), false},
		"an uncommitted entry replaced":   {5, entry(20, 4, "a"), entry(21, 5, "c"), false},
		"a stale entry replaced":          {5, entry(14, 2, ""), entry(15, 3, "c"), false},
		"a deposed leader":                {3, entry(19, 3, ""), entry(20, 3, "c"), false},
		"an applied entry replaced":       {5, entry(19, 4, ""), entry(20, 5, "c"), true},
		"a leader with a shorter log":     {5, entry(11, 4, ""), entry(12, 5, "c"), true},
		"a leader that missed a term":     {5, entry(22, 3, ""), entry(23, 5, "c"), true},
		"a term used twice":               {5, entry(20, 4, "a"), entry(21, 4, "c"), true},
		"a term used twice, further back": {5, entry(21, 4, "c"), entry(22, 4, "d"), true},
	} {
		leader := &Transport{local: past{entries: map[uint64]raft.Log{c.previous.Index: c.previous}}}
		req := &raft.AppendEntriesRequest{Term: c.term, PrevLogEntry: c.previous.Index, PrevLogTerm: c.previous.Term, Entries: []*raft.Log{&c.next}}
		if err := follower.checkEntries(leader.withFingerprint(req)); (err != nil) != c.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if follower.checkSnapshot(&raft.InstallSnapshotRequest{Term: 5, LastLogIndex: 18, LastLogTerm: 5}) == nil {
		t.Error("a snapshot of another history was let through")
	}
}

func TestASnapshotIsRefusedIfItsTermsLeaveOutAnAppliedEntry(t *testing.T) {
	start := func(term, index, fingerprint uint64) raftlog.TermStart {
		return raftlog.TermStart{Term: term, Index: index, Fingerprint: fingerprint}
	}
	type starts = []raftlog.TermStart
	follower := &Transport{local: past{starts: starts{start(2, 2, 7), start(4, 10, 8)}}}
	for name, c := range map[string]struct {
		leaders starts
		refused bool
	}{
		"the same history":           {starts{start(2, 2, 7), start(4, 10, 8), start(6, 21, 9)}, false},
		"only later terms are known": {starts{start(6, 50, 9)}, false},
		"no term is known":           {nil, false},
		"the term was cut short":     {starts{start(4, 10, 8), start(6, 20, 9)}, true},
		"the term was missed":        {starts{start(2, 2, 7), start(6, 30, 9)}, true},
		"the term had two leaders":   {starts{start(4, 10, 1), start(6, 30, 9)}, true},
		"the term began elsewhere":   {starts{start(4, 9, 0), start(6, 30, 9)}, true},
	} {
		leader := &Transport{local: past{starts: c.leaders}}
		req := leader.withTermStarts(&raft.InstallSnapshotRequest{Term: 6, LastLogIndex: 100, LastLogTerm: 6})
		if err := follower.checkSnapshot(req); (err != nil) != c.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
