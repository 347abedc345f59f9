package engine

import (
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/journal"
)

// A liveJournal is the readers of a journal, which need not have been used yet.
type liveJournal struct {
	schedule
	e     *Engine
	vhost *vhost
	queue string
	spies []*spy
	// nextSpy is the index at which serveSpies last ran out of time.
	nextSpy int
	// held has the entries that basic.get has handed out, all of them above lostID.
	held   map[uint64]struct{}
	lostID uint64
	// gotID is the highest lookup id that basic.get has handed out. It goes oldest first.
	gotID    uint64
	trimming bool
	// trimWeight is what the next trim may take.
	trimWeight int
}

func (e *Engine) journal(v *state.VHost, queue string) *liveJournal {
	name := state.Name{VHost: v.Name, Name: queue}
	j := e.journals[name]
	if j == nil || j.vhost.VHost != v {
		j = &liveJournal{e: e, vhost: e.vhost(v), queue: queue, held: map[uint64]struct{}{}}
		e.journals[name] = j
	}
	return j
}

// findJournal returns the journal of the named queue, or of a deleted one whose entries remain.
func (s *Session) findJournal(queue string, a access) (*liveJournal, error) {
	if err := s.permit(a, "queue", queue+JournalSuffix); err != nil {
		return nil, err
	}
	if !s.vhost.hasJournal(queue) {
		return nil, state.NotFound("queue", queue+JournalSuffix, s.vhost.Name)
	}
	return s.e.journal(s.vhost.VHost, queue), nil
}

// hasJournal is false for a journal of which only the cursors are left.
func (v *vhost) hasJournal(queue string) bool {
	stored := v.Journals[queue]
	return v.Queues[queue] != nil || stored != nil && stored.Entries.Count > 0
}

// entries returns the journal's summary, which is empty if it is unused.
func (j *liveJournal) entries() *journal.Journal {
	if stored := j.vhost.Journals[j.queue]; stored != nil {
		return &stored.Entries
	}
	return &journal.Journal{}
}

func (j *liveJournal) ready() int64 { return max(0, j.entries().Count-int64(len(j.held))) }

// command returns one that keeps the journal's retention up with its queue's settings.
func (j *liveJournal) command() *state.TendJournal {
	c := &state.TendJournal{VHost: j.vhost.Name, Queue: j.queue}
	if q := j.vhost.queue(j.queue); q != nil {
		retention := q.settings.Retention
		c.Retention = &retention
	}
	return c
}

func (j *liveJournal) tend() {
	j.revokeStrandedSpies()
	e, stored := j.e, j.vhost.Journals[j.queue]
	if stored == nil {
		if j.vhost.Queues[j.queue] == nil {
			e.cancelTimer(j)
			if name := (state.Name{VHost: j.vhost.Name, Name: j.queue}); e.journals[name] == j {
				delete(e.journals, name)
			}
		}
		return
	}
	if lost := stored.Entries.LostID; lost != j.lostID {
		j.lostID = lost
		maps.DeleteFunc(j.held, func(id uint64, _ struct{}) bool { return id <= lost })
	}
	j.serveSpies(&stored.Entries)
	j.enforceRetention(&stored.Entries)
}

// revokeStrandedSpies cancels the spies whose journal or cursor is gone.
func (j *liveJournal) revokeStrandedSpies() {
	exists, entries := j.vhost.hasJournal(j.queue), j.entries()
	for _, s := range slices.Backward(j.spies) { // revoking one moves only those behind it
		if name := s.consumer.settings.Cursor; !exists || name != "" && !entries.HasCursor(name) {
			s.consumer.revoke()
		}
	}
}

