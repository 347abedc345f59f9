package engine

import (
	"cmp"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// QueueStatus is what a declaration says of a queue or a journal.
type QueueStatus struct {
	Name             string
	Ready, Consumers int64
	Created          bool
}

// lookUpQueue returns nil if there is no such queue. It waits out one that is being deleted.
func (s *Session) lookUpQueue(name string, a access) (*liveQueue, error) {
	if err := s.permit(a, "queue", name); err != nil {
		return nil, err
	}
	var q *liveQueue
	if err := s.e.await(func() bool { q = s.vhost.queue(name); return q == nil || !q.doomed() }); err != nil {
		return nil, err
	}
	if q != nil && q.Owner != 0 && q.Owner != s.id {
		return nil, locked(q)
	}
	return q, nil
}

func locked(q *liveQueue) error {
	return refusal.Errorf(refusal.Locked, "cannot obtain exclusive access to locked queue '%s' in vhost '%s'. "+
		"It could be originally declared on another connection or the exclusive property value does not match that of the original declaration.",
		q.Name, q.VHost)
}

func (s *Session) findQueue(name string, a access) (*liveQueue, error) {
	q, err := s.lookUpQueue(name, a)
	if err == nil && q == nil {
		err = state.NotFound("queue", name, s.vhost.Name)
	}
	return q, err
}

func (q *liveQueue) status() QueueStatus {
	q.lastUsed = q.e.now()
	return QueueStatus{Name: q.Name, Ready: q.ready(), Consumers: int64(len(q.consumers))}
}

// FindQueue is a passive declaration.
func (s *Session) FindQueue(name string) (QueueStatus, error) {
	if err := s.enter(); err != nil {
		return QueueStatus{}, err
	}
	defer s.e.leave()
	if _, isJournal := s.vhost.journalNamed(name); isJournal {
		return s.journalStatus(name)
	}
	if name == replyToQueue || s.e.replier(s.vhost, name) != nil {
		return QueueStatus{Name: name, Consumers: 1}, nil
	}
	q, err := s.findQueue(name, permitAny)
	if err != nil {
		return QueueStatus{}, err
	}
	return q.status(), nil
}

// streamProbe is the stream that NServiceBus 8 and 9 declare at each start, to learn whether quorum queues have TTLs, and
// never use. A refusal would stop the start, so it is made as an ordinary queue.
const streamProbe = "nsb.v2.verify-stream-flag-enabled"

// DeclareQueue creates a queue in the session's virtual host, or checks the one that exists. It
// chooses a name if there is none.
func (s *Session) DeclareQueue(def state.QueueDef, exclusive bool) (QueueStatus, error) {
	if strings.HasPrefix(def.Name, replyToQueue) {
		return s.FindQueue(def.Name)
	}
	if err := s.enter(); err != nil {
		return QueueStatus{}, err
	}
	defer s.e.leave()
	if s.mayDeclareJournal(def.Name) {
		return s.journalStatus(def.Name)
	}
	if _, isJournal := journalOf(def.Name); isJournal {
		return QueueStatus{}, errJournalName(def.Name)
	}
	if strings.HasPrefix(def.Name, reservedPrefix) {
		return QueueStatus{}, reserved("queue", def.Name)
	}
	if def.Name == streamProbe {
		def.Arguments = def.Arguments.Without("x-queue-type")
	}
	s.e.watch.events.Churn.QueueDeclared++
	def.VHost = s.vhost.Name
	if exclusive {
		def.Owner = s.id
	}
	if def.Name == "" {
		def.Name = serverNamedQueue()
	}
	if err := cmp.Or(checkName("queue name", def.Name), settings.CheckQueue(def.Arguments)); err != nil {
		return QueueStatus{}, err
	}
	// Another session may define it first, or delete it again, so look again after each command.
	for created := false; ; created = true {
		q, err := s.lookUpQueue(def.Name, permitConfigure)
		if err != nil {
			return QueueStatus{}, err
		}
		if q != nil {
			status := q.status()
			status.Created = created
			return status, q.same(&def)
		}
		if err := s.createQueue(def); err != nil {
			return QueueStatus{}, err
		}
		if s.vhost.queue(def.Name) == nil { // it has expired already
			return QueueStatus{Name: def.Name, Created: true}, nil
		}
	}
}

func (s *Session) createQueue(def state.QueueDef) error {
	if to := settings.ForQueue("", def.Arguments, nil, false).DeadLetterExchange; to != nil {
		if err := cmp.Or(s.permit(permitRead, "queue", def.Name), s.permit(permitWrite, "exchange", *to)); err != nil {
			return err
		}
	}
	return s.declare(&state.Define{Queues: []state.QueueDef{def}}, "queue declared", "queue", def.Name)
}

func (q *liveQueue) same(def *state.QueueDef) error {
	if def.Owner != q.Owner {
		return locked(q)
	}
	return inequivalent("queue", q.Name, q.VHost,
		differ("durable", def.Durable, q.Durable), differ("auto_delete", def.AutoDelete, q.AutoDelete),
		settings.QueueDifference(def.Arguments, q.Arguments, q.vhost.DefaultQueueType))
}

// DeleteQueue deletes a queue, and returns how many messages were waiting in it and whether there was one.
func (s *Session) DeleteQueue(name string, ifUnused, ifEmpty bool) (messages int64, existed bool, err error) {
	if err := s.enter(); err != nil {
		return 0, false, err
	}
	defer s.e.leave()
	if _, isJournal := s.vhost.journalNamed(name); isJournal {
		return 0, false, errJournalName(name)
	}
	q, err := s.lookUpQueue(name, permitConfigure)
	if err != nil || q == nil {
		return 0, false, err
	}
	if ifUnused && len(q.consumers) > 0 {
		return 0, true, state.InUse("queue", name, q.VHost)
	}
	remove := &state.Remove{Queues: []uint64{q.ID}, IfUnused: ifUnused, IfEmpty: ifEmpty, Held: q.heldLoad.count - q.leavingLoad.count}
	remove.Deleted = q.asDeleted()
	messages, err = s.change(remove, "queue deleted", "queue", name)
	return messages, true, err
}

// Purge removes a queue's ready and deferred messages, or a journal's entries, and returns how many.
func (s *Session) Purge(name string) (int64, error) {
	if err := s.enter(); err != nil {
		return 0, err
	}
	e := s.e
	defer e.leave()
	if queue, isJournal := s.vhost.journalNamed(name); isJournal {
		j, err := s.findJournal(queue, permitConfigure)
		if err != nil {
			return 0, err
		}
		command := j.command()
		command.Purge = true
		return s.change(command, "journal purged", "queue", queue)
	}
	q, err := s.findQueue(name, permitRead)
	if err != nil {
		return 0, err
	}
	return s.purge(q)
}
