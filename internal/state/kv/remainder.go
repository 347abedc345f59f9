package kv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// bbolt holds every page that a transaction touches in memory until the commit, and needs as much
// again on disk. Changes that stand together share pages. Scattered ones, such as a message for each
// of 10,000 queues, take a page each, so that a few MiB of them would need most of a GiB.
//
// A checkpoint therefore ends its transaction after so many scattered pages. To stay whole, that first
// transaction also stores the changes that it has not reached, end to end: the remainder. Further
// transactions put them in their places, and the last deletes the remainder. Open finishes the work
// after a crash.

const (
	// remainderPrefix starts the keys of the remainder's parts, and no other key.
	remainderPrefix    = 0xFF
	remainderPartBytes = 256 << 10
)

// errUnfinished is met only after a checkpoint has found the disk full halfway, or in a file that is only inspected.
var errUnfinished = fmt.Errorf("the last checkpoint is unfinished, until the node runs with room for it: %w", ErrFull)

// Unfinished reports whether the file has a remainder, which only a further checkpoint can put in place.
// It is called between checkpoints.
func (db *DB) Unfinished() bool { return db.file != nil && db.file.remainder != 0 }

// storeRemainder stores the changes from a key on, and returns their weight in the tally. Each key
// leaves out the start that it shares with the one before.
func storeRemainder(bucket *bbolt.Bucket, changes *layer, from string) (total uint64, err error) {
	var part []byte
	var parts uint32
	var previous string
	flush := func() {
		key := binary.BigEndian.AppendUint32([]byte{remainderPrefix}, parts)
		sealed := seal(key, part)
		total, err = total+weight(sealed), bucket.Put(key, sealed)
		part, parts, previous = nil, parts+1, ""
	}
	changes.Ascend(from, func(key string, c change) bool {
		same := 0
		for same < min(len(key), len(previous)) && key[same] == previous[same] {
			same++
		}
		part = varint.AppendBytes(varint.AppendUint(part, uint64(same)), key[same:])
		part, previous = varint.AppendBytes(varint.AppendFlags(part, c.value != nil), c.value), key
		if len(part) >= remainderPartBytes {
			flush()
		}
		return err == nil
	})
	if err == nil && len(part) > 0 {
		flush()
	}
	return total, err
}

func deleteRemainder(bucket *bbolt.Bucket) error {
	cursor, prefix := bucket.Cursor(), []byte{remainderPrefix}
	for key, _ := cursor.Seek(prefix); key != nil; key, _ = cursor.Seek(prefix) {
		if err := cursor.Delete(); err != nil {
			return err
		}
	}
	return nil
}

// loadRemainder makes the changes of the file's remainder, if it has one, the active ones.
func (db *DB) loadRemainder() error {
	defer db.Release()
	var parts [][]byte
	db.Scan([]byte{remainderPrefix}, 1, func(key, value []byte) bool {
		db.file.remainder += weightOfSum(checksum(key, value))
		parts = append(parts, value)
		return true
	})
	for _, part := range parts {
		var key []byte
		for len(part) > 0 {
			r := varint.NewReader(part)
			var put bool
			same := min(r.Uint(), uint64(len(key)))
			key = append(key[:same], r.Bytes()...)
			r.Flags(&put)
			if value := r.Bytes(); put {
				db.Put(key, value)
			} else {
				db.Delete(key)
			}
			part = r.Rest()
		}
	}
	return db.err
}

// finishRemainder leaves the changes active if the disk is full, since the node must start to free it.
func (db *DB) finishRemainder() error {
	if err := db.loadRemainder(); err != nil || !db.Unfinished() {
		return err
	}
	_ = db.Freeze() // which fails only as loading would have
	err := db.Write()
	if errors.Is(err, ErrFull) {
		db.Unfreeze()
		return nil
	}
	db.Thaw()
	return err
}

// A spread follows how the changes of one transaction fall on the file's pages.
type spread struct {
	bucket *bbolt.Bucket
	nodes  int64 // that bbolt has read pages into
	// scattered counts those of them that were reached by passing over unchanged records.
	scattered int
	// openings counts the places at which keys were added, and bytes all that was written.
	openings, bytes int
}

// note is called after each change, with the key of the one before.
func (s *spread) note(previous, key []byte) {
	stats := s.bucket.Tx().Stats()
	if nodes := stats.GetNodeCount(); nodes != s.nodes {
		s.nodes = nodes
		between, _ := s.bucket.Cursor().Seek(append(bytes.Clone(previous), 0))
		if between != nil && bytes.Compare(between, key) < 0 {
			s.scattered++
		}
	}
}

// fill returns how tightly to pack the pages. bbolt splits a page that is packed full at every
// addition, and never joins the pieces: with many queues that grow slowly, most pages would be next to
// empty. A few long runs, which is how most keys come, waste nothing.
func (s *spread) fill() float64 {
	const fewOpenings, looseFill = 8, 0.65
	if s.openings > fewOpenings && s.openings*pageSize > s.bytes/10 {
		return looseFill
	}
	return fillPercent
}
