package engine

import (
	"slices"

	"github.com/tidwall/btree"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/journal"
)

// A spy follows a journal. It holds no entry, so it cannot hold up the queue or other spies.
type spy struct {
	consumer *consumer
	journal  *liveJournal
	after    uint64 // it has been sent all that it wants up to this lookup id
	gap      bool   // retention has overtaken it since its last delivery
	again    btree.Set[uint64]
	open     btree.Set[uint64] // sent and not acknowledged, which the cursor must not pass
	stored   uint64            // the place that was last proposed for its cursor
	moved    bool              // its cursor is yet to be stored
}

func (c *consumer) follow(queue string) error {
	s := c.ch.session
	j, err := s.findJournal(queue, permitRead)
	if err != nil {
		return err
	}
	if c.exclusive {
		return refusal.Errorf(refusal.Invalid, "a journal has no exclusive consumers, as its spies must not disturb each other")
	}
	entries := j.entries()
	after, known := entries.Cursors[c.settings.Cursor]
	switch {
	case known:
	case c.settings.FromNext:
		after = entries.LastID
	case c.settings.FromID != settings.None:
		after = uint64(max(c.settings.FromID, 1) - 1)
	default:
		after = entries.LostID
	}
	if c.settings.Cursor != "" && !known {
		command := j.command()
		command.Cursor, command.CursorID = c.settings.Cursor, after
		if _, err := s.e.execute(command); err != nil {
			return err
		}
		if j, err = s.findJournal(queue, permitRead); err != nil { // the wait may have changed it
			return err
		}
	}
	if c.ch.err != nil {
		return c.ch.err
	}
	c.spy = &spy{consumer: c, journal: j, after: after, stored: after}
	j.spies = append(j.spies, c.spy)
	return nil
}

func (j *liveJournal) dismiss(s *spy) {
	if s.consumer.delisted {
		return
	}
	j.spies = slices.DeleteFunc(j.spies, func(other *spy) bool {
		other.consumer.delisted = other.consumer.cancelled
		return other.consumer.delisted
	})
}

// serveSpies lets the lock go after so many searches, and goes on from there at the next tick. A spy
// searches the index once for each tag in its filter, even for an entry that it does not want.
func (j *liveJournal) serveSpies(entries *journal.Journal) {
	const maxSearches = 4096
	searches := 0
	for i := range j.spies {
		at := (j.nextSpy + i) % len(j.spies)
		if searches >= maxSearches {
			j.nextSpy = at
			j.e.wakeAt(j, j.e.now())
			return
		}
		if s := j.spies[at]; s.catchUp(entries) {
			searches += 1 + len(s.consumer.settings.Tags)
		}
	}
}

// catchUp sends the spy as many entries as it can take, and reports whether it has searched for new ones.
func (s *spy) catchUp(entries *journal.Journal) (searched bool) {
	c, store := s.consumer, s.journal.e.m.Entries
	for s.again.Len() > 0 && c.canTake() {
		id, _ := s.again.PopMin()
		if entry, ok := store.Get(entries, id); ok {
			s.send(entry, true)
		} else {
			s.gap = true
			s.settle(id, true)
		}
	}
	if s.after >= entries.LastID || !c.canTake() {
		return false
	}
	s.gap = s.gap || s.after < entries.LostID
	caughtUp := true
	store.Scan(entries, s.after, c.settings.Tags, func(entry journal.Entry) bool {
		s.after = entry.LookupID
		s.send(entry, false)
		caughtUp = c.canTake()
		return caughtUp
	})
	if caughtUp {
		s.after = entries.LastID
	}
	s.noteMove() // no ack comes for the entries that its filter has passed over
	return true
}

func (s *spy) send(entry journal.Entry, again bool) {
	envelope := envelopeOf(entry, s.gap)
	if !s.consumer.ch.session.fits(envelope.Properties) { // the entry stays whole in the journal
		envelope.DropOwnHeaders()
	}
	s.gap = false
	if s.consumer.settings.Cursor != "" {
		s.open.Insert(entry.LookupID)
	}
	s.consumer.send(delivery{journal: s.journal, lookupID: entry.LookupID, at: s.journal.e.now()}, &envelope, again)
}

func (s *spy) settle(id uint64, done bool) {
	if !done {
		s.again.Insert(id)
		return
	}
	s.open.Delete(id)
	s.noteMove()
}

// place returns the lookup id before the first entry that the spy wants and has not acknowledged.
func (s *spy) place() uint64 {
	if first, ok := s.open.Min(); ok {
		return first - 1
	}
	return s.after
}

func (s *spy) noteMove() {
	if s.consumer.settings.Cursor != "" && !s.moved && s.place() > s.stored {
		s.moved, s.journal.e.movedSpies = true, append(s.journal.e.movedSpies, s)
	}
}

// storeCursors moves each cursor up to its spy's place.
func (e *Engine) storeCursors() {
	for _, s := range e.movedSpies {
		s.moved, s.stored = false, s.place()
		command := s.journal.command()
		command.Cursor, command.CursorID, command.MoveOnly = s.consumer.settings.Cursor, s.stored, true
		e.proposeLazily(command, op{session: s.consumer.ch.session, acks: true})
	}
	e.movedSpies = nil
}
