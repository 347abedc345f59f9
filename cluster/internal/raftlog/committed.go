package raftlog

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
)

// Raft does not store which entries are committed, and the state reaches its file about a second after
// them. So after a crash a node would let a leader that has forgotten those entries overwrite them. A note
// of the last one closes that gap. It is not synced: an older note, or none, is still true.
const (
	noteName  = "committed"
	noteBytes = 20 // the index, the term and a checksum
)

func (s *Store) notePath() string { return filepath.Join(filepath.Dir(s.path), noteName) }

// NoteCommitted leaves a note, for the next start, that an entry is committed.
func (s *Store) NoteCommitted(index, term uint64) error {
	if s.path == "" {
		return nil
	}
	file, err := os.OpenFile(s.notePath(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	note := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, index), term)
	_, err = file.Write(binary.BigEndian.AppendUint32(note, checksum(note)))
	return errors.Join(err, file.Close())
}

// NotedCommitted returns the entry of the last note, or zeros if that is unsound or names none that the log holds.
func (s *Store) NotedCommitted() (index, term uint64) {
	if s.path == "" {
		return 0, 0
	}
	note, err := os.ReadFile(s.notePath())
	if err != nil || len(note) != noteBytes || checksum(note[:16]) != binary.BigEndian.Uint32(note[16:]) {
		return 0, 0
	}
	index, term = binary.BigEndian.Uint64(note), binary.BigEndian.Uint64(note[8:])
	if entry, held := s.Entry(index); !held || entry.Term != term {
		return 0, 0
	}
	return index, term
}