// enforceRetention sets no alarm while a cursor holds the age limit back: its next move touches the journal.
func (j *liveJournal) enforceRetention(entries *journal.Journal) {
	e, q := j.e, j.vhost.queue(j.queue)
	at, ok := entries.NextTrim()
	if entries.EndsAt != 0 {
		at, ok = entries.EndsAt, true
	}
	switch {
	case j.trimming:
	case ok && at <= e.now() || q != nil && (q.settings.Retention != entries.Retention || entries.EndsAt != 0):
		if e.takeTurn(j) {
			j.trim(j.entries())
		}
	case ok:
		// Entries age out one by one. Waiting a moment lets one command take many.
		e.wakeAt(j, max(at, e.now()+min(tickMillis, entries.Retention.MaxAgeMillis)))
	}
}

// trim asks for a small slice, so that many journals can be trimmed in one entry, and for larger ones while it falls behind.
func (j *liveJournal) trim(entries *journal.Journal) {
	const least, most = 16, 1024
	e, command, before := j.e, j.command(), *entries
	j.trimming, command.Trim = true, max(j.trimWeight, least)
	e.propose(command, op{bulk: true, done: func(*state.Result) {
		at, due := entries.NextTrim()
		switch stuck := entries.LostID == before.LostID && entries.StrippedID == before.StrippedID; {
		case !due || at > e.now():
			j.trimWeight = command.Trim / 2
		case stuck: // on an entry that weighs more than a slice
			j.trimWeight = min(2*command.Trim, 16*most)
		default:
			j.trimWeight = min(2*command.Trim, max(most, command.Trim/2))
		}
		j.trimming = false
	}})
}

// envelopeOf returns an entry as its readers see it.
func envelopeOf(entry journal.Entry, gap bool) message.Envelope {
	envelope := message.Decode(entry.Envelope)
	if entry.Stripped {
		envelope.DropBlobs()
	}
	properties := envelope.Parsed()
	properties.Headers = properties.Headers.
		Without(message.HeaderLookupID, message.HeaderConsumedAt, message.HeaderConsumedBy, message.HeaderJournalGap, message.HeaderHeadersDropped).
		Append(message.HeaderLookupID, field.Int64(int64(entry.LookupID))).
		Append(message.HeaderConsumedAt, field.Int64(entry.ConsumedAt)).
		Append(message.HeaderConsumedBy, field.String(string(entry.ConsumedBy)))
	if gap {
		properties.Headers = properties.Headers.Append(message.HeaderJournalGap, field.Bool(true))
	}
	envelope.Properties = properties.Append(nil)
	return envelope
}

// receive hands out the oldest entry that no one holds.
func (c *consumer) receive(queue string) (got bool, err error) {
	s := c.ch.session
	if err := s.permit(permitConfigure, "queue", c.source); err != nil {
		return false, err
	}
	j, err := s.findJournal(queue, permitRead)
	if err != nil {
		return false, err
	}
	s.e.m.Entries.Scan(j.entries(), 0, nil, func(entry journal.Entry) bool {
		if _, held := j.held[entry.LookupID]; held {
			return true
		}
		envelope := envelopeOf(entry, false)
		if !s.fits(envelope.Properties) {
			err = refusal.Errorf(refusal.Invalid, "%s", s.tooWide(envelope.Properties))
			return false
		}
		got, j.held[entry.LookupID] = true, struct{}{}
		c.send(delivery{journal: j, lookupID: entry.LookupID, at: s.e.now()}, &envelope, entry.LookupID <= j.gotID)
		j.gotID = max(j.gotID, entry.LookupID)
		return false
	})
	return got, err
}

// settle ends the delivery of an entry. A spy is done with it or wants it again. Only an ack of
// basic.get takes it out.
func (j *liveJournal) settle(d delivery, done, acked bool) {
	id := d.lookupID
	switch {
	case d.consumer.spy != nil:
		d.consumer.spy.settle(id, done)
	case acked:
		c := j.command()
		entry, _ := j.e.m.Entries.Get(j.entries(), id)
		c.Take, c.Removals = []uint64{id}, state.EntryCost(entry.Envelope)
		j.e.proposeLazily(c, op{session: d.consumer.ch.session, done: func(*state.Result) { delete(j.held, id) }})
	default:
		delete(j.held, id)
	}
}
