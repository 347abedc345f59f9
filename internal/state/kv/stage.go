package kv

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"go.etcd.io/bbolt"

	"github.com/cloakroom-mq/cloakroom/internal/system/boltfile"
	"github.com/cloakroom-mq/cloakroom/internal/system/durable"
)

const (
	// stagingSuffix marks a file that is being built. Only a whole one is renamed into place: a power
	// cut while bbolt creates a file leaves one that never opens.
	stagingSuffix = ".new"
	// sliceBytes is how much is added to a staged file between syncs. One large sync would hold up the log's.
	sliceBytes = 4 << 20
)

// A stage is the file that will replace another. Records are added to it in key order.
type stage struct {
	path  string
	bolt  *bbolt.DB
	tally uint64
	last  []byte // the highest key added

	tx      *bbolt.Tx // of the slice being added, or nil
	bucket  *bbolt.Bucket
	pending int // bytes in that slice
}

func newStage(replaces string) (*stage, error) {
	s := &stage{path: replaces + stagingSuffix}
	err := os.Remove(s.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	o := options()
	o.OpenFile = boltfile.OpenSparse
	o.InitialMmapSize = thisSystem.reserve(0) // a map that grows makes bbolt copy the slice being added
	o.NoSync, o.NoGrowSync = true, true       // no one relies on it before finish
	s.bolt, err = bbolt.Open(s.path, 0o600, o)
	if err != nil {
		_ = os.Remove(s.path) // the next attempt removes it otherwise
		return nil, err
	}
	return s, nil
}

func (s *stage) begin() (err error) {
	if s.tx != nil {
		return nil
	}
	s.tx, err = s.bolt.Begin(true)
	if err != nil {
		return err
	}
	s.bucket, err = s.tx.CreateBucketIfNotExists([]byte(bucketName))
	if err == nil {
		s.bucket.FillPercent = fillPercent
	}
	return err
}

// add keeps sealed until the next flush.
func (s *stage) add(key, sealed []byte) error {
	if err := s.begin(); err != nil {
		return err
	}
	s.tally, s.last = s.tally+weight(sealed), append(s.last[:0], key...)
	s.pending += len(key) + len(sealed) + changeOverhead
	return s.bucket.Put(key, sealed)
}

func (s *stage) full() bool { return s.pending >= sliceBytes }

func (s *stage) commit() error {
	if err := s.begin(); err != nil {
		return err
	}
	tx := s.tx
	s.tx, s.bucket, s.pending = nil, nil, 0
	return tx.Commit()
}

func (s *stage) flush() error {
	if err := s.commit(); err != nil {
		return err
	}
	release(s.bolt)
	return s.bolt.Sync()
}

// follow makes the changes to the keys that have been added so far.
func (s *stage) follow(changes *layer) error {
	if err := s.begin(); err != nil {
		return err
	}
	difference, err := write(s.bucket, changes, "", func(key []byte, _ *spread) bool { return bytes.Compare(key, s.last) <= 0 })
	if err != nil {
		return err
	}
	s.tally += difference
	return s.commit()
}

// finish makes the file whole and durable.
func (s *stage) finish() error {
	if err := s.begin(); err != nil {
		return err
	}
	if err := s.bucket.SetSequence(s.tally); err != nil {
		return err
	}
	// bbolt falls back on the transaction before the last if a meta page is damaged, so both are whole.
	if err := s.commit(); err != nil {
		return err
	}
	if err := s.flush(); err != nil {
		return err
	}
	return s.bolt.Close()
}

func (s *stage) discard() {
	if s.tx != nil {
		_ = s.tx.Rollback() // fails only if already ended
	}
	_ = s.bolt.Close()    // nothing in it matters
	_ = os.Remove(s.path) // the next attempt or start removes it otherwise
}

// build stages a file from the records that fill adds.
func build(replaces string, fill func(add func(key, sealed []byte) error) error) error {
	s, err := newStage(replaces)
	if err != nil {
		return err
	}
	err = fill(func(key, sealed []byte) error {
		if err := s.add(key, sealed); err != nil || !s.full() {
			return err
		}
		return s.flush()
	})
	if err == nil {
		err = s.finish()
	}
	if err != nil {
		s.discard()
	}
	return err
}

// install renames the staged file into place, durably.
func install(path string) error {
	if err := durable.Rename(path+stagingSuffix, path); err != nil {
		return err
	}
	return durable.SyncDir(filepath.Dir(path))
}

// A Replacement is a whole new state, ready for Replace.
type Replacement struct {
	memory    *layer // for a DB in memory; else the staged file is the replacement
	sameState bool
}

// Replace switches to r. The caller runs closeOld once it has let the lock go, because freeing a
// large file is slow. After an error the DB is unusable.
func (db *DB) Replace(r *Replacement) (closeOld func(), err error) {
	db.Release()
	if db.file == nil {
		db.active, db.err = r.memory, nil
		return func() {}, nil
	}
	old := db.file
	if runtime.GOOS == "windows" { // which cannot rename over an open file
		err = old.close()
	}
	free := holdBlocks(old.path)
	if err == nil {
		err = install(old.path)
	}
	var next *file
	if err == nil {
		next, err = openFile(old.path, false)
	}
	if err != nil {
		_ = old.close() // err is the one to report
		free()
		db.err = err
		return nil, err
	}
	db.file = next
	if !r.sameState {
		db.active, db.frozen, db.dirty, db.growth, db.err = newLayer(), nil, 0, 0, nil
	}
	return func() {
		_ = old.close() // the file is no longer needed
		free()
	}, nil
}
