package journal

import (
	"bytes"
	"slices"

	"github.com/cloakroom-mq/cloakroom/queue"
)

// Trim enforces j's retention on up to limit entries, by their weights. It releases each envelope that stops holding
// its blobs, whether its entry goes or is only stripped.
func (s *Store) Trim(j *Summary, now int64, limit int, r queue.Releaser) {
	if at, ok := j.NextTrim(); !ok || at > now {
		return
	}
	removed := s.removeOldest(j, now, limit, r)
	var stripped []uint64
	if j.BlobBytes > j.Retention.MaxBlobBytes {
		stripped = s.strip(j, limit, r)
	}
	j.countLosses(removed, stripped, now)
}

// removeOldest returns the lookup ids of the entries that it has removed.
func (s *Store) removeOldest(j *Summary, now int64, limit int, r queue.Releaser) (removed []uint64) {
	ageMayTake := j.ageMayTake()
	s.edit(j, 0, func(e *Entry) verdict {
		j.OldestAt = e.ConsumedAt
		fits := !j.isTooLarge()
		limit -= 1 + r.Weigh(e.Envelope)
		switch {
		case limit < 0, fits && e.ConsumedAt+j.Retention.MaxAgeMillis > now:
			return stop
		case fits && e.LookupID > ageMayTake:
			// Remove may have taken the entries before this one. NextTrim must know, or it would stay due.
			j.EmptyID = e.LookupID - 1
			return stop
		}
		removed, j.LostID = append(removed, e.LookupID), e.LookupID
		if !e.Stripped {
			r.Release(e.Shared, e.Envelope)
		}
		return drop
	})
	return removed
}

// strip returns the lookup ids of the entries whose blobs it has let go.
func (s *Store) strip(j *Summary, limit int, r queue.Releaser) (stripped []uint64) {
	s.edit(j, j.StrippedID, func(e *Entry) verdict {
		limit -= 1 + r.Weigh(e.Envelope)
		if limit < 0 || j.BlobBytes <= j.Retention.MaxBlobBytes {
			return stop
		}
		j.StrippedID = e.LookupID
		if e.BlobBytes == 0 {
			return keep
		}
		j.BlobBytes -= e.BlobBytes
		r.Release(e.Shared, e.Envelope)
		e.BlobBytes, e.Stripped, e.Shared = 0, true, 0 // a shared envelope keeps its blobs for the others
		stripped = append(stripped, e.LookupID)
		return changed
	})
	return stripped
}

// A verdict is what an editor does with an entry.
type verdict int

const (
	keep verdict = iota
	changed
	drop
	stop // keep it, and all the rest
)

// edit shows decide the entries after a lookup id, in order, and rewrites the blocks that change.
func (s *Store) edit(j *Summary, after uint64, decide func(*Entry) verdict) {
	var e Entry
	for after = j.skipGone(after); after < j.LastID; {
		id, block := j.LastID, []byte(nil)
		s.tx.Scan(s.blockKey(j, after+1), sectionBytes, func(key, value []byte) bool {
			id, block = keyBlock(key), value
			return false
		})
		var droppedTags []uint32
		stopped, rewrite := false, false
		for e = range entriesOf(block) {
			v := keep
			if !stopped && e.LookupID > after {
				e = s.whole(e)
				v = decide(&e)
			}
			stopped, rewrite = stopped || v == stop, rewrite || v == changed || v == drop
			if v == drop {
				j.count(e, -1)
				droppedTags = append(droppedTags, e.Tag)
			} else {
				s.block, s.tags = appendEntry(s.block, e), append(s.tags, e.Tag)
			}
		}
		if rewrite {
			s.rewrite(j, id, droppedTags)
		}
		s.block, s.tags, after = s.block[:0], s.tags[:0], id
		if stopped {
			return
		}
	}
}

// rewrite replaces a stored block with the one that has been built.
func (s *Store) rewrite(j *Summary, block uint64, droppedTags []uint32) {
	if len(s.tags) == 0 {
		s.tx.Delete(s.blockKey(j, block))
	} else {
		s.tx.Put(s.blockKey(j, block), s.block)
	}
	for _, tag := range distinct(droppedTags) {
		if !slices.Contains(s.tags, tag) {
			s.tx.Delete(s.tagKey(j, tag, block))
		}
	}
}

// Reclaim is [queue.Store.Reclaim] for a key prefix that no journal uses. It counts entries toward the
// limit, and releases only the envelopes that still hold their blobs. A block may overstep the limit
// by its entries, but not by their weights.
func (s *Store) Reclaim(prefix uint64, from []byte, limit int, r queue.Releaser) []byte {
	if from == nil {
		from = s.sectionKey(prefix, 0)
	}
	var keys [][]byte
	var gone []Entry
	var rest []byte // of the last block
	weighed, mayWeigh := 0, limit
	s.tx.Scan(from, prefixBytes, func(key, value []byte) bool {
		keys, limit = append(keys, key), limit-1
		for e := range entriesOf(value) { // which is empty in the index
			if weighed >= mayWeigh {
				rest = appendEntry(rest, e)
				continue
			}
			e = s.whole(e)
			weight := r.Weigh(e.Envelope)
			weighed, limit = weighed+weight, limit-1-weight
			if !e.Stripped {
				gone = append(gone, e)
			}
		}
		return limit > 0
	})
	for _, key := range keys {
		s.tx.Delete(key)
	}
	if rest != nil {
		s.tx.Put(keys[len(keys)-1], rest)
	}
	for _, e := range gone {
		r.Release(e.Shared, e.Envelope)
	}
	if limit > 0 {
		return nil
	}
	return bytes.Clone(keys[len(keys)-1])
}
