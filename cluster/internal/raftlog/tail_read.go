package raftlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/internal/system/durable"
)

// readTail returns the entries that follow the drained ones in the tail file with the given id.
func readTail(path string, id, drained uint64) ([]*raft.Log, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("it is missing, and the node did not stop cleanly")
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	image := make(tailImage, tailBytes)
	if n, err := io.ReadFull(file, image); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("it has only %d of its %d bytes", n, tailBytes)
	} else if err != nil {
		return nil, err
	}
	return image.entriesAfter(id, drained)
}

// syncLoaded makes durable what a start has read from a file. A process that was killed between a
// write and its fsync has left entries that are only in the system's cache, and Raft will vouch for them.
func syncLoaded(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(durable.SyncData(file), file.Close())
}

// A lap is what one half of a tail file holds.
type lap struct {
	number  uint64
	entries []*raft.Log // those of its whole commits, as far as any damage
	damage  error
}

// entriesAfter passes over damage only where no entry that is still needed can have been.
func (t tailImage) entriesAfter(id, drained uint64) (entries []*raft.Log, _ error) {
	earlier, later := lap{number: t.lapOf(id, 0)}, lap{number: t.lapOf(id, halfSectors)}
	earlier.entries, earlier.damage = t.readLap(stamp{id, earlier.number, 0})
	later.entries, later.damage = t.readLap(stamp{id, later.number, halfSectors})
	if earlier.number > later.number {
		earlier, later = later, earlier
	}
	superseded := len(later.entries) > 0 && later.entries[0].Index <= drained+1 && len(earlier.entries) > 0
	switch {
	case later.damage != nil:
		return nil, later.damage
	case earlier.damage != nil && !superseded:
		return nil, earlier.damage
	case len(earlier.entries)+len(later.entries) == 0: // the record names a file only after its first commit
		return nil, errors.New("it is not the file that belongs to " + FileName)
	}
	last := drained
	for _, entry := range append(earlier.entries, later.entries...) {
		if entry.Index <= drained {
			continue
		}
		if last != 0 && entry.Index != last+1 {
			return nil, fmt.Errorf("entry %d comes after entry %d", entry.Index, last)
		}
		entries, last = append(entries, entry), entry.Index
	}
	return entries, nil
}

// lapOf returns the latest lap that has reached the half which begins at a place.
func (t tailImage) lapOf(id uint64, half int) (number uint64) {
	for place := half; place < half+halfSectors; place++ {
		if _, s, sound := t.sector(place); sound && s.file == id {
			number = max(number, s.lap)
		}
	}
	return number
}

// readLap follows the commits from the one with a given stamp, until one is torn or was never begun.
func (t tailImage) readLap(next stamp) (entries []*raft.Log, _ error) {
	end := next.start + halfSectors
	for next.start < end {
		commit, err := t.readCommit(next, end)
		if err != nil {
			return entries, err
		}
		if commit == nil {
			break
		}
		more, err := parseCommit(commit)
		if err != nil {
			return entries, err
		}
		entries = append(entries, more...)
		next.start += commitSectors(len(commit))
	}
	// A commit begins only when the one before it is durable, so a torn one is the last.
	for place := next.start; place < end && next.lap > 0; place++ {
		if _, s, sound := t.sector(place); sound && s.file == next.file && s.lap == next.lap && s.start != next.start {
			return entries, fmt.Errorf("the commit at byte %d is lost, though a later one is there", next.start*sectorBytes)
		}
	}
	return entries, nil
}

// readCommit returns nil if one of the commit's sectors is as it was before: its fsync then never ended.
func (t tailImage) readCommit(want stamp, end int) (commit []byte, _ error) {
	size := commitHeadBytes
	for place := want.start; place < want.start+commitSectors(size); place++ {
		payload, s, sound := t.sector(place)
		if !sound {
			return nil, fmt.Errorf("the sector at byte %d fails its checksum", place*sectorBytes)
		}
		if s != want || want.lap == 0 {
			return nil, nil
		}
		if place == want.start {
			claimed := binary.BigEndian.Uint32(payload)
			if claimed < commitHeadBytes || claimed > uint32((end-place)*sectorPayload) {
				return nil, errMalformedCommit
			}
			size = int(claimed)
		}
		commit = append(commit, payload...)
	}
	return commit[:size], nil
}
