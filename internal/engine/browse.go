package engine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// Browsing reads a slice at a time, and lets the lock go between slices, so that a long search does
// not hold up the broker. It changes no order, flag or count.

const (
	// MaxPage bounds the messages in a page.
	MaxPage = 1000
	// maxPageBytes ends a page early.
	maxPageBytes = 16 << 20
	browseSlice  = 2000
)

// A MessageState is where in a queue a message stands.
type MessageState string

// The states.
const (
	Ready    MessageState = "ready"
	Deferred MessageState = "deferred"
	Unacked  MessageState = "unacked"
)

// A Filter selects messages. Its zero value selects all.
type Filter struct {
	Tags                           []uint32
	MessageID, CorrelationID, Type string
	// Headers must all be present, each with a value whose text is the one given, unless that is nil.
	Headers map[string]*string
	// Abandon, once closed, ends a search with ErrAbandoned and what it has found.
	Abandon <-chan struct{}
}

// ErrAbandoned ends a search whose answer is no longer wanted.
var ErrAbandoned = errors.New("the search was abandoned")

func (f *Filter) abandoned() error {
	select {
	case <-f.Abandon:
		return ErrAbandoned
	default:
		return nil
	}
}

func (f *Filter) selects(e *message.Envelope) bool {
	if len(f.Tags) > 0 && !slices.Contains(f.Tags, e.Tag) {
		return false
	}
	p := e.Parsed()
	is := func(want string, got []byte) bool { return want == "" || want == string(got) }
	if !is(f.MessageID, p.MessageID) || !is(f.CorrelationID, p.CorrelationID) || !is(f.Type, p.Type) {
		return false
	}
	for name, want := range f.Headers {
		if v, ok := p.Headers.Get(name); !ok || want != nil && v.String() != *want {
			return false
		}
	}
	return true
}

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
func (q *liveQueue) lookUp(ref Ref) (m queue.Message, ok bool, err error) {
	queueID, p, err := ref.parse()
	if err != nil || queueID != q.ID {
		return m, false, err
	}
	m, ok = q.e.m.Messages.Get(&q.Messages, p)
	return m, ok, nil
}

// A QueuedMessage is a copy of a message in a queue.
type QueuedMessage struct {
	Ref         Ref
	State       MessageState
	Redelivered bool
	// Times are Unix milliseconds, and 0 if there is none.
	ArrivedAt, DueAt, ExpiresAt int64
	Attempts                    int64
	Envelope                    message.Envelope
}

// A page gathers what a filter selects.
type page[T any] struct {
	items        []T
	limit, bytes int
	more         bool // something follows the last item
}

// room reports whether another item fits, given that there is one.
func (p *page[T]) room(size int) bool {
	p.more = len(p.items) >= min(max(p.limit, 1), MaxPage) || p.bytes >= maxPageBytes
	p.bytes += size
	return !p.more
}

// inSlices calls read with the lock until it reports that it is done. read may look at budget records.
func (s *Session) inSlices(read func(budget int) (done bool, err error)) error {
	for {
		if err := s.enter(); err != nil {
			return err
		}
		done, err := read(browseSlice)
		s.e.leave()
		if done || err != nil {
			return err
		}
	}
}

// viewQueue finds a queue for an operator, whom another connection's exclusive use does not lock out.
func (s *Session) viewQueue(name string, a access) (*liveQueue, error) {
	if err := s.permit(a, "queue", name); err != nil {
		return nil, err
	}
	if q := s.vhost.queue(name); q != nil {
		return q, nil
	}
	return nil, state.NotFound("queue", name, s.vhost.Name)
}

// viewSameQueue is viewQueue for work that lets the lock go. It refuses a queue other than the one
// with the id, unless that is 0.
func (s *Session) viewSameQueue(name string, id uint64, a access) (*liveQueue, error) {
	q, err := s.viewQueue(name, a)
	if err == nil && id != 0 && id != q.ID {
		return nil, refusal.Errorf(refusal.NotFound, "queue '%s' in vhost '%s' is not the one that this began with, which may have been deleted: start again", name, s.vhost.Name)
	}
	return q, err
}

