package state

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/claim"
)

// sliceRecords bounds the records that one command cleans up.
const sliceRecords = 2048

// sliceLimit is how many messages, entries or timers one slice takes. Each touches a few records.
func (m *Machine) sliceLimit() int {
	if m.Level() < Level2 {
		return sliceRecords
	}
	return sliceRecords / 2
}

// A grave is a shelf that no queue or journal uses, and whose records are still to be deleted.
type grave struct {
	Journal bool   `cbor:"1,keyasint"`
	From    []byte `cbor:"2,keyasint"`
	// Table is set if the records are those of that table, and hold no envelope.
	Table byte `cbor:"3,keyasint,omitempty"`
}

func (m *Machine) bury(shelf uint64, g grave) {
	key := numberKey(tableGrave, shelf)
	if g.Table != 0 { // a queue's id is also its first shelf
		key = append(key, g.Table)
	}
	store(m, key, g)
	m.meta.NextTidy = 1
}

// A timer has the record under the key subject looked at again, at a given time.
func timerKey(at int64, subject []byte) []byte {
	return append(numberKey(tableTimer, uint64(at)), subject...)
}

func (m *Machine) setTimer(at int64, subject []byte) {
	m.db.Put(timerKey(at, subject), nil)
	if m.meta.NextTidy == 0 || at < m.meta.NextTidy {
		m.meta.NextTidy = at
	}
}

// NextTidy returns the time from which a Tidy may have work to do, if it ever will.
func (m *Machine) NextTidy() (at int64, ok bool) {
	if m.owesFirstPass() {
		return 1, true
	}
	return m.meta.NextTidy, m.meta.NextTidy != 0
}

// A Tidy does a slice of the cleaning up: of purged and deleted queues, of the blobs of deleted
// virtual hosts, and of expired uploads, message ids, producers and logouts.
type Tidy struct {
	// KeepProducersUntil gives producers the time to come back to a new leader, however long there was none.
	KeepProducersUntil int64 `cbor:"1,keyasint,omitempty"`
}

func (*Tidy) kind() kind { return kindTidy }

func (c *Tidy) apply(m *Machine) error {
	c.fireTimers(m)
	m.reclaim()
	m.dropOrphans()
	return nil
}

func (c *Tidy) fireTimers(m *Machine) {
	var due [][]byte
	m.meta.NextTidy = 0
	m.db.Scan([]byte{tableTimer}, 1, func(key, _ []byte) bool {
		if at := int64(keyNumber(key, 0)); at > m.now || len(due) == m.sliceLimit() {
			m.meta.NextTidy = at
			return false
		}
		due = append(due, key)
		return true
	})
	for _, key := range due {
		m.db.Delete(key)
		switch subject := key[1+8:]; subject[0] {
		case tableBlob:
			m.expireBlob(claim.ID(subject[1:]))
		case tableDuplicate:
			m.expireDuplicate(subject)
		case tableLogout:
			m.expireLogouts(subject)
		case tableProducer:
			m.expireProducer(subject, c.KeepProducersUntil)
		}
	}
}

func (m *Machine) reclaim() {
	const maxGraves = 64
	var keys [][]byte
	m.db.Scan([]byte{tableGrave}, 1, func(key, _ []byte) bool {
		keys = append(keys, key)
		return len(keys) < maxGraves
	})
	// Each grave gets a share, so that a huge one does not hold up the blobs of a small one.
	before := m.spent().Records
	for _, key := range keys {
		if m.Level() >= Level2 && m.spent().Records-before >= 2*sliceRecords { // each takes one message, however costly
			m.meta.NextTidy = 1
			break
		}
		g := unmarshal[grave](m, key, m.db.Get(key))
		g.From = m.reclaimSlice(keyNumber(key, 0), g, m.sliceLimit()/len(keys))
		if g.From == nil {
			m.db.Delete(key)
		} else {
			m.bury(keyNumber(key, 0), g)
		}
	}
	if len(keys) == maxGraves {
		m.meta.NextTidy = 1
	}
}

// reclaimSlice deletes up to limit records of a grave, and returns where to go on, or nil at the end.
func (m *Machine) reclaimSlice(shelf uint64, g grave, limit int) []byte {
	switch {
	case g.Journal:
		return m.Entries.Reclaim(shelf, g.From, limit, releaser{m})
	case g.Table == 0:
		return m.Messages.Reclaim(shelf, g.From, limit, releaser{m})
	}
	prefix := numberKey(g.Table, shelf)
	if g.From == nil {
		g.From = prefix
	}
	var keys [][]byte
	var timers [][]byte
	m.db.Scan(g.From, len(prefix), func(key, value []byte) bool {
		keys = append(keys, key)
		if g.Table == tableDuplicate {
			timers = append(timers, timerKey(decodeSeenID(value).until, key))
		}
		return len(keys) < limit
	})
	for _, key := range slices.Concat(keys, timers) {
		m.db.Delete(key)
	}
	if len(keys) < limit {
		return nil
	}
	return keys[limit-1]
}
