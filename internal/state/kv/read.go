package kv

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tidwall/btree"
	"go.etcd.io/bbolt"
)

// A view is a read transaction, begun at the first read that needs the file. It ends at Release,
// because an open one keeps bbolt from reusing pages and from growing its map.
type view struct {
	tx     *bbolt.Tx
	bucket *bbolt.Bucket
	cursor *bbolt.Cursor // for lookups; each scan has its own
}

// Release ends the life of the slices that reads have returned.
func (db *DB) Release() {
	if db.view.tx != nil {
		_ = db.view.tx.Rollback() // fails only if already ended
		db.view = view{}
	}
}

// readable opens the view, and reports whether there is one.
func (db *DB) readable() bool {
	if db.file == nil || db.err != nil {
		return false
	}
	if db.view.tx == nil {
		db.err = db.file.guard(func() (err error) {
			db.view.tx, err = db.file.bolt.Begin(false)
			if err == nil {
				db.view.bucket = db.view.tx.Bucket(lend(bucketName))
				db.view.cursor = db.view.bucket.Cursor()
			}
			return err
		})
	}
	return db.err == nil
}

func (db *DB) stored(key []byte) []byte {
	if !db.readable() {
		return nil
	}
	// The record found is verified even if it is another one: it may be ours, with a damaged key.
	found, value := db.step(db.view.cursor, key)
	if !bytes.Equal(found, key) {
		return nil
	}
	return value
}

// step moves c to the first record at or after seek, or to the next one if seek is nil.
func (db *DB) step(c *bbolt.Cursor, seek []byte) (key, value []byte) {
	err := db.file.guard(func() (err error) {
		if seek != nil {
			key, value = c.Seek(seek)
		} else {
			key, value = c.Next()
		}
		if key != nil {
			value, err = db.file.verify(key, value)
		}
		return err
	})
	if err != nil {
		db.err = err
		return nil, nil
	}
	return key, value
}

// A source is one layer's part in a scan.
type source struct {
	key   string
	value []byte
	live  bool // key and value are set

	changes btree.MapIter[string, change]
	cursor  *bbolt.Cursor // if set, the source is the file
}

func (s *source) fromChanges(ok bool) {
	s.live = ok
	if ok {
		s.key, s.value = s.changes.Key(), s.changes.Value().value
	}
}

func (s *source) fromFile(key, value []byte) {
	s.key, s.value, s.live = borrow(key), value, key != nil
}

// Scan visits, in order, the records from key from on whose keys share its first prefix bytes,
// until visit returns false. from is not empty. visit may read, and may reuse from, but must
// not write.
func (db *DB) Scan(from []byte, prefix int, visit func(key, value []byte) bool) {
	start := string(from)
	var sources [3]source // newest first
	for i, l := range [...]*layer{db.active, db.frozen} {
		if l != nil {
			sources[i].changes = l.Iter()
			sources[i].fromChanges(sources[i].changes.Seek(start))
		}
	}
	if db.readable() {
		sources[2].cursor = db.view.bucket.Cursor()
		sources[2].fromFile(db.step(sources[2].cursor, lend(start)))
	}
	for db.err == nil {
		first := -1
		for i := range sources {
			if sources[i].live && (first < 0 || sources[i].key < sources[first].key) {
				first = i
			}
		}
		if first < 0 || !strings.HasPrefix(sources[first].key, start[:prefix]) {
			return
		}
		key, value := sources[first].key, sources[first].value
		if value != nil && !visit(lend(key), slices.Clip(value)) {
			return
		}
		for i := first; i < len(sources); i++ {
			switch s := &sources[i]; {
			case !s.live || s.key != key:
			case s.cursor != nil:
				s.fromFile(db.step(s.cursor, nil))
			default:
				s.fromChanges(s.changes.Next())
			}
		}
	}
}