// Browse returns a page of the messages in one state, in order, from the one that follows after.
// next continues it, and is empty at the end.
func (s *Session) Browse(name string, in MessageState, filter Filter, after Ref, limit int) (found []QueuedMessage, next Ref, err error) {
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
func (s *Session) browse(name string, in MessageState, filter Filter, within *stretch, limit int) (found []QueuedMessage, next Ref, err error) {
	p := page[QueuedMessage]{limit: limit}
	err = s.inSlices(func(budget int) (bool, error) {
		q, err := s.viewSameQueue(name, within.queueID, permitRead)
		if err = cmp.Or(err, filter.abandoned()); err != nil {
			return true, err
		}
		within.queueID = q.ID
		q.eachIn(in, within.from, func(m queue.Message) bool {
			budget--
			if envelope := message.Decode(m.Envelope); m.Seq <= within.newest && q.stateOf(m.Position) == in && filter.selects(&envelope) && p.room(len(m.Envelope)) {
				p.items = append(p.items, q.copyOf(m))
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
	if err := s.enter(); err != nil {
		return QueuedMessage{}, err
	}
	defer s.e.leave()
	q, err := s.viewQueue(name, permitRead)
	if err != nil {
		return QueuedMessage{}, err
	}
	m, ok, err := q.lookUp(ref)
	if err != nil {
		return QueuedMessage{}, err
	}
	if !ok || q.stateOf(m.Position) == "" {
		return QueuedMessage{}, refusal.Errorf(refusal.NotFound, "message %s is no longer in queue '%s'", ref, name)
	}
	return q.copyOf(m), nil
}

// stateOf returns "" for a message that is on its way out.
func (q *liveQueue) stateOf(p queue.Position) MessageState {
	switch h, held := q.held[p.Seq]; {
	case p.Due != 0:
		return Deferred
	case !held:
		return Ready
	case !h.leaving:
		return Unacked
	}
	return ""
}

// eachIn visits the messages in a state, and perhaps others.
func (q *liveQueue) eachIn(in MessageState, from queue.Position, visit func(queue.Message) bool) {
	store := q.e.m.Messages
	switch in {
	case Deferred:
		store.Deferred(&q.Messages, from, visit)
	case Ready:
		store.Due(&q.Messages, from, visit)
	case Unacked:
		held := q.heldPositions()
		first, _ := slices.BinarySearchFunc(held, from, queue.Position.Compare)
		for _, p := range held[first:] {
			if m, ok := store.Get(&q.Messages, p); ok && !visit(m) {
				return
			}
		}
	}
}

func (q *liveQueue) copyOf(m queue.Message) QueuedMessage {
	requeued := m.Due == 0 && !q.isHeld(m.Position) && m.Seq < q.cursor(m.Priority)
	return QueuedMessage{
		Ref: refTo(q.ID, m.Position), State: q.stateOf(m.Position), Redelivered: requeued || m.Attempts > 0 || m.Due == 0 && m.Seq <= q.marks.inherited,
		ArrivedAt: m.ArrivedAt, DueAt: m.Due, ExpiresAt: m.ExpiresAt, Attempts: m.Attempts,
		Envelope: message.Decode(bytes.Clone(m.Envelope)),
	}
}

// A JournalEntry is a copy of an entry. Its envelope has the headers that a spy would see.
type JournalEntry struct {
	LookupID    uint64
	ConsumedAt  int64
	ConsumedBy  string
	BodyDropped bool
	Envelope    message.Envelope
}

// Newest returns the highest lookup id that the journal of the named queue has given, or 0.
func (s *Session) Newest(name string) (uint64, error) {
	if err := s.enter(); err != nil {
		return 0, err
	}
	defer s.e.leave()
	j, err := s.findJournal(name, permitRead)
	if err != nil {
		return 0, err
	}
	return j.entries().LastID, nil
}

// Peek returns a page of the journal of the named queue, from the entry that follows the lookup id
// after, and reports whether more follow.
func (s *Session) Peek(name string, filter Filter, after uint64, limit int) (found []JournalEntry, more bool, err error) {
	p := page[JournalEntry]{limit: limit}
	err = s.inSlices(func(budget int) (bool, error) {
		j, err := s.findJournal(name, permitRead)
		if err = cmp.Or(err, filter.abandoned()); err != nil {
			return true, err
		}
		s.e.m.Entries.Scan(j.entries(), after, filter.Tags, func(entry journal.Entry) bool {
			after = entry.LookupID
			budget--
			if envelope := message.Decode(entry.Envelope); filter.selects(&envelope) && p.room(len(entry.Envelope)) {
				entry.Envelope = bytes.Clone(entry.Envelope)
				p.items = append(p.items, JournalEntry{entry.LookupID, entry.ConsumedAt, string(entry.ConsumedBy), entry.Stripped, envelopeOf(entry, false)})
			}
			return !p.more && budget > 0
		})
		return p.more || budget > 0, nil
	})
	return p.items, p.more, err
}
