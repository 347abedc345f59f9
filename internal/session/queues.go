package session

import (
	"cmp"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/journal"
)

// QueueStatus is what a declaration says of a queue or a journal.
type QueueStatus struct {
	Name             string
	Ready, Consumers int64
	Created          bool
}

// awaitQueue returns nil if there is no such queue. It waits out one that is being deleted.
func (s *Session) awaitQueue(name string, u access.Use) (*leader.Queue, error) {
	if err := s.Permit(u, "queue", name); err != nil {
		return nil, err
	}
	var q *leader.Queue
	if err := s.l.Await(func() bool { q = s.vhost.Queue(name); return q == nil || !q.Deleting() }); err != nil {
		return nil, err
	}
	if q == nil || q.Owner == 0 || q.Owner == s.owner {
		return q, nil
	}
	lease := state.LeaseOf(q.Owner)
	if lease == s.connection.Lease || !s.l.IsAbsent(lease) {
		return nil, locked(q)
	}
	// Its owner may be this very client, which has lost its node.
	if err := cmp.Or(s.awaitCertainty(func() bool { return s.l.IsAbsent(lease) }), s.l.AwaitProposals()); err != nil {
		return nil, err
	}
	return s.awaitQueue(name, u)
}

func locked(q *leader.Queue) error {
	return refusal.Errorf(refusal.Locked, "cannot obtain exclusive access to locked queue '%s' in vhost '%s'. "+
		"It could be originally declared on another connection or the exclusive property value does not match that of the original declaration.",
		q.Name, q.VHost)
}

func (s *Session) awaitExistingQueue(name string, u access.Use) (*leader.Queue, error) {
	q, err := s.awaitQueue(name, u)
	if err == nil && q == nil {
		err = state.NotFound("queue", name, s.vhost.Name)
	}
	return q, err
}

func (s *Session) status(q *leader.Queue) QueueStatus {
	q.Use(s.l.Now())
	return QueueStatus{Name: q.Name, Ready: q.Ready().Count, Consumers: int64(len(q.Consumers()))}
}

// FindQueue is a passive declaration.
func (s *Session) FindQueue(name string) (QueueStatus, error) {
	return leader.Ask(s.Do, func() (QueueStatus, error) {
		if _, isJournal := s.journalNamed(name); isJournal {
			return s.journalStatus(name)
		}
		if name == replyToQueue || s.replier(name) != nil {
			return QueueStatus{Name: name, Consumers: 1}, nil
		}
		q, err := s.awaitExistingQueue(name, access.Look)
		if err != nil {
			return QueueStatus{}, err
		}
		return s.status(q), nil
	})
}

// streamProbe is the stream that NServiceBus 8 and 9 declare at each start, and never use. Earlier releases made it
// as an ordinary queue, which must still pass for it, or the start would stop.
const streamProbe = "nsb.v2.verify-stream-flag-enabled"

// DeclareQueue creates a queue in the session's virtual host, or checks the one that exists. It
// chooses a name if there is none.
func (s *Session) DeclareQueue(def state.QueueDef, exclusive bool) (QueueStatus, error) {
	return s.DeclareQueueAs(def, exclusive, NewQueueName())
}

// DeclareQueueAs is DeclareQueue with the name to choose, which NewQueueName has given. So it can be repeated.
func (s *Session) DeclareQueueAs(def state.QueueDef, exclusive bool, chosen string) (QueueStatus, error) {
	if strings.HasPrefix(def.Name, replyToQueue) {
		return s.FindQueue(def.Name)
	}
	return leader.Ask(s.Do, func() (QueueStatus, error) {
		if s.mayDeclareJournal(def.Name) {
			return s.journalStatus(def.Name)
		}
		if _, isJournal := journal.QueueOf(def.Name); isJournal {
			return QueueStatus{}, errJournalName(def.Name)
		}
		if strings.HasPrefix(def.Name, reservedPrefix) {
			return QueueStatus{}, reserved("queue", def.Name)
		}
		if probe := s.vhost.Queues[streamProbe]; def.Name == streamProbe && probe != nil && !probe.Stream {
			def.Arguments = def.Arguments.Without("x-queue-type")
		}
		s.l.Events.Churn.QueueDeclared++
		def.VHost = s.vhost.Name
		if exclusive {
			def.Owner = s.owner
		}
		def.Name = cmp.Or(def.Name, chosen)
		if err := cmp.Or(CheckName("queue name", def.Name), settings.CheckQueue(def.Arguments), settings.CheckStream(&def)); err != nil {
			return QueueStatus{}, err
		}
		// Another session may define it first, or delete it again, so look again after each command.
		for created := false; ; created = true {
			q, err := s.awaitQueue(def.Name, access.Configure)
			if err != nil {
				return QueueStatus{}, err
			}
			if q != nil {
				status := s.status(q)
				status.Created = created
				return status, sameQueue(&def, q)
			}
			if err := s.awaitNewQueue(def); err != nil {
				return QueueStatus{}, err
			}
			if s.vhost.Queue(def.Name) == nil { // it has expired already
				return QueueStatus{Name: def.Name, Created: true}, nil
			}
		}
	})
}

