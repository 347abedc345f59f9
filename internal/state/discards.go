package state

import (
	"cmp"
	"math"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A discard is a message that is gone without having been consumed or passed on. The command that
// removes a message also counts it, so no crash can come between the two. What never enters a queue
// has no such command, and arrives in a NoteDiscards.

// A DiscardReason is why a message was discarded.
type DiscardReason string

// The reasons.
const (
	Unroutable DiscardReason = "unroutable"
	Expired    DiscardReason = "expired"
	OverLimit  DiscardReason = "over-limit"
	Rejected   DiscardReason = "rejected"
	Duplicate  DiscardReason = "duplicate"
	Purged     DiscardReason = "purged"
)

// DiscardReasons lists them.
var DiscardReasons = []DiscardReason{Unroutable, Expired, OverLimit, Rejected, Duplicate, Purged}

const (
	// DiscardsPerSource is how many records each source keeps, so that a flood at one does not push out the others'.
	DiscardsPerSource = 100
	// discardSources is how many sources of one virtual host have a log: those most recently affected.
	discardSources = 1000
)

// A Source is the queue or the exchange of a virtual host at which something happened.
type Source struct {
	Exchange bool   `cbor:"1,keyasint"`
	Name     string `cbor:"2,keyasint"`
}

// A Discard is the record of one. It has neither the body nor the headers.
type Discard struct {
	At            int64         `cbor:"1,keyasint"`
	Reason        DiscardReason `cbor:"2,keyasint"`
	Size          int64         `cbor:"3,keyasint"`
	Exchange      string        `cbor:"4,keyasint,omitempty"`
	RoutingKey    string        `cbor:"5,keyasint,omitempty"`
	MessageID     string        `cbor:"6,keyasint,omitempty"`
	CorrelationID string        `cbor:"7,keyasint,omitempty"`
	Type          string        `cbor:"8,keyasint,omitempty"`
	// ReceivedID names the message that caused it, and Arrival is its place among all.
	ReceivedID string `cbor:"9,keyasint,omitempty"`
	Arrival    uint64 `cbor:"10,keyasint,omitempty"`
}

// NewDiscard returns the record of a message.
func NewDiscard(at int64, reason DiscardReason, e *message.Envelope, arrival uint64) Discard {
	p := e.Parsed()
	header, _ := p.Headers.Get(message.HeaderReceivedID)
	cause, _ := header.Text()
	if len(cause) > math.MaxUint8 { // no message has so long an id
		cause = ""
	}
	return Discard{
		At: at, Reason: reason, Size: e.Size, Exchange: string(e.Exchange), RoutingKey: string(e.RoutingKey),
		MessageID: string(p.MessageID), CorrelationID: string(p.CorrelationID), Type: string(p.Type), ReceivedID: cause, Arrival: arrival,
	}
}

// A Tally counts discards, and faults in routing. Its zero value is ready for use.
type Tally struct {
	Discards map[DiscardReason]int64 `cbor:"1,keyasint,omitempty"`
	// Faults counts unroutable messages, and the loops and missing alternates that messages met. It also
	// counts the unroutable ones by their fates, unless that was to be discarded.
	Faults map[exchange.Outcome]int64 `cbor:"2,keyasint,omitempty"`
	// Of the latest unroutable message.
	UnroutableAt  int64  `cbor:"3,keyasint,omitempty"`
	UnroutableKey string `cbor:"4,keyasint,omitempty"`
}

// The fates of an unroutable message that is no discard of its exchange.
const (
	FateReturned   exchange.Outcome = "returned"
	FateKept       exchange.Outcome = "kept"
	FateDeadLetter exchange.Outcome = "dead-letter" // its queue has discarded or parked it
)

// CountDiscards adds some.
func (t *Tally) CountDiscards(reason DiscardReason, count int64) { addTo(&t.Discards, reason, count) }

// CountFaults adds some.
func (t *Tally) CountFaults(outcome exchange.Outcome, count int64) { addTo(&t.Faults, outcome, count) }

func addTo[K comparable](counts *map[K]int64, key K, count int64) {
	if *counts == nil {
		*counts = map[K]int64{}
	}
	(*counts)[key] += count
}

// Add adds a later tally.
func (t *Tally) Add(later *Tally) {
	for reason, count := range later.Discards {
		t.CountDiscards(reason, count)
	}
	for outcome, count := range later.Faults {
		t.CountFaults(outcome, count)
	}
	if later.UnroutableAt != 0 {
		t.UnroutableAt, t.UnroutableKey = later.UnroutableAt, later.UnroutableKey
	}
}

// A DiscardLog is the tally of one source. Its latest records stay on disk, in a ring.
type DiscardLog struct {
	VHost  string `cbor:"1,keyasint"`
	Source Source `cbor:"2,keyasint"`
	Tally  Tally  `cbor:"3,keyasint"`
	// ID is the prefix of the records' keys, and Recorded counts all that the ring has been given.
	ID       uint64 `cbor:"4,keyasint"`
	Recorded uint64 `cbor:"5,keyasint"`
	// Turn orders the logs by their last use.
	Turn uint64 `cbor:"6,keyasint"`

	changed, removed bool // since the last checkpoint
}

// discardTotals outlive the logs and the virtual hosts.
type discardTotals struct {
	Tally    Tally  `cbor:"1,keyasint"`
	LastTurn uint64 `cbor:"2,keyasint"`

	changed bool // since the last checkpoint
}

// DiscardTotals returns the tally of the whole cluster, which the caller must not change.
func (m *Machine) DiscardTotals() *Tally { return &m.discards.Tally }

// DiscardLog returns that of a source, or nil.
func (v *VHost) DiscardLog(source Source) *DiscardLog {
	if v.discards == nil {
		return nil
	}
	log, _ := v.discards.Peek(source)
	return log
}

// DiscardLogs returns them all, the least recently used first.
func (v *VHost) DiscardLogs() []*DiscardLog {
	if v.discards == nil {
		return nil
	}
	return v.discards.Values()
}

// HasMostDiscardLogs reports whether a further source would push out the log of another.
func (v *VHost) HasMostDiscardLogs() bool {
	return v.discards != nil && v.discards.Len() == discardSources
}

func (v *VHost) addDiscardLog(log *DiscardLog) {
	if v.discards == nil {
		v.discards, _ = simplelru.NewLRU[Source, *DiscardLog](discardSources, nil) // fails only on a size below 1
	}
	v.discards.Add(log.Source, log)
}

func (m *Machine) loadDiscards() {
	m.discards = discardTotals{}
	loadTable(m, tableDiscardTotals, func(totals discardTotals) { m.discards = totals })
	var logs []*DiscardLog
	loadTable(m, tableDiscardLog, func(log *DiscardLog) { logs = append(logs, log) })
	slices.SortFunc(logs, func(a, b *DiscardLog) int { return cmp.Compare(a.Turn, b.Turn) })
	for _, log := range logs {
		m.VHosts[log.VHost].addDiscardLog(log)
	}
}

func (log *DiscardLog) recordKey(n uint64) []byte {
	return numberKey(tableDiscard, log.ID, n%DiscardsPerSource)
}

// Discards returns the records of a log, oldest first.
func (m *Machine) Discards(log *DiscardLog) (records []Discard) {
	for n := log.Recorded - min(log.Recorded, DiscardsPerSource); n < log.Recorded; n++ {
		key := log.recordKey(n)
		records = append(records, unmarshal[Discard](m, key, m.db.Get(key)))
	}
	return records
}

// addToTotals counts what has no log, because its virtual host is gone.
func (m *Machine) addToTotals(tally *Tally) {
	m.discards.Tally.Add(tally)
	m.discards.Tally.UnroutableKey = "" // which is for those who may see its virtual host
	m.discards.changed = true
}

func (m *Machine) storeDiscardLogs() {
	for _, log := range m.changedLogs {
		log.changed = false
		if !log.removed {
			store(m, numberKey(tableDiscardLog, log.ID), log)
		}
	}
	if m.discards.changed {
		m.discards.changed = false
		store(m, []byte{tableDiscardTotals}, m.discards)
	}
}

func (m *Machine) addToLog(v *VHost, source Source, tally *Tally, records []Discard) {
	log := v.DiscardLog(source)
	if log == nil {
		if v.HasMostDiscardLogs() {
			_, oldest, _ := v.discards.RemoveOldest()
			m.removeDiscardLog(oldest)
		}
		log = &DiscardLog{VHost: v.Name, Source: source, ID: m.newID()}
	}
	v.addDiscardLog(log)
	m.discards.LastTurn++
	log.Turn = m.discards.LastTurn
	log.Tally.Add(tally)
	for _, record := range records {
		store(m, log.recordKey(log.Recorded), record)
		log.Recorded++
	}
	if !log.changed {
		log.changed, m.changedLogs = true, append(m.changedLogs, log)
		m.summaryBytes += 2 * RecordBytes
	}
	m.addToTotals(tally)
}

func (m *Machine) removeDiscardLog(log *DiscardLog) {
	log.removed = true
	m.db.Delete(numberKey(tableDiscardLog, log.ID))
	if log.Recorded > 0 {
		m.deleteLater(log.ID, leftover{Table: tableDiscard})
	}
}

// discard counts messages of a queue, and records those of them that are given.
func (m *Machine) discard(q *Queue, reason DiscardReason, count int64, messages ...queue.Message) {
	if count == 0 || m.Level() < Level2 {
		return
	}
	var records []Discard
	for _, stored := range messages[max(0, len(messages)-DiscardsPerSource):] {
		envelope := message.Decode(stored.Envelope)
		records = append(records, NewDiscard(m.now, reason, &envelope, stored.Arrival))
	}
	m.addToLog(m.VHosts[q.VHost], Source{Name: q.Name}, &Tally{Discards: map[DiscardReason]int64{reason: count}}, records)
}

// discardAll counts messages that q is losing at one stroke, and records the first of those on their key prefix.
func (m *Machine) discardAll(q *Queue, prefix *queue.Summary, count int64) {
	var first []queue.Message
	gather := func(msg queue.Message) bool {
		first = append(first, msg)
		return len(first) < DiscardsPerSource
	}
	if prefix.Count > 0 {
		m.Messages.Due(prefix, queue.First, gather)
	}
	if len(first) < DiscardsPerSource {
		m.Messages.Deferred(prefix, queue.Position{}, gather)
	}
	m.discard(q, Purged, count, first...)
}

// discardVHost counts the messages of a virtual host that is being deleted, and deletes its logs.
func (m *Machine) discardVHost(v *VHost) {
	if m.Level() < Level2 {
		return
	}
	var tally Tally
	for _, q := range v.Queues {
		tally.CountDiscards(Purged, q.Messages.Count+q.Messages.Deferred)
	}
	m.addToTotals(&tally)
	for _, log := range v.DiscardLogs() {
		m.removeDiscardLog(log)
	}
}

// A NoteDiscards adds what the leader has gathered of messages that entered no queue.
type NoteDiscards struct {
	Notes []DiscardNote `cbor:"1,keyasint"`
}

// A DiscardNote is what has been gathered of one source.
type DiscardNote struct {
	VHost string `cbor:"1,keyasint"`
	// VHostID keeps the note from a later virtual host of the same name.
	VHostID uint64    `cbor:"2,keyasint"`
	Source  Source    `cbor:"3,keyasint"`
	Tally   Tally     `cbor:"4,keyasint"`
	Records []Discard `cbor:"5,keyasint,omitempty"` // oldest first
}

func (*NoteDiscards) kind() kind { return kindNoteDiscards }

func (c *NoteDiscards) apply(m *Machine) error {
	for _, note := range c.Notes {
		if v := m.VHosts[note.VHost]; v != nil && v.ID == note.VHostID {
			m.addToLog(v, note.Source, &note.Tally, note.Records)
		} else {
			m.addToTotals(&note.Tally)
		}
	}
	return nil
}
