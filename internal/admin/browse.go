package admin

import (
	"bytes"
	"cmp"
	"fmt"
	"math"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A Ref names a message for as long as it keeps its place in its queue. It holds the queue's id, so
// it means nothing to a later queue of the same name. It is safe in a URL.
type Ref string

func refTo(queueID uint64, p queue.Position) Ref {
	return Ref(fmt.Sprintf("%d-%d-%d-%d", queueID, p.Seq, p.Priority, p.Due))
}

func (r Ref) parse() (queueID uint64, p queue.Position, err error) {
	_, err = fmt.Sscanf(string(r), "%d-%d-%d-%d", &queueID, &p.Seq, &p.Priority, &p.Due)
	if err != nil || queueID == 0 || refTo(queueID, p) != r {
		return 0, p, refusal.Errorf(refusal.Invalid, "%.60q does not name a message: want a ref that browsing returned", r)
	}
	return queueID, p, nil
}

// lookUp returns the message that ref names, if that is in q.
func lookUp(q *leader.Queue, ref Ref) (m queue.Message, ok bool, err error) {
	queueID, p, err := ref.parse()
	if err != nil || queueID != q.ID {
		return m, false, err
	}
	m, ok = q.Message(p)
	return m, ok, nil
}

// A QueuedMessage is a copy of a message in a queue.
type QueuedMessage struct {
	Ref         Ref
	State       queue.State
	Redelivered bool
	// Times are Unix milliseconds, and 0 if there is none.
	ArrivedAt, DueAt, ExpiresAt int64
	Attempts                    int64
	Arrival                     uint64
	// RedriveTo is empty unless a redrive could send it back.
	RedriveTo string
	Envelope  message.Envelope
}

// viewQueue finds a queue for an operator, whom another connection's exclusive use does not lock out.
func (s *Session) viewQueue(name string, u access.Use) (*leader.Queue, error) {
	if err := s.Permit(u, "queue", name); err != nil {
		return nil, err
	}
	if q := s.VHost().Queue(name); q != nil {
		return q, nil
	}
	return nil, state.NotFound("queue", name, s.VHost().Name)
}

// viewSameQueue is viewQueue for work that lets the lock go. It refuses a queue other than the one
// with the id, unless that is 0.
func (s *Session) viewSameQueue(name string, id uint64, u access.Use) (*leader.Queue, error) {
	q, err := s.viewQueue(name, u)
	if err == nil && id != 0 && id != q.ID {
		return nil, refusal.Errorf(refusal.NotFound, "queue '%s' in vhost '%s' is not the one that this began with, which may have been deleted: start again", name, s.VHost().Name)
	}
	return q, err
}

// Browse returns a page of the messages in one state, in order, from the one that follows after.
// next continues it, and is empty at the end.
func (s *Session) Browse(name string, in queue.State, filter Filter, after Ref, limit int) (found []QueuedMessage, next Ref, err error) {
	within := stretch{from: queue.First, newest: math.MaxUint64}
	if after != "" {
		within.queueID, within.from, err = after.parse()
		if err != nil {
			return nil, "", err
		}
		within.from.Seq++
	}
	return s.browse(name, in, filter, &within, limit)
}

// A stretch is the part of a queue that browsing has yet to read.
type stretch struct {
	queueID uint64 // 0 for whichever queue has the name at first
	from    queue.Position
	newest  uint64 // messages with higher sequence numbers are passed over
}

// browse moves within on to where the next page starts.
func (s *Session) browse(name string, in queue.State, filter Filter, within *stretch, limit int) (found []QueuedMessage, next Ref, err error) {
	p := page[QueuedMessage]{limit: limit}
	err = s.inSlices(func(budget int) (bool, error) {
		q, err := s.viewSameQueue(name, within.queueID, access.Read)
		if err = cmp.Or(err, filter.abandoned()); err != nil {
			return true, err
		}
		within.queueID = q.ID
		q.Browse(in, within.from, func(m queue.Message) bool {
			budget--
			if envelope := message.Decode(m.Envelope); m.Seq <= within.newest && in.Includes(q.StateOf(m.Position)) && filter.selects(&envelope) && p.room(len(m.Envelope)) {
				p.items = append(p.items, s.copyOf(q, m))
			}
			within.from = m.Position
			if !p.more {
				within.from.Seq++
			}
			return !p.more && budget > 0
		})
		return p.more || budget > 0, nil
	})
	if p.more {
		next = p.items[len(p.items)-1].Ref
	}
	return p.items, next, err
}

// Message returns one message of a queue.
func (s *Session) Message(name string, ref Ref) (QueuedMessage, error) {
	return leader.Ask(s.Do, func() (QueuedMessage, error) {
		q, err := s.viewQueue(name, access.Read)
		if err != nil {
			return QueuedMessage{}, err
		}
		m, ok, err := lookUp(q, ref)
		if err != nil {
			return QueuedMessage{}, err
		}
		if !ok || q.StateOf(m.Position) == queue.Leaving {
			return QueuedMessage{}, refusal.Errorf(refusal.NotFound, "message %s is no longer in queue '%s'", ref, name)
		}
		return s.copyOf(q, m), nil
	})
}

func (s *Session) copyOf(q *leader.Queue, m queue.Message) QueuedMessage {
	envelope := message.Decode(bytes.Clone(m.Envelope))
	return QueuedMessage{
		Ref: refTo(q.ID, m.Position), State: q.StateOf(m.Position), Redelivered: q.WasDelivered(m),
		ArrivedAt: m.ArrivedAt, DueAt: m.Due, ExpiresAt: m.ExpiresAt, Attempts: m.Attempts,
		Arrival: m.Arrival, RedriveTo: s.redriveTo(q, &envelope), Envelope: envelope,
	}
}
