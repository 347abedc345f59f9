package raftlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A fixture is a store whose failures are recorded.
type fixture struct {
	*Store
	t        *testing.T
	dir      string
	failures []error
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{t: t, dir: filepath.Join(t.TempDir(), "not", "yet", "there")}
	must(t, f.open())
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func (f *fixture) open() error {
	s, err := Open(f.dir, func(err error) { f.failures = append(f.failures, err) })
	if err == nil {
		f.Store = s
	}
	return err
}

func (f *fixture) reopen() {
	f.t.Helper()
	must(f.t, f.Close())
	must(f.t, f.open())
}

func entryAt(index uint64, size int) *raft.Log {
	return &raft.Log{Index: index, Term: 1, Data: bytes.Repeat(fmt.Appendf(nil, "<%06d>", index), size/8)}
}

func (f *fixture) fill(first, last uint64, size int) {
	f.t.Helper()
	for index := first; index <= last; index++ {
		must(f.t, f.StoreLog(entryAt(index, size)))
	}
}

func (f *fixture) expect(first, last uint64, size int) {
	f.t.Helper()
	if gotFirst, gotLast := f.Bounds(); gotFirst != first || gotLast != last {
		f.t.Fatalf("the log runs from %d to %d, want %d to %d", gotFirst, gotLast, first, last)
	}
	for index := max(first, 1); index <= last; index++ {
		var entry raft.Log
		if err := f.GetLog(index, &entry); err != nil || !bytes.Equal(entry.Data, entryAt(index, size).Data) {
			f.t.Fatalf("entry %d is wrong: %v", index, err)
		}
	}
}

func TestLogSurvivesTruncationTrimmingAndReopening(t *testing.T) {
	f := newFixture(t)
	const size = 200 << 10
	f.fill(1, 40, size)
	must(t, f.DeleteRange(31, 40))
	f.fill(31, 35, size)
	must(t, f.SetSnapshot(Snapshot{Index: 28, Term: 1}))
	must(t, f.SetUint64([]byte(termKey), 7))
	must(t, f.Trim(28))
	for range 2 {
		f.expect(28, 35, size)
		if f.Term() != 7 || f.Bytes(30, math.MaxUint64) != 5*(size+overheadBytes) || f.Newest(size) != 35 || f.Newest(2*size) != 34 {
			t.Errorf("term %d, %d bytes after entry 30, tail at %d", f.Term(), f.Bytes(30, math.MaxUint64), f.Newest(size))
		}
		if err := f.GetLog(27, new(raft.Log)); !errors.Is(err, raft.ErrLogNotFound) {
			t.Errorf("a trimmed entry: %v", err)
		}
		f.reopen()
	}
}

func TestLargeEntryIsWrittenOnce(t *testing.T) {
	f := newFixture(t)
	const entries, size = 20, 256 << 10
	f.fill(1, entries, size)
	stats := f.backend.(*raftboltdb.BoltStore).Stats()
	if written := stats.TxStats.GetPageAlloc(); written == 0 || written > entries*size*5/4 {
		t.Errorf("%d bytes of entries cost %d bytes of pages", entries*size, written)
	}
}

func TestInstalledSnapshotDropsStaleEntriesAndAnswersForItsIndex(t *testing.T) {
	f := newFixture(t)
	f.fill(1, 10, 8)
	// As after a crash between the mark and the deletion.
	must(t, f.update(func(r *record) { r.Snapshot = Snapshot{Index: 6, Term: 3, Installed: true} }))
	f.reopen()
	f.expect(7, 10, 8)
	var entry raft.Log
	if err := f.GetLog(6, &entry); err != nil || entry.Term != 3 {
		t.Errorf("at the snapshot: term %d, %v", entry.Term, err)
	}
	must(t, f.SetSnapshot(Snapshot{Index: 20, Term: 3, Installed: true}))
	f.fill(21, 22, 8)
	f.reopen()
	f.expect(21, 22, 8)
}

func TestVoteHalfStoredIsForNobody(t *testing.T) {
	f := newFixture(t)
	must(t, errors.Join(f.SetUint64([]byte(voteTermKey), 1), f.Set([]byte(voteKey), []byte("a")), f.SetUint64([]byte(voteTermKey), 2)))
	f.reopen()
	if vote, _ := f.Get([]byte(voteKey)); vote != nil {
		t.Errorf("the vote of term 1 counts in term 2: %q", vote)
	}
}

func TestSwollenFileShrinks(t *testing.T) {
	f := newFixture(t)
	f.fill(1, 10, 8<<10)
	must(t, f.SetSnapshot(Snapshot{Index: 5}))
	must(t, os.Truncate(f.path, shrinkAboveBytes+pageBytes))
	must(t, f.Trim(5))
	f.fill(11, 12, 8<<10)
	f.reopen()
	f.expect(5, 12, 8<<10)
	if info, err := os.Stat(f.path); err != nil || info.Size() > shrinkLiveBytes {
		t.Errorf("the file is %v: %v", info, err)
	}
}

func TestDamageIsRefusedOrHarmless(t *testing.T) {
	f := newFixture(t)
	f.fill(1, 12, 1000)
	must(t, f.SetTerm(5))
	must(t, f.Close())
	sound, err := os.ReadFile(f.path)
	must(t, err)
	sound = append(bytes.TrimRight(sound, "\x00"), make([]byte, 2*pageBytes)...)
	random, refused := rand.New(rand.NewPCG(1, 2)), 0
	for round := range 200 {
		broken := bytes.Clone(sound)
		switch page := random.IntN(len(broken)/pageBytes) * pageBytes; round % 10 {
		case 0:
			broken = broken[:page]
		case 1, 2, 3, 4:
			broken[page+random.IntN(pageBytes)] ^= 1 << random.IntN(8)
		default: // where the page's structure is
			broken[page+random.IntN(80)] ^= 1 << random.IntN(8)
		}
		must(t, os.WriteFile(f.path, broken, 0o600))
		err := f.open()
		if errors.Is(err, ErrDamaged) {
			refused++
			continue
		}
		must(t, err)
		if f.expect(1, 12, 1000); f.Term() != 5 {
			t.Fatalf("round %d lost the term", round)
		}
		must(t, f.Close())
	}
	if refused < 40 {
		t.Errorf("only %d damaged files were refused", refused)
	}
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	f := newFixture(t)
	value := []byte{recordVersion + 1, '?'}
	must(t, f.backend.Set([]byte(recordKey), binary.BigEndian.AppendUint32(value, checksum(value))))
	must(t, f.Close())
	before, _ := os.ReadFile(f.path)
	err := f.open()
	if after, _ := os.ReadFile(f.path); !errors.Is(err, ErrNewerFormat) || !bytes.Equal(before, after) {
		t.Errorf("%v; the file is unchanged: %t", err, bytes.Equal(before, after))
	}
}

func TestDamagedReadFailsTheStoreInsteadOfPanickingRaft(t *testing.T) {
	f := newFixture(t)
	f.fill(1, 3, 8)
	must(t, f.drain())
	f.run.recent = nil
	must(t, f.backend.StoreLog(&raft.Log{Index: 2 * keysPerEntry, Data: []byte("rot")}))
	var entry raft.Log
	must(t, f.GetLog(2, &entry))
	if entry.Type != raft.LogNoop || len(f.failures) != 1 || !errors.Is(f.StoreLog(entryAt(4, 8)), ErrDamaged) {
		t.Errorf("got %+v, with the failures %v", entry, f.failures)
	}
}

// faulty fails its next writes.
type faulty struct {
	backend
	faults []error
}

func (b *faulty) Set(key, value []byte) (err error) {
	if len(b.faults) == 0 {
		return b.backend.Set(key, value)
	}
	err, b.faults = b.faults[0], b.faults[1:]
	return err
}

func TestFullDiskIsWaitedOutButAFailedWriteIsFinal(t *testing.T) {
	f := newFixture(t)
	f.backend = &faulty{f.backend, []error{syscall.ENOSPC}}
	if must(t, f.SetUint64([]byte(termKey), 2)); f.Term() != 2 || len(f.failures) > 0 {
		t.Fatalf("after a full disk: term %d, failures %v", f.Term(), f.failures)
	}
	f.backend = &faulty{f.backend, []error{syscall.EIO}}
	must(t, f.SetUint64([]byte(termKey), 3))
	if len(f.failures) != 1 || f.SetUint64([]byte(voteTermKey), 3) == nil || f.StoreLog(entryAt(1, 8)) == nil {
		t.Errorf("the store goes on after the failures %v", f.failures)
	}
}

func TestHalfCreatedFileIsReplacedAndTheDirectoryLocked(t *testing.T) {
	f := newFixture(t)
	must(t, errors.Join(f.Close(), os.Remove(f.path), os.WriteFile(f.copyPath(), []byte("torn"), 0o600), f.open()))
	if _, err := Open(f.dir, nil); !errors.Is(err, ErrLocked) || !errors.Is(Verify(f.dir), ErrLocked) {
		t.Errorf("a second open: %v", err)
	}
}
