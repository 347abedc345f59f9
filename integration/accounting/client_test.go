package accounting

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync/atomic"
	"testing/synctest"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// A client plays one role, on one connection after another.
type client struct {
	role       *role
	name       string
	connection *connection // nil between two
	// A producer's publishes are numbered, and sent again until it has seen their answers.
	lastNumber uint64
	unanswered []numbered
}

type numbered struct {
	*sent
	number uint64
}

// A connection is a session with one channel, and the front end behind them.
type connection struct {
	client  *client
	session *admin.Session
	channel *session.Channel

	requesting bool
	answer     atomic.Pointer[func()] // of the request, once it has ended
	goodbye    func()                 // the request that closes it, once the client has hung up
	closed     bool

	// The leader's lock guards these while any goroutine runs.
	deliveries []session.Delivery
	answers    []answer
	ended      bool

	getting   string             // the queue of the last basic.get
	noAck     map[string]bool    // by consumer tag, which is the queue's name, or empty for basic.get
	held      []held             // in order of delivery
	published []*sent            // by confirm number, less one
	answered  uint64             // the highest confirm number that the client has read the answer to
	finishing map[uint64]*bundle // by delivery tag
	offsets   map[string]int64   // the last that each of its stream's readers has had
	shift     *shift             // nil unless it is a link
}

// An answer is a confirm, a refusal or the end of a Finish.
type answer struct {
	number   uint64
	finished bool
	err      error
}

type held struct {
	tag uint64
	copyID
	origin wire.Origin
}

func (c *connection) busy() bool { return c.requesting }

func (*connection) Backlog() int       { return 0 }
func (*connection) Consuming(string)   {}
func (*connection) Revoked(string)     {}
func (c *connection) Disconnect(error) { c.ended = true }
func (c *connection) Failed(error)     { c.ended = true }

func (c *connection) Confirmed(number uint64, _ bool) {
	c.answers = append(c.answers, answer{number: number})
}

func (c *connection) Refused(number uint64, cause error, _ bool) {
	c.answers = append(c.answers, answer{number: number, err: cause})
}

func (c *connection) Finished(tag uint64, err error) {
	c.answers = append(c.answers, answer{number: tag, finished: true, err: err})
}

func (c *connection) Deliver(d *session.Delivery) {
	c.deliveries = append(c.deliveries, session.Delivery{
		Kind: d.Kind, ConsumerTag: d.ConsumerTag, Tag: d.Tag, Redelivered: d.Redelivered, Properties: bytes.Clone(d.Properties), Body: bytes.Clone(d.Body), Blob: d.Blob,
		Place: d.Place, ArrivedAt: d.ArrivedAt,
	})
}

// request runs do on a goroutine of its own. What that returns, unless it is nil, runs on the test's.
func (c *connection) request(do func() (then func())) {
	c.requesting = true
	go func() {
		then := do()
		c.session.Flush()
		c.answer.Store(&then)
	}()
}

func (r *run) connect(c *client) {
	conn := &connection{client: c, noAck: map[string]bool{}, finishing: map[uint64]*bundle{}, offsets: map[string]int64{}}
	var err error
	if conn.session, err = r.admin.Connect(administrator, vhost, session.Peer{}, conn); err != nil {
		return // the virtual host has been deleted
	}
	r.note("%s connects", c.name)
	conn.channel, err = conn.session.OpenChannel(1, conn)
	r.check(err)
	c.connection, r.connections = conn, append(r.connections, conn)
	c.role.open(r, conn)
}

// hangUp leaves the answers that the client has not read unread. The session ends once its request has.
func (r *run) hangUp(c *client, lost bool) {
	conn := c.connection
	if conn == nil {
		return
	}
	r.note("%s hangs up, lost: %v", c.name, lost)
	c.connection, conn.goodbye = nil, func() { conn.session.Close(lost) }
	r.letGo(conn, len(conn.held))
}

// letGo returns the first deliveries that a connection holds, which may now go to another.
func (r *run) letGo(c *connection, count int) []held {
	first := c.held[:count:count]
	c.held = c.held[count:]
	for _, h := range first {
		r.ledger.of(h.copyID).held--
	}
	return first
}

// observe waits until nothing more can happen by itself, and gives the ledger what clients have been told.
func (r *run) observe() {
	for again := true; again; {
		synctest.Wait()
		again = false
		for _, c := range r.connections {
			r.receive(c)
		}
		for _, c := range r.connections {
			again = r.advance(c) || again
		}
		r.connections = slices.DeleteFunc(r.connections, func(c *connection) bool { return c.closed })
	}
}

// advance ends the connection's request if it has returned, and reports whether it has begun the goodbye.
func (r *run) advance(c *connection) bool {
	if then := c.answer.Swap(nil); then != nil {
		c.requesting = false
		if *then != nil {
			(*then)()
		}
	}
	if c.client.connection == c && c.ended {
		r.hangUp(c.client, false)
	}
	if c.goodbye == nil || c.requesting || c.closed {
		return false
	}
	c.request(func() func() {
		c.goodbye()
		return func() { c.closed = true }
	})
	return true
}

func (r *run) receive(c *connection) {
	for _, d := range c.deliveries {
		m := r.ledger.sentOf(message.Envelope{Properties: d.Properties})
		if body := r.read(d); body != m.body() {
			r.fail("%v has the body %q", m, body)
		}
		if d.Kind == session.Returned {
			r.ledger.returned(m)
			continue
		}
		if r.wasStreamed(c, d, m) {
			continue
		}
		from := d.ConsumerTag
		if d.Kind == session.Got {
			from = c.getting
		}
		id := r.ledger.delivered(m, from, c.client.name)
		switch {
		case c.noAck[d.ConsumerTag]:
			r.ledger.of(id).acks++
		case c.goodbye == nil:
			r.ledger.of(id).held++
			c.held = append(c.held, held{d.Tag, id, originOf(&d)})
		}
	}
	c.deliveries = nil
	if c.client.role != producer && c.client.role != link { // which read their answers when they please
		r.readAnswers(c)
	}
}

func (r *run) read(d session.Delivery) string {
	if d.Blob == nil {
		return string(d.Body)
	}
	defer d.Blob.Close()
	reader, err := d.Blob.Open(context.Background())
	r.check(err)
	defer reader.Close()
	body, err := io.ReadAll(reader)
	r.check(err)
	return string(body)
}

func (r *run) readAnswers(c *connection) {
	for _, a := range c.answers {
		if a.finished {
			r.ledger.ended(c.finishing[a.number], "finished", a.err)
			continue
		}
		for ; c.answered < a.number; c.answered++ {
			m := c.published[c.answered]
			c.client.unanswered = slices.DeleteFunc(c.client.unanswered, func(n numbered) bool { return n.sent == m })
			if a.err != nil {
				r.ledger.refused(m, a.err)
			} else {
				r.ledger.confirmed(m)
			}
			if c.shift != nil {
				r.noteCarried(c.shift, c.answered, a.err)
			}
		}
	}
	c.answers = nil
}
