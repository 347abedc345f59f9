package state

import (
	"cmp"

	"github.com/cloakroom-mq/cloakroom/queue"
)

// Events is what applying one entry has come to, for a leader that keeps more than the state does.
// Its queues and journals are as the whole entry has left them, and may be gone.
type Events struct {
	// Results has the outcome of each command.
	Results []Result
	// Queues are new, have gained or lost messages, or have been removed. Each is there once.
	Queues []QueueEvent
	// Taken has the messages that were to be taken out of their queues, and are gone now if they were there.
	Taken []Taken
	// Journals have changed or been removed.
	Journals []JournalEvent
	// Schedules have been set, have moved on, or have been removed.
	Schedules []Name
	// Policies has the virtual hosts whose policies have changed.
	Policies []*VHost
	// Access means that users, permissions or virtual hosts have changed.
	Access bool
	// Limits means that those of some virtual host or user have.
	Limits bool
}

// A QueueEvent is a queue that has changed.
type QueueEvent struct {
	Queue *Queue
	// ExpiresAt is the earliest expiry of the messages that have become due, or 0.
	ExpiresAt int64
}

// A JournalEvent is a journal that has changed, by the name of its queue.
type JournalEvent struct {
	VHost *VHost
	Queue string
}

// Taken names a message in a queue.
type Taken struct {
	Queue    uint64
	Position queue.Position
}

func (e *Events) reset() {
	for _, changed := range e.Queues {
		changed.Queue.event = 0
	}
	*e = Events{Results: emptied(e.Results), Queues: emptied(e.Queues), Taken: emptied(e.Taken)}
}

// emptied keeps the memory of a slice, unless one large entry has made it large.
func emptied[T any](s []T) []T {
	if cap(s) > 8192 {
		return nil
	}
	clear(s)
	return s[:0]
}

func (e *Events) noteQueue(q *Queue, expiresAt int64) {
	if q.event == 0 {
		e.Queues = append(e.Queues, QueueEvent{Queue: q})
		q.event = len(e.Queues)
	}
	if changed := &e.Queues[q.event-1]; expiresAt != 0 {
		changed.ExpiresAt = min(cmp.Or(changed.ExpiresAt, expiresAt), expiresAt)
	}
}

func (m *Machine) queueChanged(q *Queue, expiresAt int64) {
	m.rewriteQueue(q)
	m.events.noteQueue(q, expiresAt)
}

func (m *Machine) journalChanged(j *Journal) {
	m.events.Journals = append(m.events.Journals, JournalEvent{m.VHosts[j.VHost], j.Queue})
}
