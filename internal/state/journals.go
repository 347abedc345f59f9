package state

import (
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

const (
	// MaxCursors bounds the named cursors of one journal.
	MaxCursors = 1000
	// cursorsWaitMillis is how long the cursors of an empty journal wait for its queue to be declared again.
	cursorsWaitMillis = 30 * 24 * 60 * 60 * 1000
)

// Journal returns the journal that goes by a queue's name, or nil if it is unused.
func (m *Machine) Journal(vhost, queue string) *Journal {
	if v := m.VHosts[vhost]; v != nil {
		return v.Journals[queue]
	}
	return nil
}

func (m *Machine) openJournal(v *VHost, queue string) *Journal {
	j := v.Journals[queue]
	if j == nil {
		j = &Journal{VHost: v.Name, Queue: queue, Entries: journal.Summary{Prefix: m.newID(), LastID: m.meta.LookupFloor}}
		v.Journals[queue] = j
	}
	return j
}

// record appends an entry. A run of them must end with trim.
func (m *Machine) record(j *Journal, consumed queue.Message, tag uint32, consumer []byte) {
	entry := journal.Entry{ConsumedAt: m.now, ConsumedBy: consumer, Tag: tag, Envelope: consumed.Envelope, Shared: consumed.Shared, Arrival: consumed.Arrival}
	for id := range message.ClaimsOf(entry.Envelope) {
		b, _ := m.blob(id)
		entry.BlobBytes += b.place.Size
	}
	m.Entries.Append(&j.Entries, entry)
}

// trimInPassing is trim for a command that has other work. Entries that hold blobs can cost far more
// than it has paid for, so they wait for a TendJournal with a Trim. Level 1 had one limit for all.
func (m *Machine) trimInPassing(j *Journal, added, limitAtLevel1 int) {
	switch {
	case m.Level() < Level2:
		m.trim(j, limitAtLevel1)
	case j.Entries.BlobBytes > 0:
		m.trim(j, 0)
	default:
		m.trim(j, added+trimsInPassing)
	}
}

// trim stores what has been recorded, enforces retention, and ends a journal that has no use left.
func (m *Machine) trim(j *Journal, limit int) {
	m.Entries.Flush(&j.Entries)
	cursors := j.Entries.Cursors
	if m.Level() < Level2 { // whose retention knew nothing of them
		j.Entries.Cursors = nil
	}
	m.Entries.Trim(&j.Entries, m.now, limit, releaser{m})
	j.Entries.Cursors = cursors
	switch {
	case j.Entries.Count > 0 || m.VHosts[j.VHost].Queues[j.Queue] != nil:
		j.Entries.EndsAt = 0
	case len(cursors) == 0 || m.Level() < Level2 || j.Entries.EndsAt != 0 && j.Entries.EndsAt <= m.now:
		m.removeJournal(j)
		return
	case j.Entries.EndsAt == 0:
		j.Entries.EndsAt = m.now + cursorsWaitMillis
	}
	m.countJournal(j, j.bytes(), len(cursors))
	if !j.changed {
		j.changed, m.changedJournals = true, append(m.changedJournals, j)
		m.summaryBytes += RecordBytes + len(j.Queue) + len(cursors)*RecordBytes
	}
	m.journalChanged(j)
}

func (m *Machine) removeJournal(j *Journal) {
	if j.Entries.Count > 0 {
		m.deleteLater(j.Entries.Prefix, leftover{Journal: true})
	}
	m.meta.LookupFloor = max(m.meta.LookupFloor, j.Entries.LastID)
	m.countJournal(j, 0, 0)
	delete(m.VHosts[j.VHost].Journals, j.Queue)
	m.db.Delete(nameKey(tableJournal, j.VHost, j.Queue))
	m.journalChanged(j)
}

// A TendJournal does to a journal whichever of these things it names, and then enforces retention.
type TendJournal struct {
	VHost string `cbor:"1,keyasint"`
	Queue string `cbor:"2,keyasint"`
	// Retention replaces the journal's.
	Retention *journal.Retention `cbor:"3,keyasint,omitempty"`
	// Cursor is made if need be, and advanced to CursorID.
	Cursor   string `cbor:"4,keyasint,omitempty"`
	CursorID uint64 `cbor:"5,keyasint,omitempty"`
	// Take removes the entries with these lookup ids. Purge removes all.
	Take  []uint64 `cbor:"6,keyasint,omitempty"`
	Purge bool     `cbor:"7,keyasint,omitempty"`

	// From level 2 on.

	// MoveOnly keeps Cursor from being made, so that a late ack does not bring a deleted one back.
	MoveOnly bool `cbor:"8,keyasint,omitempty"`
	// DeleteCursor names a cursor to forget.
	DeleteCursor string `cbor:"9,keyasint,omitempty"`
	// Trim is the weight of the entries that it may trim. If that is 0, it trims only a few that hold no blob.
	Trim int `cbor:"10,keyasint,omitempty"`

	// Removals is the cost of Take, which only the leader knows. It is not in the log.
	Removals Cost `cbor:"-"`
}

func (*TendJournal) kind() kind { return kindTendJournal }

func (c *TendJournal) apply(m *Machine) error {
	v := m.VHosts[c.VHost]
	if v == nil || v.Journals[c.Queue] == nil && (c.Cursor == "" || c.MoveOnly || v.Queues[c.Queue] == nil) {
		return nil
	}
	j := m.openJournal(v, c.Queue)
	if known := j.Entries.HasCursor(c.Cursor); c.Cursor != "" && (known || !c.MoveOnly) {
		if !known && len(j.Entries.Cursors) >= MaxCursors {
			return refusal.Errorf(refusal.Invalid, "the journal of queue '%s' already has its limit of %d cursors", c.Queue, MaxCursors)
		}
		j.Entries.MoveCursor(c.Cursor, c.CursorID)
	}
	if c.DeleteCursor != "" {
		j.Entries.DeleteCursor(c.DeleteCursor)
	}
	if c.Retention != nil && suitsQueue(c.Retention, v.Queues[c.Queue]) {
		j.Entries.Retention = *c.Retention
	}
	for _, id := range c.Take {
		if e, ok := m.Entries.Remove(&j.Entries, id); ok && !e.Stripped {
			m.dropReferences(e.Shared, e.Envelope)
		}
	}
	if c.Purge {
		m.result.Count = j.Entries.Count
		m.deleteLater(j.Entries.Prefix, leftover{Journal: true})
		j.Entries.Purge(m.newID())
	}
	if c.Trim > 0 {
		m.trim(j, c.Trim)
	} else {
		m.trimInPassing(j, 0, sliceRecords)
	}
	return nil
}
