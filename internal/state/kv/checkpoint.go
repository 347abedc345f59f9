package kv

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"

	"go.etcd.io/bbolt"

	"github.com/cloakroom-mq/cloakroom/internal/system/syserr"
)

// fillPercent packs pages tightly, as nearly all keys are appended to the end of a queue.
const fillPercent = 1.0

// scatteredPages is how many a transaction may touch. Each takes about 50 KiB of memory.
const scatteredPages = 128

// ErrFull means that a checkpoint found no room on the disk, and left the file as it was.
var ErrFull = errors.New("the disk is full")

// Freeze begins a checkpoint: it sets the changes so far aside for Write. Thaw or Unfreeze ends it.
func (db *DB) Freeze() error {
	if db.err == nil && db.file != nil {
		db.frozen, db.active, db.dirty = db.active, newLayer(), 0
		db.frozenGrowth, db.growth = db.growth, 0
	}
	return db.err
}

// Write stores the frozen changes and syncs them. It is called without the lock. After any error
// but ErrFull, what the file holds is unknown.
func (db *DB) Write() error {
	if db.frozen == nil {
		return nil
	}
	err := db.file.guard(func() error {
		from, err := db.writeSlice("")
		for from != "" && err == nil {
			db.StopCompacting() // which would follow in one transaction
			from, err = db.writeSlice(from)
		}
		return err
	})
	// A refused write is safe to try again. A refused sync, which comes as a bare errno, is not.
	if refused, ok := errors.AsType[*fs.PathError](err); ok && refused.Op == "write" && syserr.Full.Has(err) {
		db.StopCompacting()
		err = ErrFull
	}
	if err != nil {
		return fmt.Errorf("checkpoint %s: %w", db.file.path, err)
	}
	if db.compacting != nil && db.compacting.follow(db.frozen) != nil {
		db.StopCompacting() // the checkpoint stands
	}
	release(db.file.bolt)
	db.file.measureStep()
	return nil
}

// writeSlice makes one transaction of the frozen changes from a key on. It returns the key at which to go on, if any.
func (db *DB) writeSlice(from string) (next string, err error) {
	f := db.file
	remainder := f.remainder
	err = f.bolt.Update(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket([]byte(bucketName))
		var difference uint64
		difference, err = write(bucket, db.frozen, from, func(key []byte, s *spread) bool {
			if s.scattered >= f.maxScattered {
				next = string(key)
			}
			return next == ""
		})
		if err == nil && remainder != 0 && (from == "" || next == "") { // an earlier checkpoint's is among these changes
			remainder, err = 0, deleteRemainder(bucket)
		}
		if err == nil && from == "" && next != "" {
			remainder, err = storeRemainder(bucket, db.frozen, next)
		}
		if err != nil {
			return err
		}
		return bucket.SetSequence(bucket.Sequence() + difference + remainder - f.remainder)
	})
	if err == nil {
		f.remainder = remainder
	}
	return next, err
}

// write makes changes, in order from a key on and while more allows, and returns what they add to the tally.
func write(bucket *bbolt.Bucket, changes *layer, from string, more func(key []byte, s *spread) bool) (difference uint64, err error) {
	var (
		cursor   = bucket.Cursor()
		next     []byte // the stored key that the last seek found: those before it need no seek
		atEnd    bool
		previous []byte
		s        = spread{bucket: bucket}
	)
	changes.Ascend(from, func(name string, c change) bool {
		key := lend(name)
		if !more(key, &s) {
			return false
		}
		stored, sought := false, !atEnd && bytes.Compare(key, next) >= 0
		if sought {
			var old []byte
			next, old = cursor.Seek(key)
			atEnd, stored = next == nil, bytes.Equal(next, key)
			if stored {
				difference -= weight(old)
			} else if c.value != nil {
				s.openings++
			}
		}
		if c.value != nil {
			sealed := seal(key, c.value)
			difference += weight(sealed)
			s.bytes += len(key) + len(sealed)
			err = bucket.Put(key, sealed)
		} else if stored {
			err = cursor.Delete()
		}
		if c.value != nil || stored {
			s.note(previous, key)
			previous = key
		}
		return err == nil
	})
	bucket.FillPercent = s.fill()
	return difference, err
}

// Thaw ends a checkpoint whose Write succeeded.
func (db *DB) Thaw() {
	db.Release()
	db.frozen, db.frozenGrowth = nil, 0
}

// Unfreeze ends a checkpoint whose Write met ErrFull. Its changes wait for the next.
func (db *DB) Unfreeze() {
	db.frozen.Scan(func(key string, c change) bool {
		if newer, ok := db.active.Get(key); ok {
			c = change{value: newer.value}
		} else {
			db.dirty += len(key) + len(c.value) + changeOverhead
		}
		c.fresh = c.fresh && !db.Unfinished() // the file may have it by now
		db.active.Set(key, c)
		return true
	})
	db.frozen, db.growth, db.frozenGrowth = nil, db.growth+db.frozenGrowth, 0
}
