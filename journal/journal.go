package journal

import (
	"maps"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// Suffix makes the name under which a queue's journal is read, and by which permissions know it.
const Suffix = ";journal"

// QueueOf returns the queue whose journal has the name.
func QueueOf(name string) (_ string, ok bool) { return strings.CutSuffix(name, Suffix) }

// An EffectKind is something that a journal asks its caller to do.
type EffectKind uint8

// The kinds.
const (
	// Deliver sends the Envelope of the entry LookupID to the Consumer, which has been charged for it.
	Deliver EffectKind = iota
	// Revoke cancels the Consumer, whose journal or cursor is gone.
	Revoke
	// MoveCursor stores LookupID as the place of the Consumer's Cursor.
	MoveCursor
	// Trim stores the queue's retention, and enforces it on entries of this Weight. [Journal.Trimmed] follows.
	Trim
	// AwaitTurn has the journal tended again once it MayTrim.
	AwaitTurn
	// AwaitSearch has the journal tended again once its caller is not Busy.
	AwaitSearch
	// WakeAt has the journal tended again no later than At.
	WakeAt
)

// An Effect is one thing to do. Its kind says which fields it has.
type Effect struct {
	Kind        EffectKind
	Redelivered bool
	Consumer    *queue.Consumer
	LookupID    uint64
	// Envelope is valid only as long as the store's transaction.
	Envelope message.Envelope
	// LinkBytes is what the Consumer has reserved for a delivery.
	LinkBytes int
	Cursor    string
	Weight    int
	At        int64
}

// Conditions are what a journal must be told of the world outside it.
type Conditions struct {
	// Now is in Unix milliseconds.
	Now int64
	// Stored is the journal's summary, which is empty while it is unused.
	Stored *Summary
	// Retention is what the queue's settings ask for, or nil if the journal has outlived its queue.
	Retention *Retention
	// Stream is set if the queue is one.
	Stream Stream
	// MayTrim means that there is room in the log for that.
	MayTrim bool
	// Busy means that other journals have searched enough for now, so spies must wait.
	Busy bool
}

// A Journal is the readers of one journal while one leader lasts. It is not safe for concurrent use.
//
// There are two kinds. A [Spy] follows the entries and takes none, so it cannot hold up the queue or
// another spy. basic.get is handed the oldest entry, which it holds until its ack takes that out.
//
// Its other methods only note an event. After any of them, or a change to the store, the caller is to call Tend.
type Journal struct {
	store *Store
	spies []*Spy
	// nextSpy is the index at which serveSpies last ran out of time.
	nextSpy int
	// searches counts those of the last Tend.
	searches int
	// moved has the spies whose cursors are yet to be stored, and that may have left since.
	moved []*Spy

	// held has the entries that basic.get has handed out, all of them above lostID.
	held   map[uint64]struct{}
	lostID uint64
	// gotID is the highest lookup id that basic.get has handed out. It goes oldest first.
	gotID uint64

	trim trimming
}

// New returns a journal with no reader.
func New(store *Store) *Journal { return &Journal{store: store, held: map[uint64]struct{}{}} }

// Tend gives spies what they can take, stores their places, and enforces retention. It appends what is to be done to effects.
func (j *Journal) Tend(c Conditions, effects []Effect) []Effect {
	exists := c.Retention != nil || c.Stored.Count > 0
	for _, s := range j.spies {
		if !exists || s.cursor != "" && !c.Stored.HasCursor(s.cursor) || s.stream != nil && s.stream.ID != c.Stream.ID {
			s.consumer.Cancelled = true
			effects = append(effects, Effect{Kind: Revoke, Consumer: s.consumer})
		}
	}
	if c.Stored.LostID != j.lostID {
		j.lostID = c.Stored.LostID
		maps.DeleteFunc(j.held, func(id uint64, _ struct{}) bool { return id <= j.lostID })
	}
	return j.enforceRetention(c, j.storeCursors(j.serveSpies(c, effects)))
}

// Searches returns how often the last Tend has searched the store for spies.
func (j *Journal) Searches() int { return j.searches }

// Ready counts the entries that basic.get can hand out.
func (j *Journal) Ready(stored *Summary) int64 { return max(0, stored.Count-int64(len(j.held))) }

// Get delivers the oldest entry that no one holds, if there is one. It fails if that does not fit c's frames.
func (j *Journal) Get(c *queue.Consumer, stored *Summary, effects []Effect) (_ []Effect, err error) {
	j.store.Scan(stored, 0, nil, func(entry Entry) bool {
		if _, held := j.held[entry.LookupID]; held {
			return true
		}
		envelope := entry.AsRead(false)
		if !c.Connection.Fits(envelope.Properties) {
			err = c.Connection.TooWide(envelope.Properties)
			return false
		}
		j.held[entry.LookupID] = struct{}{}
		effects = deliver(effects, c, &entry, envelope, entry.LookupID <= j.gotID)
		j.gotID = max(j.gotID, entry.LookupID)
		return false
	})
	return effects, err
}

// Hold takes up an entry that an earlier leader's Get has delivered, and reports whether no one else has it.
func (j *Journal) Hold(lookupID uint64) bool {
	_, held := j.held[lookupID]
	j.held[lookupID], j.gotID = struct{}{}, max(j.gotID, lookupID)
	return !held
}

// LetGo ends the hold on an entry that Get delivered, which has been taken out or is to come again.
func (j *Journal) LetGo(lookupID uint64) { delete(j.held, lookupID) }

func deliver(effects []Effect, c *queue.Consumer, entry *Entry, envelope message.Envelope, again bool) []Effect {
	reserved := c.Charge(len(envelope.Properties)+len(envelope.Body), envelope.Size)
	return append(effects, Effect{Kind: Deliver, Consumer: c, LookupID: entry.LookupID, At: entry.ConsumedAt, Envelope: envelope, Redelivered: again, LinkBytes: reserved})
}

// AsRead returns the entry as its readers see it. gap says that entries before it are lost to the reader.
func (e Entry) AsRead(gap bool) message.Envelope {
	envelope := message.Decode(e.Envelope)
	if e.Stripped {
		envelope.DropBlobs()
	}
	properties := envelope.Parsed()
	properties.Headers = properties.Headers.
		Without(message.HeaderLookupID, message.HeaderConsumedAt, message.HeaderConsumedBy, message.HeaderJournalGap, message.HeaderHeadersDropped).
		Append(message.HeaderLookupID, field.Int64(int64(e.LookupID))).
		Append(message.HeaderConsumedAt, field.Int64(e.ConsumedAt)).
		Append(message.HeaderConsumedBy, field.String(string(e.ConsumedBy)))
	if gap {
		properties.Headers = properties.Headers.Append(message.HeaderJournalGap, field.Bool(true))
	}
	envelope.Properties = properties.Append(nil)
	return envelope
}
