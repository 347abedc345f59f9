package raftlog

import (
	"slices"
	"testing"

	"github.com/hashicorp/raft"
)

func TestTermStartsAreTheSameWhereverTheLogWasTrimmed(t *testing.T) {
	var entries []*raft.Log
	add := func(term uint64, commands ...string) {
		entries = append(entries, &raft.Log{Index: uint64(len(entries) + 1), Term: term, Type: raft.LogNoop})
		for _, command := range commands {
			entries = append(entries, &raft.Log{Index: uint64(len(entries) + 1), Term: term, Data: []byte(command)})
		}
	}
	add(2, "a", "b", "c")
	add(3)
	add(7, "d", "e")
	want := []TermStart{{2, 1, Fingerprint(entries[1])}, {3, 5, 0}, {7, 6, Fingerprint(entries[6])}}
	for _, at := range entries {
		s, err := Open("", func(err error) { t.Error(err) })
		must(t, err)
		must(t, s.StoreLogs(entries))
		must(t, s.SetSnapshot(Snapshot{Index: at.Index, Term: at.Term, Terms: s.TermStarts(at.Index)}))
		must(t, s.DeleteRange(0, at.Index))
		if got := s.TermStarts(uint64(len(entries))); !slices.Equal(got, want) {
			t.Errorf("trimmed through %d: got %v, want %v", at.Index, got, want)
		}
	}
}
