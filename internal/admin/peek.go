package admin

import (
	"bytes"
	"cmp"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/journal"
)

// A JournalEntry is a copy of an entry. Its envelope has the headers that a spy would see.
type JournalEntry struct {
	LookupID    uint64
	ConsumedAt  int64
	ConsumedBy  string
	BodyDropped bool
	Arrival     uint64
	Envelope    message.Envelope
}

// Newest returns the highest lookup id that the journal of the named queue has given, or 0.
func (s *Session) Newest(name string) (uint64, error) {
	return leader.Ask(s.Do, func() (uint64, error) {
		j, err := s.FindJournal(name, access.Read)
		if err != nil {
			return 0, err
		}
		return j.Entries().LastID, nil
	})
}

// Peek returns a page of the journal of the named queue, from the entry that follows the lookup id
// after, and reports whether more follow.
func (s *Session) Peek(name string, filter Filter, after uint64, limit int) (found []JournalEntry, more bool, err error) {
	p := page[JournalEntry]{limit: limit}
	err = s.inSlices(func(budget int) (bool, error) {
		j, err := s.FindJournal(name, access.Read)
		if err = cmp.Or(err, filter.abandoned()); err != nil {
			return true, err
		}
		s.l.State.Entries.Scan(j.Entries(), after, filter.Tags, func(entry journal.Entry) bool {
			after = entry.LookupID
			budget--
			if envelope := message.Decode(entry.Envelope); filter.selects(&envelope) && p.room(len(entry.Envelope)) {
				entry.Envelope = bytes.Clone(entry.Envelope)
				p.items = append(p.items, JournalEntry{entry.LookupID, entry.ConsumedAt, string(entry.ConsumedBy), entry.Stripped, entry.Arrival, entry.AsRead(false)})
			}
			return !p.more && budget > 0
		})
		return p.more || budget > 0, nil
	})
	return p.items, p.more, err
}
