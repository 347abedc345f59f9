package kv

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"unsafe"

	"github.com/tidwall/btree"
)

// A change is a value that is not in the file yet. A nil value is a deletion.
type change struct {
	value []byte
	fresh bool // no older layer has the key, so deleting it leaves no trace
}

// changeOverhead is about what the tree spends on a change, beside its key and value.
const changeOverhead = 80

type layer = btree.Map[string, change]

func newLayer() *layer { return btree.NewMap[string, change](16) }

// A DB is the map. Reads look at the active layer, then the frozen one, then the file.
type DB struct {
	active *layer
	dirty  int    // bytes in active
	frozen *layer // being written by a checkpoint, or nil
	file   *file  // nil in memory, where the active layer is all there is
	view   view
	err    error

	compacting *stage // belongs to whoever runs the checkpoints, not to the lock

	// growth is the part of dirty that adds records, and frozenGrowth that of the frozen layer.
	growth, frozenGrowth int
	// records and size count all changes ever made.
	records, size int64
}

// Open opens the file at path, or creates it. An empty path keeps everything in memory.
func Open(path string) (*DB, error) {
	if path == "" {
		return &DB{active: newLayer()}, nil
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err = build(path, func(func(key, sealed []byte) error) error { return nil }); err == nil {
			err = install(path)
		}
		if err != nil {
			return nil, fmt.Errorf("create %s: %w", path, err)
		}
	}
	inspected, err := inspect(path, verifyAtOpenBytes)
	if err != nil {
		return nil, err
	}
	if err := inspected.close(); err != nil {
		return nil, err
	}
	f, err := openFile(path, false)
	if err != nil {
		return nil, err
	}
	f.verified = inspected.verified
	_ = os.Remove(path + stagingSuffix) // left by a crash, if it is there at all
	db := &DB{active: newLayer(), file: f}
	if err := db.finishRemainder(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	release(f.bolt)
	return db, nil
}

// Inspect verifies the whole file at path, and opens it for reading only.
func Inspect(path string) (*DB, error) {
	f, err := inspect(path, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	if err := f.checkMetaPages(); err != nil {
		return nil, errors.Join(err, f.close())
	}
	db := &DB{active: newLayer(), file: f}
	if err := db.loadRemainder(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// Peek returns the value under key in the file at path, which it does not change.
func Peek(path string, key []byte) ([]byte, error) {
	f, err := inspect(path, 0)
	if err != nil {
		return nil, err
	}
	db := &DB{active: newLayer(), file: f}
	value := slices.Clone(db.Get(key))
	return value, errors.Join(db.err, db.Close())
}

// Verified reports whether Open verified the whole file. It leaves a large one to a Snapshot's Each.
func (db *DB) Verified() bool { return db.file == nil || db.file.verified }

// Close drops what no checkpoint has written. Later reads find nothing in the file, and set Err.
// No checkpoint may be under way.
func (db *DB) Close() error {
	db.Release()
	if db.file == nil {
		return nil
	}
	db.StopCompacting()
	return db.file.close()
}

// Err returns the first failure to read the file. From then on reads may miss records, so the
// caller must act on none of them. No checkpoint succeeds afterwards.
func (db *DB) Err() error { return db.err }

// Fail poisons the DB because the record under key passed its checksum, yet makes no sense.
func (db *DB) Fail(key []byte, cause error) {
	if db.err == nil {
		db.err = db.file.damage(key, cause)
	}
}

// Dirty returns the bytes that wait for the next checkpoint.
func (db *DB) Dirty() int {
	if db.file == nil {
		return 0
	}
	return db.dirty
}

// Growth returns about how much the changes that are not in the file yet will add to it, on pages that are half full.
func (db *DB) Growth() int64 {
	if db.file == nil {
		return 0
	}
	return 2*int64(db.growth+db.frozenGrowth) + db.file.step.Load()
}

// Written counts the calls of Put, Add and Delete, and the bytes that they were given.
func (db *DB) Written() (records, size int64) { return db.records, db.size }

// Get returns the value under key, or nil. It is valid until Release.
func (db *DB) Get(key []byte) []byte {
	if c, ok := db.active.Get(borrow(key)); ok {
		return slices.Clip(c.value) // the room behind it is the checkpoint's
	}
	if db.frozen != nil {
		if c, ok := db.frozen.Get(borrow(key)); ok {
			return slices.Clip(c.value)
		}
	}
	return db.stored(key)
}

// GetDurable is Get on the state of the last checkpoint.
func (db *DB) GetDurable(key []byte) []byte {
	if db.file == nil {
		return db.Get(key)
	}
	return db.stored(key)
}

// Put stores a copy of value under key, which has 1 to 32,768 bytes, and does not start with 0xFF.
func (db *DB) Put(key, value []byte) { db.set(key, value, false) }

// Add is Put for a key that the caller knows to be absent.
func (db *DB) Add(key, value []byte) { db.set(key, value, true) }

func (db *DB) set(key, value []byte, fresh bool) {
	// One allocation holds the key, the value and room for the checksum.
	both := make([]byte, len(key)+len(value), len(key)+len(value)+checksumSize)
	copy(both[copy(both, key):], value)
	name, c := borrow(both[:len(key)]), change{both[len(key):], fresh}
	db.dirty += len(both) + changeOverhead
	db.growth += len(both)
	db.records, db.size = db.records+1, db.size+int64(len(both))
	if old, replaced := db.active.Set(name, c); replaced {
		db.forget(key, old)
		if old.fresh != fresh {
			c.fresh = old.fresh
			db.active.Set(name, c)
		}
	}
}

// Delete removes key, if it is there.
func (db *DB) Delete(key []byte) {
	db.records, db.size = db.records+1, db.size+int64(len(key))
	old, ok := db.active.Delete(borrow(key))
	if ok {
		db.forget(key, old)
	}
	if db.file != nil && !old.fresh {
		db.active.Set(string(key), change{})
		db.dirty += len(key) + changeOverhead
	}
}

// forget takes a change that has left the active layer out of its measures.
func (db *DB) forget(key []byte, old change) {
	db.dirty -= len(key) + len(old.value) + changeOverhead
	if old.value != nil {
		db.growth = max(0, db.growth-len(key)-len(old.value))
	}
}

// borrow views b as a string, to spare a copy at each lookup. b must not change while it is in use.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// lend is the reverse of borrow. No one may write to the result.
func lend(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
