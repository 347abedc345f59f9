package engine

import (
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

const (
	// JournalSuffix makes the name under which a queue's journal is read, and by which permissions know it.
	JournalSuffix = ";journal"
	// JournalPrefix makes its second name, for clients that refuse a semicolon. No client can declare such a queue.
	JournalPrefix = reservedPrefix + "journal."
)

// journalOf returns the queue whose journal has the first name.
func journalOf(name string) (queue string, ok bool) { return strings.CutSuffix(name, JournalSuffix) }

// firstName turns a journal's second name into its first, and leaves any other name as it is.
// A queue that has such a name, as an import can give it, keeps it.
func (v *vhost) firstName(name string) string {
	queue, ok := strings.CutPrefix(name, JournalPrefix)
	if !ok || v.Queues[name] != nil || strings.HasSuffix(name, JournalSuffix) {
		return name
	}
	return queue + JournalSuffix
}

// journalNamed returns the queue whose journal has the name, as its first or its second.
func (v *vhost) journalNamed(name string) (queue string, ok bool) {
	return journalOf(v.firstName(name))
}

// mayDeclareJournal reports whether declaring the name only looks for a journal. The AMQP clients that
// need the second name declare whatever they read.
func (s *Session) mayDeclareJournal(name string) bool {
	return s.link != nil && s.vhost.firstName(name) != name
}

func (s *Session) journalStatus(name string) (QueueStatus, error) {
	queue, _ := s.vhost.journalNamed(name)
	j, err := s.findJournal(queue, permitRead)
	if err != nil {
		return QueueStatus{}, err
	}
	return QueueStatus{Name: name, Ready: j.ready(), Consumers: int64(len(j.spies))}, nil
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
		_, err = s.findExchange(b.Source, permitRead)
	}
	return err
}

func errJournalName(name string) error {
	return refusal.Errorf(refusal.Forbidden, "'%s' is the name of a journal, which can only be read or purged", name)
}
