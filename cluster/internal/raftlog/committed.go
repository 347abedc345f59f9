package raftlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cloakroom-mq/cloakroom/internal/system/remedy"
)

// Raft does not store which entries are committed, and the state reaches its file about a second after
// them. So after a crash a node would let a leader that has forgotten those entries overwrite them. A note
// of the last one closes that gap. It is not synced: an older note, or none, is still true.
//
// An entry is applied only once it is durable, so the note also exposes a log that has lost its end: an
// earlier copy of the tail file, or one whose last commits the disk forgot, is sound in itself.
const (
	noteName  = "committed"
	noteBytes = 20 // the index, the term and a checksum
)

func notePath(logPath string) string { return filepath.Join(filepath.Dir(logPath), noteName) }

// NoteCommitted leaves a note, for the next start, that an entry is committed.
func (s *Store) NoteCommitted(index, term uint64) error {
	if s.path == "" {
		return nil
	}
	file, err := os.OpenFile(notePath(s.path), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	note := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, index), term)
	_, err = file.Write(binary.BigEndian.AppendUint32(note, checksum(note)))
	return errors.Join(err, file.Close())
}

// readNote returns zeros if there is no sound note beside the log.
func readNote(logPath string) (index, term uint64) {
	if logPath == "" {
		return 0, 0
	}
	note, err := os.ReadFile(notePath(logPath))
	if err != nil || len(note) != noteBytes || checksum(note[:16]) != binary.BigEndian.Uint32(note[16:]) {
		return 0, 0
	}
	return binary.BigEndian.Uint64(note), binary.BigEndian.Uint64(note[8:])
}

// NotedCommitted returns the entry of the last note, or zeros if that is unsound or names none that the log holds.
func (s *Store) NotedCommitted() (index, term uint64) {
	index, term = readNote(s.path)
	if entry, held := s.Entry(index); !held || entry.Term != term {
		return 0, 0
	}
	return index, term
}

// CheckNote fails if the log ends before the entry of the last note.
func (s *Store) CheckNote() error {
	noted, _ := readNote(s.path)
	return s.CheckReaches(noted)
}

// CheckReaches fails if the log ends before an entry that it is known to have had.
func (s *Store) CheckReaches(index uint64) error {
	_, last := s.Bounds()
	return checkEnd(s.path, max(last, s.Snapshot().Index), index)
}

func checkEnd(logPath string, last, had uint64) error {
	if had <= last {
		return nil
	}
	return fmt.Errorf("the log in %s %w: it ends at entry %d, but had reached entry %d, so %s or %s is older than the other files. "+
		"Put the latest ones back if you have them. If not, %s. %s",
		filepath.Dir(logPath), ErrDamaged, last, had, FileName, TailName, remedy.Damage, remedy.AcceptLoss)
}

// DropNote is for a log that is to go on from where it ends, whatever it once had.
func (s *Store) DropNote() error {
	if s.path == "" {
		return nil
	}
	if err := os.Remove(notePath(s.path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
