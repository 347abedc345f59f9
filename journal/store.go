package journal

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/queue"
)

// A Store reads and changes journals in a transaction. It is not safe for concurrent use.
type Store struct {
	tx     queue.Tx
	shared *queue.Shared
	key    [32]byte
	// The block that is being built, and the tag of each of its entries.
	block []byte
	tags  []uint32
}

// NewStore returns the journals in tx.
func NewStore(tx queue.Tx) *Store { return &Store{tx: tx, shared: queue.NewShared(tx)} }

// Append adds e under the next lookup id. A run of Appends to one journal must end with Flush,
// before the Store is used in any other way.
func (s *Store) Append(j *Summary, e Entry) {
	const entryOverhead = 24
	size := len(e.ConsumedBy) + entryOverhead
	if e.Shared == 0 {
		size += len(e.Envelope)
	}
	if len(s.tags) == maxBlockEntries || len(s.block)+size > maxBlockBytes {
		s.Flush(j)
	}
	if j.Count == 0 {
		j.OldestAt, j.EmptyID = e.ConsumedAt, j.LastID
	}
	if j.BlobBytes == 0 {
		j.StrippedID = j.LastID
	}
	j.LastID++
	e.LookupID = j.LastID
	s.block, s.tags = appendEntry(s.block, e), append(s.tags, e.Tag)
	j.count(e, 1)
}

// Flush stores what has been appended to j, if anything has.
func (s *Store) Flush(j *Summary) {
	if len(s.tags) == 0 {
		return
	}
	s.tx.Add(s.blockKey(j, j.LastID), s.block)
	for _, tag := range distinct(s.tags) {
		s.tx.Add(s.tagKey(j, tag, j.LastID), nil)
	}
	s.block, s.tags = s.block[:0], s.tags[:0]
}

func distinct[T uint32 | uint64](numbers []T) []T {
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

// Get returns the entry with the lookup id.
func (s *Store) Get(j *Summary, id uint64) (found Entry, ok bool) {
	s.Scan(j, id-1, nil, func(e Entry) bool {
		if ok = e.LookupID == id; ok {
			found = e
		}
		return false
	})
	return found, ok
}

// Remove takes the entry with the lookup id out, and returns it.
func (s *Store) Remove(j *Summary, id uint64) (found Entry, ok bool) {
	s.edit(j, id-1, func(e *Entry) verdict {
		if e.LookupID != id {
			return stop
		}
		found, ok = *e, true
		return drop
	})
	return found, ok
}

// Scan visits the entries after a lookup id, in order, until visit returns false. Given tags, it
// visits only entries that have one of them, and reads only the blocks that hold those.
func (s *Store) Scan(j *Summary, after uint64, tags []uint32, visit func(Entry) bool) {
	after = j.skipGone(after)
	if after >= j.LastID {
		return
	}
	read := func(_, block []byte) bool {
		for e := range entriesOf(block) {
			if e.LookupID > after && (len(tags) == 0 || slices.Contains(tags, e.Tag)) && !visit(s.whole(e)) {
				return false
			}
		}
		return true
	}
	if len(tags) == 0 {
		s.tx.Scan(s.blockKey(j, after+1), sectionBytes, read)
		return
	}
	// Runs start short, as a spy with little credit wants one entry, and double while it wants more.
	for run, passed := 4, after; passed < j.LastID; run = min(2*run, 1024) {
		blocks := s.tagged(j, passed, tags, run)
		for _, block := range blocks {
			if !read(nil, s.tx.Get(s.blockKey(j, block))) {
				return
			}
		}
		if len(blocks) == run {
			passed = blocks[run-1]
		} else {
			passed = (passed + 1) | (1<<spanBits - 1) // the end of the span
		}
	}
}

// tagged returns the first limit blocks after a lookup id, in one span, that have any of the tags.
func (s *Store) tagged(j *Summary, after uint64, tags []uint32, limit int) []uint64 {
	var blocks []uint64
	for _, tag := range tags {
		end := len(blocks) + limit
		s.tx.Scan(s.tagKey(j, tag, after+1), tagPrefix, func(key, _ []byte) bool {
			blocks = append(blocks, keyBlock(key))
			return len(blocks) < end
		})
	}
	blocks = distinct(blocks)
	return blocks[:min(limit, len(blocks))]
}
