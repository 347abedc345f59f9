package raftlog

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/internal/system/durable"
)

// TailName is the tail file's name in the log's directory.
const TailName = "raft.tail"

// maxCommitBytes is the largest append that goes to the tail file. For a larger one, writing it twice
// costs more than the second fsync does.
const maxCommitBytes = 128 << 10

// A tail writes the tail file. The file has all its blocks from the start, so an fsync has only the
// commit's own bytes to write. A tail belongs to the holder of Store.appending.
type tail struct {
	file    *os.File
	next    stamp // of the next commit
	commit  []byte
	sectors []byte

	// The index of the last entry in this lap, and in the one before, or 0.
	lapEnd, earlierLapEnd uint64
}

func tailPath(logPath string) string { return filepath.Join(filepath.Dir(logPath), TailName) }

func removeTail(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// createTail replaces the file at path, which no record may name. Its bytes become durable with its first commit.
func createTail(path string) (_ *tail, err error) {
	if err := removeTail(path); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	t := &tail{file: file, next: stamp{file: rand.Uint64() | 1, lap: 1}, sectors: make([]byte, commitSectors(maxCommitBytes)*sectorBytes)}
	// A block at a time, or Linux would cache the file in larger pieces, and go over one at each commit.
	block := t.sectors[:pageBytes]
	for place := 0; place < 2*halfSectors && err == nil; place += blockSectors {
		fillSectors(block, nil, stamp{file: t.next.file, start: place})
		_, err = file.Write(block)
	}
	if err == nil {
		err = durable.SyncDir(filepath.Dir(path))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), removeTail(path))
	}
	return t, nil
}

// fits reports whether the lap has room for the entries.
func (t *tail) fits(entries []*raft.Log) bool {
	return t.next.start+commitSectors(commitBytes(entries)) <= halfStart(t.next.lap)+halfSectors
}

// turn begins the next lap. The entries through earlierLapEnd must have been drained, as it overwrites them.
func (t *tail) turn() {
	t.next.lap++
	t.next.start = halfStart(t.next.lap)
	t.earlierLapEnd = t.lapEnd
}

// write makes entries that fit durable. After a failure it writes all the same bytes again.
func (t *tail) write(entries []*raft.Log) error {
	t.commit = appendCommit(t.commit[:0], entries)
	count := commitSectors(len(t.commit))
	sectors := t.sectors[:count*sectorBytes]
	fillSectors(sectors, t.commit, t.next)
	if _, err := t.file.WriteAt(sectors, int64(t.next.start)*sectorBytes); err != nil {
		return err
	}
	if err := durable.SyncData(t.file); err != nil {
		return err
	}
	t.next.start += count
	t.lapEnd = entries[len(entries)-1].Index
	return nil
}
