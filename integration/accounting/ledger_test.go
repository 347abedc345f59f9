package accounting

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// A sent is one message, with all that is known of it. Its name travels as its correlation id.
type sent struct {
	name            string
	number          int
	exchange, key   string
	mandatory       bool
	large, attached bool
	withdrawn       bool // its sender gives up the attachment while the message is on its way
	properties      message.Properties

	// Until it is answered: the queues that it would have been routed to at every moment since it was
	// sent, and whether at some moment there was none.
	routed        map[uint64]bool
	wasUnroutable bool
	// reached has the queues that have stored it from its publisher, or have counted it as a duplicate.
	reached map[uint64]bool
	// overflows counts its dead letters from queues that refused it.
	overflows map[overflow]int

	wasReturned, countedUnroutable bool
	replays                        int // that have been asked for, and not seen
}

type overflow struct {
	from string
	to   uint64
}

func (m *sent) String() string { return m.name }

func (m *sent) body() string {
	if strings.HasPrefix(m.name, tickPrefix) {
		return tickBody
	}
	if m.large {
		return m.name + strings.Repeat(".", inlineThreshold)
	}
	return m.name
}

// A copyID names the copies of one message in one queue. Redrives and replays can make them several.
type copyID struct {
	queue   uint64
	message *sent
}

func (id copyID) String() string { return fmt.Sprint(id.message, " of queue ", id.queue) }

// An account counts what consumers have done with the copies of a copyID.
type account struct {
	held int
	// acks and rejections have been sent, and have yet to take a copy.
	acks, rejections int
	// consumed copies have left for an ack, of which clients have been promised that they have.
	consumed, promised int
}

// A bundle is publishes and acks that must take effect together or not at all.
type bundle struct {
	messages []*sent
	acks     []held
}

// The ledger holds what clients have asked for and been told, and the books: a replica of the state.
type ledger struct {
	run   *run
	total tally
	books *state.Machine
	page  page // the books as they are

	messages   map[string]*sent
	unanswered map[*sent]struct{}
	accounts   map[copyID]*account
	// owed has the confirmed messages that reached no queue, and must be counted unless the leader crashes first.
	owed     []*sent
	forgiven int // the messages up to this number owe nothing
	// consumedIDs has the message ids that a queue has handed to a consumer.
	consumedIDs map[messageID]bool
	// declarations counts how often a queue of each name has been made.
	declarations map[string]int
	// streamed has the message of each offset of each stream. tickedStream is the stream that was bound at the last tick, and ever since.
	streamed     map[place]*sent
	tickedStream uint64
	carried      map[wire.Origin]*carried
}

type messageID struct {
	queue uint64
	id    string
}

func newLedger(r *run, total tally) *ledger {
	books, err := state.Open("")
	r.check(err)
	return &ledger{
		run: r, total: total, books: books, messages: map[string]*sent{}, unanswered: map[*sent]struct{}{},
		accounts: map[copyID]*account{}, consumedIDs: map[messageID]bool{}, declarations: map[string]int{}, streamed: map[place]*sent{},
		carried: map[wire.Origin]*carried{},
	}
}

func (l *ledger) of(id copyID) *account {
	if l.accounts[id] == nil {
		l.accounts[id] = &account{}
	}
	return l.accounts[id]
}

func (l *ledger) named(name string) *sent {
	m := l.messages[name]
	if m == nil {
		l.run.fail("there is a message %q that no one sent", name)
	}
	return m
}

func (l *ledger) sentOf(e message.Envelope) *sent {
	p := e.Parsed()
	return l.named(cmp.Or(string(p.CorrelationID), string(p.MessageID)))
}

func (l *ledger) send(m *sent) {
	m.number = len(l.messages) + 1
	m.name = fmt.Sprintf("<%d>", m.number)
	m.properties.CorrelationID, m.reached, m.overflows = []byte(m.name), map[uint64]bool{}, map[overflow]int{}
	m.routed = l.route(m)
	m.wasUnroutable = len(m.routed) == 0
	l.messages[m.name], l.unanswered[m] = m, struct{}{}
}