func (s *Session) awaitNewQueue(def state.QueueDef) error {
	if err := s.permitDeadLetters(&def); err != nil {
		return err
	}
	return s.awaitDeclaration(&state.Define{Queues: []state.QueueDef{def}, Declared: true}, def.Weight(), "queue declared", "queue", def.Name)
}

func (s *Session) permitDeadLetters(def *state.QueueDef) error {
	asked := settings.ForQueue("", def.Arguments, nil, false)
	to := asked.DeadLetterExchange
	if to == nil {
		return nil
	}
	if err := cmp.Or(s.Permit(access.Read, "queue", def.Name), s.Permit(access.Write, "exchange", *to)); err != nil {
		return err
	}
	if asked.DeadLetterKey == nil {
		return s.Topics(access.Write, *to).PermitAny("a queue with no x-dead-letter-routing-key")
	}
	return s.Topics(access.Write, *to).Permit(*asked.DeadLetterKey)
}

func sameQueue(def *state.QueueDef, q *leader.Queue) error {
	if def.Owner != q.Owner {
		return locked(q)
	}
	return inequivalent("queue", q.Name, q.VHost,
		differ("durable", def.Durable, q.Durable), differ("auto_delete", def.AutoDelete, q.AutoDelete),
		settings.QueueDifference(def.Arguments, q.Arguments, q.Host.DefaultQueueType))
}

// DeleteQueue deletes a queue, and returns how many messages were waiting in it and whether there was one.
func (s *Session) DeleteQueue(name string, ifUnused, ifEmpty bool) (messages int64, existed bool, err error) {
	err = s.Do(func() error {
		if _, isJournal := s.journalNamed(name); isJournal {
			return errJournalName(name)
		}
		q, err := s.awaitQueue(name, access.Configure)
		if err != nil || q == nil {
			return err
		}
		existed = true
		if err := s.awaitCertainty(func() bool { return (ifUnused || ifEmpty) && q.InDoubt() }); err != nil {
			return err
		}
		if ifUnused && len(q.Consumers()) > 0 {
			return state.InUse("queue", name, q.VHost)
		}
		remove := &state.Remove{Queues: []uint64{q.ID}, IfUnused: ifUnused, IfEmpty: ifEmpty, Held: q.Unacked().Count, Deleted: asDeleted(q)}
		messages, err = s.AwaitChange(remove, "queue deleted", "queue", name)
		return err
	})
	return messages, existed, err
}

// asDeleted returns what to remember of the queue's deletion. One that no client can declare again needs no slot.
func asDeleted(q *leader.Queue) []state.Subject {
	if q.Owner != 0 || strings.HasPrefix(q.Name, reservedPrefix) {
		return nil
	}
	return []state.Subject{state.QueueSubject(q.VHost, q.Name)}
}

// Purge removes a queue's ready and deferred messages, or a journal's entries, and returns how many.
func (s *Session) Purge(name string) (int64, error) {
	return leader.Ask(s.Do, func() (int64, error) {
		if queue, isJournal := s.journalNamed(name); isJournal {
			j, err := s.FindJournal(queue, access.Configure)
			if err != nil {
				return 0, err
			}
			command := j.Command()
			command.Purge = true
			return s.AwaitChange(command, "journal purged", "queue", queue)
		}
		q, err := s.awaitExistingQueue(name, access.Read)
		if err != nil {
			return 0, err
		}
		if q.Stream {
			return 0, notOnStream("queue.purge", q, "purge its journal, or set x-max-age")
		}
		if err := s.awaitCertainty(q.InDoubt); err != nil {
			return 0, err
		}
		count, err := q.AwaitPurge()
		if err == nil {
			s.l.Audit(s.User(), s.vhost.Name, "queue purged", "queue", name)
		}
		return count, err
	})
}
