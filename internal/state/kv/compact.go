package kv

import (
	"bytes"

	"go.etcd.io/bbolt"
)

// The methods here give disk space back, since bbolt never shrinks a file. They are called without
// the lock, between checkpoints.

// Usage returns the bytes of the file's pages that hold records, and of those that are free.
func (db *DB) Usage() (live, free int64) {
	if db.file == nil {
		return 0, 0
	}
	stats := db.file.bolt.Stats()
	free = int64(stats.FreePageN+stats.PendingPageN) * pageSize
	_ = db.file.bolt.View(func(tx *bbolt.Tx) error { // fails only once closed
		live = tx.Size() - free
		return nil
	})
	return live, free
}

// Compacting reports whether a compaction is under way.
func (db *DB) Compacting() bool { return db.compacting != nil }

// Compact copies the next slice of the records into a new file, which checkpoints keep up to date.
// It returns the copy once that is whole and no snapshot is open, and idle if it waits only for
// snapshots. After an error the compaction is over, and the old file is as it was.
func (db *DB) Compact() (whole *Replacement, idle bool, err error) {
	if db.Unfinished() {
		return nil, true, nil
	}
	if db.compacting == nil {
		db.compacting, err = newStage(db.file.path)
		if err != nil {
			return nil, false, err
		}
	}
	s, f := db.compacting, db.file
	done := false
	err = f.guard(func() error {
		return f.bolt.View(func(tx *bbolt.Tx) (err error) {
			done, err = f.copySlice(tx.Bucket([]byte(bucketName)), s)
			return err
		})
	})
	release(f.bolt)
	if err == nil && done && !f.pinned() {
		if err = s.finish(); err == nil {
			db.compacting = nil
			return &Replacement{sameState: true}, false, nil
		}
	}
	if err != nil {
		db.StopCompacting()
	}
	return nil, done, err
}

func (f *file) copySlice(from *bbolt.Bucket, to *stage) (done bool, err error) {
	cursor := from.Cursor()
	key, sealed := cursor.Seek(append(bytes.Clone(to.last), 0))
	for ; key != nil && !to.full(); key, sealed = cursor.Next() {
		if _, err := f.verify(key, sealed); err != nil {
			return false, err
		}
		if err := to.add(key, sealed); err != nil {
			return false, err
		}
	}
	if key == nil && to.tally != from.Sequence() {
		return false, f.damage(nil, errTally)
	}
	if to.pending > 0 {
		err = to.flush()
	}
	return key == nil, err
}

// StopCompacting abandons the compaction that is under way, if there is one.
func (db *DB) StopCompacting() {
	if db.compacting != nil {
		db.compacting.discard()
		db.compacting = nil
	}
}

// PunchHoles frees the disk blocks of the free pages, where the system can. Unlike Compact it needs
// no room, but the file keeps its length. It does nothing while a snapshot is open.
func (db *DB) PunchHoles() error {
	const maxRunPages = 1024 // reads wait while a hole is made
	f := db.file
	if f == nil || f.pinned() {
		return nil
	}
	s, err := f.snapshot()
	if err != nil {
		return err
	}
	defer s.Close()
	free, err := s.tree.Walker().FreePages()
	for len(free) > 0 && err == nil {
		run := 1
		for run < min(len(free), maxRunPages) && free[run] == free[0]+uint64(run) {
			run++
		}
		err = punchHole(f.raw, int64(free[0])*pageSize, int64(run)*pageSize)
		free = free[run:]
	}
	return f.pageDamage(err)
}