// reroute narrows what is sure of the unanswered messages, now that the books have changed.
func (l *ledger) reroute() {
	for m := range l.unanswered {
		now := l.route(m)
		m.wasUnroutable = m.wasUnroutable || len(now) == 0
		maps.DeleteFunc(m.routed, func(queue uint64, _ bool) bool { return !now[queue] })
	}
}

func (l *ledger) returned(m *sent) {
	l.run.note("%v is returned", m)
	l.total["returned"]++
	m.wasReturned = true
	if !m.wasUnroutable || len(m.reached) > 0 {
		l.run.fail("%v is returned, though it had a route all along, or has reached the queues %v", m, m.reached)
	}
}

func (l *ledger) refused(m *sent, cause error) {
	l.run.note("%v is refused: %v", m, cause)
	l.total["refused"]++
	if errors.Is(cause, state.ErrOverQuota) {
		l.total["over quota"]++
	}
	delete(l.unanswered, m)
}

func (l *ledger) confirmed(m *sent) {
	l.run.note("%v is confirmed", m)
	l.total["confirmed"]++
	delete(l.unanswered, m)
	for queue := range m.routed {
		if !m.reached[queue] {
			l.run.fail("%v is confirmed and lost: it was routed to queue %d, which never had it", m, queue)
		}
	}
	switch {
	case len(m.reached) > 0 || m.wasReturned:
	case m.mandatory || !m.wasUnroutable:
		l.run.fail("%v is confirmed and lost: it reached no queue, and was not returned", m)
	case m.number > l.forgiven:
		l.owed = append(l.owed, m)
	}
}

func (l *ledger) requireUnroutableCounted() {
	for _, m := range l.owed {
		if !m.countedUnroutable {
			l.run.fail("%v is confirmed and lost: it reached no queue, and was not counted", m)
		}
	}
	l.owed = nil
}

// delivered returns the copy that a consumer has been given, which must be there and with no other.
func (l *ledger) delivered(m *sent, from, to string) copyID {
	id := copyID{l.page.ids[from], m}
	l.run.note("%v is delivered to %s", id, to)
	copies := 0
	for _, c := range l.page.copies {
		if c.copyID == id {
			copies++
		}
	}
	if l.of(id).held >= copies {
		l.run.fail("%v is delivered from %s, which has %d copies and %d of them out already", m, from, copies, l.of(id).held)
	}
	l.requireFirstOfItsGroup(id)
	if q := l.books.Queues[id.queue]; q != nil && q.PausedAt != 0 {
		l.run.fail("%v is delivered from %s, which is paused", m, from)
	}
	return id
}

func (l *ledger) rejecting(settled []held) {
	for _, h := range settled {
		l.of(h.copyID).rejections++
	}
}

func (l *ledger) bundle(messages []*sent, acks []held) *bundle {
	for _, h := range acks {
		l.of(h.copyID).acks++
	}
	return &bundle{messages, acks}
}

// ended takes the answer to a bundle. That the leader has stopped leaves the outcome open.
func (l *ledger) ended(b *bundle, how string, err error) {
	switch {
	case errors.Is(err, leader.ErrStopped):
	case err != nil:
		for _, m := range b.messages {
			l.refused(m, err)
			if len(m.reached) > 0 {
				l.run.fail("%v is stored, though all that was sent with it was refused", m)
			}
		}
	default:
		l.total[how]++
		for _, m := range b.messages {
			l.confirmed(m)
		}
		for _, h := range b.acks {
			a := l.of(h.copyID)
			a.promised++
			if a.promised > a.consumed && l.books.Queues[h.queue] != nil {
				l.run.fail("%v is still in queue %d after its ack", h.message, h.queue)
			}
		}
	}
}

// endTerm forgets what only the old leader knew of.
func (l *ledger) endTerm() {
	for _, a := range l.accounts {
		a.acks, a.rejections = 0, 0
	}
	l.forgiveUnroutable()
}

// forgiveUnroutable gives up the records of the unroutable messages sent so far.
func (l *ledger) forgiveUnroutable() { l.owed, l.forgiven = nil, len(l.messages) }
