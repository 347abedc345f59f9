package state

import (
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A stream is a queue whose messages go into its journal as they become due. Only deferred ones wait in the queue itself.

// The argument, and its value, that make a queue a stream.
const (
	TypeArgument = "x-queue-type"
	StreamType   = "stream"
)

const (
	// streamTrims is how many entries each new one may push out, so that retention keeps up with any publisher.
	streamTrims = 2
	// StreamRecords is what a message costs in a stream, beyond what it would in a queue.
	StreamRecords = entryRecords + streamTrims*trimRecords
)

// IsStream reports whether the definition is that of a stream.
func (d *QueueDef) IsStream() bool {
	v, _ := d.Arguments.Get(TypeArgument)
	named, _ := v.Text()
	return named == StreamType
}

// AsStream returns q as its journal knows it.
func (q *Queue) AsStream() journal.Stream {
	return journal.Stream{ID: q.ID, Base: q.StreamBase, Paused: q.PausedAt != 0}
}

// StreamLength counts the messages of a stream, and is 0 for any other queue.
func (m *Machine) StreamLength(q *Queue) int64 {
	if j := m.Journal(q.VHost, q.Name); q.Stream && j != nil {
		return q.AsStream().Length(&j.Entries)
	}
	return 0
}

// openStream leaves the entries of an earlier queue of the name where they are, before the first offset.
func (m *Machine) openStream(q *Queue) {
	j := m.openJournal(m.VHosts[q.VHost], q.Name)
	j.Entries.Retention = journal.KeepAll
	q.Stream, q.StreamBase = true, j.Entries.LastID
	m.trim(j, 0)
}

// appendToStream has the entry take over the message's references.
func (m *Machine) appendToStream(q *Queue, msg queue.Message) {
	j := m.openJournal(m.VHosts[q.VHost], q.Name)
	entry := journal.Entry{ConsumedAt: m.now, Tag: journal.StreamTag(msg.Envelope), Envelope: msg.Envelope, Shared: msg.Shared, Arrival: msg.Arrival}
	if message.ClaimBytesOf(msg.Envelope) > 0 { // its blobs may be yet to enter the state
		entry.BlobBytes = max(0, msg.Size-int64(len(message.Decode(msg.Envelope).Body)))
	}
	m.Entries.Append(&j.Entries, entry)
	if j.Entries.Count > q.AsStream().Length(&j.Entries) { // the earlier queue's entries share blocks, which cost more to trim
		m.trim(j, 0)
	} else {
		m.trim(j, streamTrims)
	}
}

// streamPromoted moves a message that has become due on into its stream.
func (m *Machine) streamPromoted(q *Queue, msg queue.Message) {
	m.Messages.Remove(&q.Messages, msg.Position)
	m.settleID(q, msg, true)
	m.appendToStream(q, msg)
}

// suitsQueue reports whether a retention is for the kind of queue that has the journal's name. A command can outlive its queue.
func suitsQueue(r *journal.Retention, q *Queue) bool { return r.OfStream == (q != nil && q.Stream) }
