package raftlog

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

// crash goes on with a copy of the directory as it is now, after spoil has been at its tail file.
func (f *fixture) crash(spoil func(path string)) error {
	f.t.Helper()
	f.draining.Wait()
	copied := filepath.Join(f.t.TempDir(), "copy")
	must(f.t, os.Mkdir(copied, 0o700))
	for _, name := range []string{FileName, TailName} {
		if data, err := os.ReadFile(filepath.Join(f.dir, name)); !errors.Is(err, fs.ErrNotExist) {
			must(f.t, errors.Join(err, os.WriteFile(filepath.Join(copied, name), data, 0o600)))
		}
	}
	must(f.t, f.Close())
	f.dir = copied
	if spoil != nil {
		spoil(filepath.Join(copied, TailName))
	}
	return f.open()
}

func (f *fixture) image() tailImage {
	f.t.Helper()
	image, err := os.ReadFile(filepath.Join(f.dir, TailName))
	must(f.t, err)
	return image
}

func TestSmallAppendsWaitInTheTailFileAndOutlastACrash(t *testing.T) {
	f := newFixture(t)
	const size = 100_000 // nine to a lap, so none of the appends that are looked at begins one
	last := uint64(0)
	for _, count := range []uint64{3, 12, 35} {
		f.fill(last+1, last+count, size)
		last += count
		f.draining.Wait()
		must(t, f.StoreLog(entryAt(last+1, size)))
		if last++; f.isDrained(last) {
			t.Fatalf("entry %d went straight into %s", last, FileName)
		}
		must(t, f.crash(nil))
		f.expect(1, last, size)
	}
	must(t, f.StoreLog(entryAt(last+1, maxCommitBytes)))
	if !f.isDrained(last + 1) {
		t.Error("a large entry did not go straight in")
	}
}

func TestAppendsPassASlowDrainButNeverOverwriteWhatItHasYetToTake(t *testing.T) {
	f := newFixture(t)
	const size, bothHalves = 100_000, 18
	f.fill(1, 1, size)
	f.writing.Lock() // as a slow disk would
	f.fill(2, bothHalves, size)
	before := f.image()
	must(t, f.StoreEarly([]*raft.Log{entryAt(bothHalves+1, size)}))
	patience, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if f.AwaitDurable(patience, bothHalves+1) == nil || !bytes.Equal(f.image(), before) {
		t.Error("the first half was overwritten")
	}
	f.writing.Unlock()
	must(t, f.AwaitDurable(t.Context(), bothHalves+1))
	must(t, f.crash(nil))
	f.expect(1, bothHalves+1, size)
}

func TestTheTailFileBringsNoDeletedEntryBack(t *testing.T) {
	f := newFixture(t)
	f.fill(1, 10, 8)
	must(t, errors.Join(f.DeleteRange(6, 10), f.crash(nil)))
	f.expect(1, 5, 8)

	f.fill(6, 10, 8)
	must(t, errors.Join(f.SetSnapshot(Snapshot{Index: 9, Term: 1}), f.Trim(9), f.crash(nil)))
	f.expect(9, 10, 8)

	f.fill(11, 13, 8)
	must(t, errors.Join(f.SetSnapshot(Snapshot{Index: 20, Term: 1, Installed: true}), f.crash(nil)))
	f.expect(0, 0, 8)
}

func TestACleanStopLeavesNoTailFileAndARecordThatTheFirstReleaseReads(t *testing.T) {
	f := newFixture(t)
	version := func() byte {
		value, err := f.backend.Get([]byte(recordKey))
		must(t, err)
		return value[0]
	}
	if f.fill(1, 3, 8); version() != recordVersion {
		t.Error("the first release would pass over the tail file")
	}
	f.reopen()
	f.expect(1, 3, 8)
	if _, err := os.Stat(tailPath(f.path)); err == nil || version() != plainRecordVersion {
		t.Errorf("the record has version %d, and the tail file gives %v", version(), err)
	}
}

func TestATailFileThatIsMissingShortOrAnothersIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(path string, earlier []byte) error{
		"missing":   func(path string, _ []byte) error { return os.Remove(path) },
		"short":     func(path string, _ []byte) error { return os.Truncate(path, tailBytes-1) },
		"zeroed":    func(path string, _ []byte) error { return os.WriteFile(path, make([]byte, tailBytes), 0o600) },
		"another's": func(path string, earlier []byte) error { return os.WriteFile(path, earlier, 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.fill(1, 3, 8)
			earlier := f.image()
			f.reopen()
			f.fill(4, 6, 8)
			opening := f.crash(func(path string) { must(t, spoil(path, earlier)) })
			for _, err := range []error{opening, Verify(f.dir)} {
				if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), TailName) {
					t.Errorf("got %v", err)
				}
			}
		})
	}
}

// A history is a tail file's image before and after its last commit, as a store would have written them.
type history struct {
	before, after tailImage
	lastCommit    stamp
	lastSectors   int
	// The entries through drained are in the backend, and last is that of the last commit.
	drained, last uint64
}

func newHistory(commits uint64, size int) (h history) {
	t := tail{next: stamp{file: 7, lap: 1}}
	h.after = make(tailImage, tailBytes)
	fillSectors(h.after, nil, stamp{file: 7})
	for h.last < commits {
		h.last++
		entries := []*raft.Log{entryAt(h.last, size)}
		if !t.fits(entries) {
			h.drained = t.earlierLapEnd
			t.turn()
		}
		if h.last == commits {
			h.before = bytes.Clone(h.after)
		}
		h.lastCommit, h.lastSectors = t.next, commitSectors(commitBytes(entries))
		fillSectors(h.after[t.next.start*sectorBytes:][:h.lastSectors*sectorBytes], appendCommit(nil, entries), t.next)
		t.next.start, t.lapEnd = t.next.start+h.lastSectors, h.last
	}
	return h
}

