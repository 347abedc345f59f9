package state

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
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

// A leftover is a key prefix that no queue or journal uses any more, and whose records Tidy has yet to delete.
type leftover struct {
	Journal bool   `cbor:"1,keyasint"`
	From    []byte `cbor:"2,keyasint"`
	// Table is set if the records are those of that table, and hold no envelope.
	Table byte `cbor:"3,keyasint,omitempty"`
}

func (m *Machine) deleteLater(prefix uint64, l leftover) {
	key := numberKey(tableLeftover, prefix)
	if l.Table != 0 { // a queue's id is also its first key prefix
		key = append(key, l.Table)
	}
	store(m, key, l)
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
	const maxLeftovers = 64
	var keys [][]byte
	m.db.Scan([]byte{tableLeftover}, 1, func(key, _ []byte) bool {
		keys = append(keys, key)
		return len(keys) < maxLeftovers
	})
	// Each leftover gets a share, so that a huge one does not hold up the blobs of a small one.
	before := m.spent().Records
	for _, key := range keys {
		if m.Level() >= Level2 && m.spent().Records-before >= 2*sliceRecords { // each takes one message, however costly
			m.meta.NextTidy = 1
			break
		}
		l := unmarshal[leftover](m, key, m.db.Get(key))
		l.From = m.reclaimSlice(keyNumber(key, 0), l, m.sliceLimit()/len(keys))
		if l.From == nil {
			m.db.Delete(key)
		} else {
			m.deleteLater(keyNumber(key, 0), l)
		}
	}
	if len(keys) == maxLeftovers {
		m.meta.NextTidy = 1
	}
}

// reclaimSlice deletes up to limit records of a leftover, and returns where to go on, or nil at the end.
func (m *Machine) reclaimSlice(prefix uint64, l leftover, limit int) []byte {
	switch {
	case l.Journal:
		return m.Entries.Reclaim(prefix, l.From, limit, releaser{m})
	case l.Table == 0:
		return m.Messages.Reclaim(prefix, l.From, limit, releaser{m})
	}
	first := numberKey(l.Table, prefix)
	if l.From == nil {
		l.From = first
	}
	var keys [][]byte
	var timers [][]byte
	m.db.Scan(l.From, len(first), func(key, value []byte) bool {
		keys = append(keys, key)
		if l.Table == tableDuplicate {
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
