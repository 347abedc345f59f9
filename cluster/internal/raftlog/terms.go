package raftlog

import (
	"hash/crc32"
	"slices"
	"sort"

	"github.com/hashicorp/raft"
)

const (
	// maxTermStarts bounds what a mark remembers, since the node's record is rewritten at each vote.
	maxTermStarts = 256
	// fingerprintBytes is enough of an entry to tell two leaders' entries apart: commands begin with the time.
	fingerprintBytes = 256
)

// Fingerprint tells an entry from another leader's with the same index and term. That of a command is not 0.
func Fingerprint(entry *raft.Log) uint64 {
	return uint64(len(entry.Data))<<32 | uint64(crc32.ChecksumIEEE(entry.Data[:min(len(entry.Data), fingerprintBytes)]))
}

// A TermStart is where a term begins in the committed log. A list of them leaves out no term between its
// first and its last, and so gives the term of each of those entries long after the log has been trimmed.
type TermStart struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
	// Fingerprint is that of the term's first command, or 0 if it has had none.
	Fingerprint uint64 `json:"fingerprint"`
}

// TermStarts returns the latest terms, up to an entry that the log holds as it was committed. It returns
// none if an entry cannot be read, since a list with a gap would mislead.
func (s *Store) TermStarts(through uint64) []TermStart {
	mark := s.Snapshot()
	starts, term := slices.Clone(mark.Terms), mark.Term
	whole := true
	read := func(index uint64) raft.Log {
		entry, held := s.Entry(index)
		whole = whole && held
		return entry
	}
	for index := mark.Index + 1; index <= through && whole; {
		entry := read(index)
		if entry.Term != term {
			term = entry.Term
			starts = append(starts, TermStart{Term: term, Index: index})
		}
		index++
		if last := len(starts) - 1; last >= 0 && starts[last].Fingerprint == 0 {
			if entry.Type != raft.LogCommand {
				continue
			}
			starts[last].Fingerprint = Fingerprint(&entry)
		}
		// Nothing more is needed of this term.
		index += uint64(sort.Search(int(through+1-index), func(i int) bool { return read(index+uint64(i)).Term != term }))
	}
	if !whole {
		return nil
	}
	return starts[max(len(starts)-maxTermStarts, 0):]
}
