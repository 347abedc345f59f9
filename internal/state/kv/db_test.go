package kv

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
)

func numbered(i int) []byte { return fmt.Appendf(nil, "key%07d", i) }

// filled returns a file's DB with count records, checkpointed.
func filled(t testing.TB, count, size int) (*DB, contents) {
	t.Helper()
	db, all := open(t, filepath.Join(t.TempDir(), "state.db")), contents{}
	for i := range count {
		value := bytes.Repeat([]byte{byte(i)}, size)
		db.Add(numbered(i), value)
		all[string(numbered(i))] = string(value)
	}
	checkpoint(t, db)
	return db, all
}

func expectDurable(t *testing.T, db *DB, want contents) {
	t.Helper()
	s, err := db.Snapshot()
	must(t, err)
	defer s.Close()
	if got, err := read(s); err != nil || !maps.Equal(got, want) {
		t.Fatalf("the file has %d records and error %v, want %d others", len(got), err, len(want))
	}
}

func TestAKeyAddedAndDeletedBetweenCheckpointsLeavesNothingToWrite(t *testing.T) {
	db, _ := filled(t, 0, 0)
	db.Add([]byte("k"), []byte("first"))
	db.Put([]byte("k"), []byte("second"))
	db.Delete([]byte("k"))
	if db.Dirty() != 0 {
		t.Errorf("Dirty = %d", db.Dirty())
	}
}

func TestCompactionShrinksTheFileWhileCheckpointsGoOn(t *testing.T) {
	const count, size = 8000, 3000
	db, all := filled(t, count, size)
	set := func(i int, value string) { db.Put(numbered(i), []byte(value)); all[string(numbered(i))] = value }
	remove := func(i int) { db.Delete(numbered(i)); delete(all, string(numbered(i))) }
	for i := range count / 2 {
		remove(i)
	}
	var r *Replacement
	steps := 0
	for ; r == nil; steps++ {
		for i := steps; i < count+500; i += 97 { // on both sides of where the copy has got to
			set(i, fmt.Sprint(steps))
			remove(i + 50)
		}
		checkpoint(t, db)
		var err error
		r, _, err = db.Compact()
		must(t, err)
	}
	replace(t, db, r)
	expectDurable(t, db, all)
	info, err := os.Stat(db.file.path)
	must(t, err)
	if steps < 3 || info.Size() > count*size*6/10 {
		t.Errorf("after %d steps the file has %d bytes, for half of %d", steps, info.Size(), count*size)
	}
}

func TestClosingFailsAnOpenSnapshotAndDoesNotWaitForIt(t *testing.T) {
	db, _ := filled(t, 10, 10)
	s, err := db.Snapshot()
	must(t, err)
	must(t, db.Close())
	if err := s.Stream(io.Discard); err == nil || errors.Is(err, ErrDamaged) {
		t.Errorf("Stream = %v, want a failure that is not damage", err)
	}
	s.Close()
}

func TestAFileInUseIsRefused(t *testing.T) {
	db, _ := filled(t, 0, 0)
	if _, err := Open(db.file.path); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("Open = %v", err)
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.db")
	bolt, err := bbolt.Open(path, 0o600, options())
	must(t, err)
	bolt.AllocSize = pageSize
	must(t, bolt.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucket([]byte(bucketFamily + "2"))
		return err
	}))
	must(t, bolt.Close())
	before, _ := os.ReadFile(path)
	if _, err := Open(path); err == nil || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "a later one") {
		t.Errorf("Open = %v", err)
	}
	if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
		t.Error("the file has changed")
	}
}

func BenchmarkAddThenDrain(b *testing.B) {
	const batch = 5000
	db, _ := filled(b, 0, 0)
	value := make([]byte, 1024)
	var keys [batch][]byte
	for i := range keys {
		keys[i] = numbered(i)
	}
	db.Put([]byte("last"), nil)
	b.SetBytes(batch * 1024)
	for b.Loop() {
		for _, key := range keys {
			db.Add(key, value)
		}
		checkpoint(b, db)
		for _, key := range keys {
			db.Get(key)
			db.Delete(key)
		}
		checkpoint(b, db)
	}
}
