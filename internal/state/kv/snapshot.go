package kv

import (
	"bytes"
	"slices"

	"go.etcd.io/bbolt"
)

// A Snapshot is the state at one checkpoint. Its methods are called without the lock. It fails
// once the DB is closed, or replaced by another state.
type Snapshot struct {
	memory *layer
	tree   tree
	pin    *bbolt.Tx // keeps the tree's pages from being reused
}

// Snapshot pins the last checkpoint, and copies nothing.
func (db *DB) Snapshot() (*Snapshot, error) {
	switch {
	case db.err != nil:
		return nil, db.err
	case db.file == nil:
		return &Snapshot{memory: db.active.Copy()}, nil
	case db.Unfinished():
		return nil, errUnfinished
	}
	return db.file.snapshot()
}

func (f *file) snapshot() (*Snapshot, error) {
	s := &Snapshot{}
	err := f.guard(func() (err error) {
		s.pin, err = f.bolt.Begin(false)
		if err != nil {
			return err
		}
		s.tree, err = f.readTree(s.pin.ID())
		if err != nil {
			_ = s.pin.Rollback() // fails only if already ended
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pins[s.pin] = true
	return s, nil
}

// Close lets the checkpoint go.
func (s *Snapshot) Close() {
	f := s.tree.file
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.pins[s.pin] {
		delete(f.pins, s.pin)
		_ = s.pin.Rollback() // fails only if already ended
	}
}

func (s *Snapshot) each(visit func(key, sealed []byte) error) (err error) {
	if s.memory == nil {
		return s.tree.walk(visit)
	}
	s.memory.Scan(func(key string, c change) bool {
		err = visit(lend(key), seal(lend(key), slices.Clip(c.value)))
		return err == nil
	})
	return err
}

// Each verifies the whole state and visits its records, in key order. Their bytes are reused. That
// none is missing is known only at the end.
func (s *Snapshot) Each(visit func(key, value []byte) error) error {
	return s.each(func(key, sealed []byte) error { return visit(key, sealed[:len(sealed)-checksumSize]) })
}

// Scan visits the records whose keys begin with prefix. Unlike the other methods it must not run
// beside Close or Replace of the DB.
func (s *Snapshot) Scan(prefix []byte, visit func(key, value []byte)) error {
	if s.memory != nil {
		(&DB{active: s.memory}).Scan(prefix, len(prefix), func(key, value []byte) bool {
			visit(key, value)
			return true
		})
		return nil
	}
	f := s.tree.file
	return f.guard(func() error {
		cursor := s.pin.Bucket(lend(bucketName)).Cursor()
		for key, sealed := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, sealed = cursor.Next() {
			value, err := f.verify(key, sealed)
			if err != nil {
				return err
			}
			visit(key, value)
		}
		return nil
	})
}
