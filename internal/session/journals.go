package session

import (
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/journal"
)

// JournalPrefix makes a journal's second name, for clients that refuse a semicolon. No client can declare such a queue.
const JournalPrefix = reservedPrefix + "journal."

// firstName turns a journal's second name into its first, and leaves any other name as it is.
// A queue that has such a name, as an import can give it, keeps it.
func (s *Session) firstName(name string) string {
	queue, ok := strings.CutPrefix(name, JournalPrefix)
	if !ok || s.vhost.Queues[name] != nil || strings.HasSuffix(name, journal.Suffix) {
		return name
	}
	return queue + journal.Suffix
}

// journalNamed returns the queue whose journal has the name, as its first or its second.
func (s *Session) journalNamed(name string) (queue string, ok bool) {
	return journal.QueueOf(s.firstName(name))
}

// mayDeclareJournal reports whether declaring the name only looks for a journal. The AMQP clients that
// need the second name declare whatever they read.
func (s *Session) mayDeclareJournal(name string) bool {
	return s.link != nil && s.firstName(name) != name
}

// FindJournal returns the journal of the named queue, or of a deleted one whose entries remain. It needs the lock.
func (s *Session) FindJournal(queue string, u access.Use) (*leader.Journal, error) {
	if err := s.Permit(u, "queue", queue+journal.Suffix); err != nil {
		return nil, err
	}
	if !s.vhost.HasJournal(queue) {
		return nil, state.NotFound("queue", queue+journal.Suffix, s.vhost.Name)
	}
	return s.vhost.Journal(queue), nil
}

func (s *Session) journalStatus(name string) (QueueStatus, error) {
	queue, _ := s.journalNamed(name)
	j, err := s.FindJournal(queue, access.Read)
	if err != nil {
		return QueueStatus{}, err
	}
	_, spies := j.Spies()
	return QueueStatus{Name: name, Ready: j.Ready(j.Entries()), Consumers: int64(spies)}, nil
}

// isReadersBinding reports whether b is one that MassTransit makes for any queue that it reads: from an
// exchange of the queue's name, and to that exchange from those of its message types. For a journal's
// second name they are answered and not made, since nothing can be sent to a journal.
func (s *Session) isReadersBinding(b *state.Binding) bool {
	return s.mayDeclareJournal(b.Destination) && (b.ToExchange || b.Source == b.Destination)
}

func (s *Session) checkReadersBinding(b *state.Binding) error {
	_, err := s.journalStatus(b.Destination)
	if err == nil && b.Source != b.Destination {
		_, err = s.PermitExchange(b.Source, access.Read)
	}
	return err
}

func errJournalName(name string) error {
	return refusal.Errorf(refusal.Forbidden, "'%s' is the name of a journal, which can only be read or purged", name)
}

// awaitFollowing makes c a spy, and first makes its cursor if that is new.
func (c *consumer) awaitFollowing(queue string) error {
	s, reading := c.ch.session, c.settings.Reading
	j, err := s.FindJournal(queue, access.Read)
	if err != nil {
		return err
	}
	if c.Exclusive {
		return refusal.Errorf(refusal.Invalid, "a journal has no exclusive consumers, as its spies must not disturb each other")
	}
	if len(reading.Tags) > 0 && j.Stream() != nil {
		return refusal.Errorf(refusal.Invalid, "the journal of a stream has no index of x-app-specific: consume the stream itself, with x-stream-filter")
	}
	after := reading.Start(j.Entries())
	if reading.Cursor != "" && !j.Entries().HasCursor(reading.Cursor) {
		if err := s.awaitNewCursor(j, reading.Cursor, after); err != nil {
			return err
		}
		if j, err = s.FindJournal(queue, access.Read); err != nil { // the wait may have changed it
			return err
		}
	}
	if c.ch.err != nil {
		return c.ch.err
	}
	c.journal, c.spy = j, j.Follow(&c.Consumer, reading, after)
	return nil
}

func (s *Session) awaitNewCursor(j *leader.Journal, name string, after uint64) error {
	command := j.Command()
	command.Cursor, command.CursorID = name, after
	return s.awaitDefining(state.DefinitionBytes, func() error {
		_, err := s.l.AwaitCommit(command)
		return err
	})
}

// getEntry is basic.get on a journal, whose ack takes the entry out, and so needs more than the right to read.
func (c *consumer) getEntry(queue string) (got bool, err error) {
	s := c.ch.session
	if err := s.Permit(access.Configure, "queue", c.source); err != nil {
		return false, err
	}
	if err := s.awaitCertainty(s.l.AnyAbsent); err != nil { // a journal keeps no record of who reads it
		return false, err
	}
	j, err := s.FindJournal(queue, access.Read)
	if err != nil {
		return false, err
	}
	return j.Get(&c.Consumer)
}

// settleEntry ends the delivery of an entry. A spy is done with it or wants it again. Only an ack of basic.get takes it out.
func (d *delivery) settleEntry(v Verb) {
	switch c := d.consumer; {
	case c.spy != nil && c.spy.StreamID() != 0:
		d.settleStreamed(v)
	case c.spy != nil:
		d.journal.Settle(c.spy, d.lookupID, v == Acked || v == Rejected)
		d.journal.Touch()
	case v == Acked:
		d.journal.Take(d.lookupID, c.Account())
	default:
		d.journal.LetGo(d.lookupID)
	}
}
