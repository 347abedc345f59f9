package admin

import (
	"bytes"
	"cmp"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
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
	// Offset is nil unless it is a stream's message, which no one need have consumed.
	Offset *int64
}

// asPeeked adds the offset to an entry of a stream, which may be nil.
func asPeeked(entry journal.Entry, stream *leader.Queue) JournalEntry {
	e := JournalEntry{entry.LookupID, entry.ConsumedAt, string(entry.ConsumedBy), entry.Stripped, entry.Arrival, entry.AsRead(false), nil}
	if stream != nil && entry.LookupID > stream.StreamBase {
		e.Offset = new(stream.AsStream().Offset(entry.LookupID - 1))
		e.Envelope.SetHeaders(field.Table(nil).Append(message.HeaderStreamOffset, field.Int64(*e.Offset)))
	}
	return e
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
		stream, indexed := j.Stream(), filter.Tags
		if stream != nil { // whose index is of filter values
			indexed = nil
		}
		s.l.State.Entries.Scan(j.Entries(), after, indexed, func(entry journal.Entry) bool {
			after = entry.LookupID
			budget--
			if envelope := message.Decode(entry.Envelope); filter.selects(&envelope) && p.room(len(entry.Envelope)) {
				entry.Envelope = bytes.Clone(entry.Envelope)
				p.items = append(p.items, asPeeked(entry, stream))
			}
			return !p.more && budget > 0
		})
		return p.more || budget > 0, nil
	})
	return p.items, p.more, err
}
