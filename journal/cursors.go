package journal

import (
	"math"
	"slices"
)

// A Loss counts what retention took before a cursor had passed it.
type Loss struct {
	// Entries were removed. Bodies counts the entries that were only stripped of their blobs.
	Entries int64 `cbor:"1,keyasint"`
	Bodies  int64 `cbor:"2,keyasint"`
	// At is when it last happened, and LastID the highest lookup id concerned.
	At     int64  `cbor:"3,keyasint"`
	LastID uint64 `cbor:"4,keyasint"`
}

// MoveCursor advances the named cursor to id, and creates it if need be.
func (j *Summary) MoveCursor(name string, id uint64) {
	if j.Cursors == nil {
		j.Cursors = map[string]uint64{}
	}
	j.Cursors[name] = max(j.Cursors[name], id)
}

// HasCursor reports whether the named cursor exists.
func (j *Summary) HasCursor(name string) bool {
	_, exists := j.Cursors[name]
	return exists
}

// DeleteCursor forgets a cursor and its losses.
func (j *Summary) DeleteCursor(name string) {
	delete(j.Cursors, name)
	delete(j.Losses, name)
	if len(j.Cursors) == 0 {
		j.Cursors = nil // so that the record is the same as if it had never had one
	}
}

// Lag returns how many entries follow the named cursor. It reads none of them, so entries that
// were taken out of the middle may still count.
func (j *Summary) Lag(name string) int64 {
	passed := min(j.skipGone(j.Cursors[name]), j.LastID)
	return min(j.Count, int64(j.LastID-passed))
}

// ageMayTake returns the highest lookup id that the age limit may remove.
func (j *Summary) ageMayTake() uint64 {
	highest := uint64(math.MaxUint64)
	if j.Retention.ageIsDefault() {
		for _, id := range j.Cursors {
			highest = min(highest, id)
		}
	}
	return highest
}

// countLosses charges each cursor with those of the removed and the stripped entries that it had
// not passed. Both lists hold lookup ids, in order.
func (j *Summary) countLosses(removed, stripped []uint64, now int64) {
	if len(removed)+len(stripped) == 0 {
		return
	}
	for name, id := range j.Cursors {
		entries, bodies := above(removed, id), above(stripped, id)
		if len(entries)+len(bodies) == 0 {
			continue
		}
		loss := j.Losses[name]
		loss.Entries += int64(len(entries))
		loss.Bodies += int64(len(bodies))
		loss.At, loss.LastID = now, max(loss.LastID, last(entries), last(bodies))
		if j.Losses == nil {
			j.Losses = map[string]Loss{}
		}
		j.Losses[name] = loss
	}
}

func above(ids []uint64, id uint64) []uint64 {
	i, found := slices.BinarySearch(ids, id)
	if found {
		i++
	}
	return ids[i:]
}

func last(ids []uint64) uint64 {
	if len(ids) == 0 {
		return 0
	}
	return ids[len(ids)-1]
}
