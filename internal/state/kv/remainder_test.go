package kv

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
)

const (
	runs      = 40
	runLength = 100
)

// growRuns adds a record to each of many runs of keys, deletes one, and returns all that db then holds.
func growRuns(db *DB, all contents, round int) contents {
	for run := range runs {
		key, value := fmt.Sprintf("%03d.%05d", run, round), fmt.Sprintf("%0200d", round)
		db.Add([]byte(key), []byte(value))
		all[key] = value
		if round >= runLength {
			old := fmt.Sprintf("%03d.%05d", run, round-runLength)
			db.Delete([]byte(old))
			delete(all, old)
		}
	}
	return all
}

// interrupted returns a DB whose checkpoint has made so many of its transactions, and what it must hold.
func interrupted(t *testing.T, transactions int) (db *DB, want contents) {
	db, want = open(t, filepath.Join(t.TempDir(), "state.db")), contents{}
	for round := range runLength {
		growRuns(db, want, round)
	}
	checkpoint(t, db)
	growRuns(db, want, runLength)
	must(t, db.Freeze())
	from := ""
	for range transactions {
		var err error
		from, err = db.writeSlice(from)
		must(t, err)
	}
	if from == "" || !db.Unfinished() {
		t.Fatal("the checkpoint has ended already")
	}
	return db, want
}

func requireFileHolds(t *testing.T, db *DB, want contents) {
	t.Helper()
	s, err := db.Snapshot()
	must(t, err)
	defer s.Close()
	got, err := read(s)
	must(t, err)
	if !maps.Equal(got, want) {
		t.Fatalf("the file has %d records, which are not the %d wanted", len(got), len(want))
	}
}

func TestACheckpointIsWholeFromItsFirstTransactionOn(t *testing.T) {
	for _, transactions := range []int{1, 5} {
		db, want := interrupted(t, transactions)
		crashed := filepath.Join(t.TempDir(), "state.db")
		image, err := os.ReadFile(db.file.path)
		must(t, err)
		must(t, os.WriteFile(crashed, image, 0o600))

		inspected, err := Inspect(crashed)
		must(t, err)
		got := contents{}
		inspected.Scan([]byte("0"), 1, func(key, value []byte) bool { got[string(key)] = string(value); return true })
		must(t, inspected.Close())
		if !maps.Equal(got, want) {
			t.Errorf("inspecting finds %d records, which are not the %d wanted", len(got), len(want))
		}
		requireFileHolds(t, open(t, crashed), want)
	}
}

func TestACheckpointThatTheDiskCutShortGoesOnWithTheNext(t *testing.T) {
	db, want := interrupted(t, 3)
	db.Unfreeze()
	if _, err := db.Snapshot(); !errors.Is(err, ErrFull) {
		t.Errorf("a snapshot of half a checkpoint: %v", err)
	}
	written := fmt.Sprintf("000.%05d", runLength) // which was fresh, and is in the file now
	db.Delete([]byte(written))
	delete(want, written)
	growRuns(db, want, runLength+1)
	before, err := db.Tally(db.Cut())
	must(t, err)
	checkpoint(t, db)
	requireFileHolds(t, db, want)
	if after, err := db.Tally(db.Cut()); after != before || err != nil {
		t.Errorf("the tally was %d, and is %d: %v", before, after, err)
	}
}

func TestManyRunsThatGrowSlowlyKeepTheirPagesFilled(t *testing.T) {
	db, all := open(t, filepath.Join(t.TempDir(), "state.db")), contents{}
	db.file.maxScattered = scatteredPages
	for round := range runLength {
		growRuns(db, all, round)
		checkpoint(t, db)
	}
	const recordBytes = 16 + 9 + 200 + checksumSize
	if live, _ := db.Usage(); live > 2*recordBytes*runs*runLength {
		t.Errorf("%d bytes of records take %d", recordBytes*runs*runLength, live)
	}
}
