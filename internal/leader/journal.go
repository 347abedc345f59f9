package leader

import (
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

type journalCore = journal.Journal

// A Journal joins a queue's name to the core that decides for its journal, which need not have been
// used yet, and carries out what that decides.
type Journal struct {
	*journalCore
	agenda
	l     *Leader
	host  *VHost
	queue string
	// putOff means that it is among those of searching.
	putOff bool
}

// maxSearches bounds the searches and deliveries that all journals together make between two flushes.
const maxSearches = 4096

// searching shares that among them, since one publish to many streams wakes the readers of all.
type searching struct {
	spent  int
	putOff []*Journal // the first to wait first
}

// resumeSearches serves the readers that have waited.
func (l *Leader) resumeSearches() {
	s := &l.searching
	for len(s.putOff) > 0 && s.spent < maxSearches {
		j := s.putOff[0]
		s.putOff[0], s.putOff = nil, s.putOff[1:]
		j.putOff = false
		j.tend()
	}
	if len(s.putOff) > 0 {
		l.TickSoon()
	}
}

// Journal returns that of the named queue.
func (v *VHost) Journal(queue string) *Journal {
	j := v.OpenJournal(queue)
	if j == nil {
		j = &Journal{journalCore: journal.New(v.l.State.Entries), l: v.l, host: v, queue: queue}
		v.l.journals[state.Name{VHost: v.Name, Name: queue}] = j
	}
	return j
}

// OpenJournal returns nil unless Journal has been asked for it.
func (v *VHost) OpenJournal(queue string) *Journal {
	if j := v.l.journals[state.Name{VHost: v.Name, Name: queue}]; j != nil && j.host == v {
		return j
	}
	return nil
}

// HasJournal is false for a journal of which only the cursors are left.
func (v *VHost) HasJournal(queue string) bool {
	stored := v.Journals[queue]
	return v.Queues[queue] != nil || stored != nil && stored.Entries.Count > 0
}

// Entries returns the journal's summary, which is empty if it is unused.
func (j *Journal) Entries() *journal.Summary {
	if stored := j.host.Journals[j.queue]; stored != nil {
		return &stored.Entries
	}
	return &journal.Summary{}
}

// Command returns one that keeps the journal's retention up with its queue's settings.
func (j *Journal) Command() *state.TendJournal {
	return &state.TendJournal{VHost: j.host.Name, Queue: j.queue, Retention: j.retention()}
}

func (j *Journal) retention() *journal.Retention {
	if q := j.host.Queue(j.queue); q != nil {
		return &q.Settings.Retention
	}
	return nil
}

// Touch has the journal tended at the next flush.
func (j *Journal) Touch() { j.l.touch(j) }

func (j *Journal) tend() {
	l := j.l
	c := journal.Conditions{Now: l.Now(), Stored: j.Entries(), Retention: j.retention(), MayTrim: l.HasTurn(), Busy: l.searching.spent >= maxSearches}
	if q := j.Stream(); q != nil {
		c.Stream = q.AsStream()
	}
	l.journalEffects = j.Tend(c, l.journalEffects[:0])
	l.searching.spent += j.Searches() + len(l.journalEffects)
	j.carryOut(l.journalEffects)
	clear(l.journalEffects)
	if j.host.Journals[j.queue] == nil && c.Retention == nil {
		l.cancelTimer(j)
		if j.host.OpenJournal(j.queue) == j {
			delete(l.journals, state.Name{VHost: j.host.Name, Name: j.queue})
		}
	}
}

// Get delivers the oldest entry that no one holds to c, and reports whether there was one.
func (j *Journal) Get(c *queue.Consumer) (got bool, err error) {
	effects, err := j.journalCore.Get(c, j.Entries(), nil)
	j.carryOut(effects)
	return len(effects) > 0, err
}

// Take has an entry that Get delivered taken out.
func (j *Journal) Take(lookupID uint64, a *Account) {
	c := j.Command()
	entry, _ := j.l.State.Entries.Get(j.Entries(), lookupID)
	c.Take, c.Removals = []uint64{lookupID}, state.EntryCost(entry.Envelope)
	j.l.proposeLazily(c, Op{Account: a, Done: func(*state.Result) { j.LetGo(lookupID) }})
}

func (j *Journal) carryOut(effects []journal.Effect) {
	l, stream := j.l, j.Stream()
	for i := range effects {
		switch e := &effects[i]; e.Kind {
		case journal.Deliver:
			if stream != nil {
				stream.countDelivery(e.Redelivered)
			}
			readerOf(e.Consumer).DeliverEntry(j, e)
		case journal.Revoke:
			readerOf(e.Consumer).Revoke()
		case journal.MoveCursor:
			c := j.Command()
			c.Cursor, c.CursorID, c.MoveOnly = e.Cursor, e.LookupID, true
			l.proposeLazily(c, Op{Account: readerOf(e.Consumer).Account(), acks: true})
		case journal.Trim:
			c := j.Command()
			c.Trim = e.Weight
			l.Propose(c, Op{Bulk: true, Done: func(*state.Result) { j.Trimmed(j.Entries(), l.Now()) }})
		case journal.AwaitTurn:
			l.tendInTurn(j)
		case journal.AwaitSearch:
			if !j.putOff {
				j.putOff, l.searching.putOff = true, append(l.searching.putOff, j)
				l.TickSoon()
			}
		case journal.WakeAt:
			l.wakeAt(j, e.At)
		}
	}
}