// expect requires that an image has just the entries after the drained ones, through last.
func (h history) expect(t *testing.T, entries []*raft.Log, last uint64, size int) {
	t.Helper()
	if uint64(len(entries)) != last-h.drained {
		t.Fatalf("%d entries follow entry %d, want them through %d", len(entries), h.drained, last)
	}
	for i, entry := range entries {
		if want := entryAt(h.drained+1+uint64(i), size); entry.Index != want.Index || !bytes.Equal(entry.Data, want.Data) {
			t.Fatalf("entry %d is wrong", want.Index)
		}
	}
}

// With 32 commits to a lap, these end in the first lap, and at the beginning and in the middle of later ones.
var historyLengths = []uint64{5, 33, 40, 65, 75}

const historyEntryBytes = 30_000

func TestACommitThatIsTornInAnyWayIsDroppedAndNothingElse(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for _, commits := range historyLengths {
		h := newHistory(commits, historyEntryBytes)
		for round := range 12 {
			torn, lost := tailImage(bytes.Clone(h.after)), []int{0, h.lastSectors - 1, random.IntN(h.lastSectors)}[round%3]
			for i := range h.lastSectors {
				if at := (h.lastCommit.start + i) * sectorBytes; i == lost || round >= 3 && random.IntN(2) == 0 {
					copy(torn[at:at+sectorBytes], h.before[at:])
				}
			}
			entries, err := torn.entriesAfter(7, h.drained)
			must(t, err)
			h.expect(t, entries, h.last-1, historyEntryBytes)
		}
	}
}

func TestDamageToTheTailFileIsRefusedOrHarmlessEvenInTheLastCommit(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	for _, commits := range historyLengths {
		h := newHistory(commits, historyEntryBytes)
		for round := range 24 {
			broken, at := tailImage(bytes.Clone(h.after)), random.IntN(tailBytes)
			inLast := round%4 < 2
			if inLast {
				at = h.lastCommit.start*sectorBytes + random.IntN(h.lastSectors*sectorBytes)
			}
			if round%2 == 0 {
				broken[at] ^= 1 << random.IntN(8)
			} else {
				clear(broken[at&^(pageBytes-1):][:pageBytes])
			}
			entries, err := broken.entriesAfter(7, h.drained)
			if err == nil && inLast {
				t.Fatalf("damage at byte %d of the last commit passed", at)
			} else if err == nil {
				h.expect(t, entries, h.last, historyEntryBytes)
			}
		}
	}
}

func TestACommitThatTheDiskForgotIsNotTakenForATornEnd(t *testing.T) {
	t.Parallel()
	for _, commits := range historyLengths {
		earlier, h := newHistory(commits-1, historyEntryBytes), newHistory(commits, historyEntryBytes)
		at := earlier.lastCommit.start * sectorBytes
		copy(h.after[at:at+earlier.lastSectors*sectorBytes], earlier.before[at:])
		if entries, err := h.after.entriesAfter(7, h.drained); err == nil {
			t.Errorf("%d of %d commits passed", len(entries), commits)
		}
	}
}

func TestAnEarlyAppendIsReadableAtOnceAndDurableBeforeATermIsStored(t *testing.T) {
	f := newFixture(t)
	f.fill(1, 2, maxCommitBytes)
	f.writing.Lock() // as a slow disk would
	must(t, f.StoreEarly([]*raft.Log{entryAt(3, maxCommitBytes)}))
	f.expect(1, 3, maxCommitBytes)
	ended, end := context.WithCancel(t.Context())
	end()
	must(t, f.AwaitDurable(ended, 2))
	if f.AwaitDurable(ended, 3) == nil {
		t.Error("the entry counts as durable")
	}
	f.writing.Unlock()
	if must(t, f.SetUint64([]byte(termKey), 2)); !f.isDrained(3) {
		t.Error("the term overtook the entry")
	}
	must(t, f.AwaitDurable(t.Context(), 3))
}

func TestAnEarlyAppendThatFailsIsNeverDurable(t *testing.T) {
	f := newFixture(t)
	f.fill(1, 2, 8)
	must(t, f.tail.file.Close())
	must(t, f.StoreEarly([]*raft.Log{entryAt(3, 8)}))
	err := f.AwaitDurable(t.Context(), 3)
	if err == nil || !strings.Contains(err.Error(), TailName) || len(f.failures) != 1 || f.StoreEarly([]*raft.Log{entryAt(4, 8)}) == nil {
		t.Errorf("the wait ended with %v, after the failures %v", err, f.failures)
	}
}

// FuzzTail gives each input right checksums, which no fuzzer would find.
func FuzzTail(f *testing.F) {
	f.Add(appendCommit(nil, []*raft.Log{entryAt(1, 8), entryAt(2, 800)}))
	image := make(tailImage, tailBytes)
	f.Fuzz(func(t *testing.T, commit []byte) {
		fillSectors(image, nil, stamp{file: 7})
		fillSectors(image[:min(commitSectors(len(commit)), halfSectors)*sectorBytes], commit, stamp{file: 7, lap: 1})
		if entries, err := image.entriesAfter(7, 0); err == nil && commitBytes(entries) > len(commit)+pageBytes {
			t.Errorf("%d entries were read from %d bytes", len(entries), len(commit))
		}
	})
}
