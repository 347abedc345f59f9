package kv

import (
	"bytes"

	"go.etcd.io/bbolt"
)

// A Cut is the changes that had been made at one moment, since the last Freeze.
type Cut struct{ changes *layer }

// Cut copies nothing: later changes copy the few nodes of the tree that they touch.
func (db *DB) Cut() Cut { return Cut{db.active.Copy()} }

// Tally returns the tally that the file would have if a checkpoint had been made at the cut. It depends
// on the records alone, and not on when any of them was written. Its cost is that of the cut's changes.
//
// It is called without the lock, when the file holds all that was frozen before the cut and nothing later.
func (db *DB) Tally(cut Cut) (tally uint64, err error) {
	cut.changes.Scan(func(key string, c change) bool {
		if c.value != nil {
			tally += weightOfSum(checksum(lend(key), c.value))
		}
		return true
	})
	f := db.file
	if f == nil {
		return tally, nil
	}
	err = f.guard(func() error {
		return f.bolt.View(func(tx *bbolt.Tx) error {
			bucket := tx.Bucket([]byte(bucketName))
			replaced, err := f.weighStored(bucket.Cursor(), cut.changes)
			tally += bucket.Sequence() - f.remainder - replaced
			return err
		})
	})
	return tally, err
}

// weighStored returns the weight of the stored records that the changes replace or delete.
func (f *file) weighStored(cursor *bbolt.Cursor, changes *layer) (total uint64, err error) {
	var next []byte // the stored key that the last seek found: those before it need no seek
	changes.Scan(func(name string, _ change) bool {
		key := lend(name)
		if bytes.Compare(key, next) < 0 {
			return true
		}
		var sealed []byte
		next, sealed = cursor.Seek(key)
		if bytes.Equal(next, key) {
			_, err = f.verify(key, sealed)
			total += weight(sealed)
		}
		return next != nil && err == nil
	})
	return total, err
}
