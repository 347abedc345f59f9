package modeltest

import (
	"bytes"
	"io"
	"sync"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A client is a session with one channel in confirm mode, and the front end behind them.
type client struct {
	t       *testing.T
	node    *node
	session *admin.Session
	channel *session.Channel

	mu        sync.Mutex // the leader calls from any goroutine
	inbox     []session.Delivery
	confirmed bool
	// beforeAnswer is what the inbox had at the last confirm, which ends a flush.
	beforeAnswer int
}

func (n *node) connect() *client {
	c := &client{t: n.t, node: n}
	var err error
	c.session, err = n.admin.Connect(access.Identity{Name: access.Guest}, "/", session.Peer{}, c)
	check(n.t, err)
	c.openChannel(1)
	check(n.t, c.channel.Confirm())
	return c
}

func (*client) Backlog() int           { return 0 }
func (*client) Disconnect(error)       {}
func (*client) Consuming(string)       {}
func (*client) Revoked(string)         {}
func (*client) Finished(uint64, error) {}
func (*client) Failed(error)           {} // the next call on the channel returns the cause

func (c *client) Confirmed(uint64, bool)      { c.answer(true) }
func (c *client) Refused(uint64, error, bool) { c.answer(false) }

func (c *client) answer(confirmed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.confirmed, c.beforeAnswer = confirmed, len(c.inbox)
}

func (c *client) Deliver(d *session.Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inbox = append(c.inbox, session.Delivery{
		Tag: d.Tag, Redelivered: d.Redelivered, Properties: bytes.Clone(d.Properties), Body: bytes.Clone(d.Body), Blob: d.Blob,
	})
}

// settle returns once all that was sent, and all that is due, has been done.
func (c *client) settle() {
	c.t.Helper()
	check(c.t, c.channel.Sync())
	check(c.t, c.node.admin.Leader.CatchUp())
}

// received returns the deliveries since the last call, each with its whole body.
func (c *client) received() []session.Delivery {
	c.settle()
	c.mu.Lock()
	got := c.inbox
	c.inbox = nil
	c.mu.Unlock()
	for i, d := range got {
		if d.Blob != nil {
			r, err := d.Blob.Open(c.t.Context())
			check(c.t, err)
			got[i].Body, err = io.ReadAll(r)
			check(c.t, err)
			check(c.t, r.Close())
			d.Blob.Close()
		}
	}
	return got
}

func (c *client) declare(name string, arguments field.Table) {
	c.t.Helper()
	_, err := c.session.DeclareQueue(state.QueueDef{Name: name, Durable: true, Arguments: arguments}, false)
	check(c.t, err)
}

// publish reports whether the message was confirmed.
func (c *client) publish(queue string, p message.Properties, body string) bool {
	c.t.Helper()
	check(c.t, c.channel.BeginPublish("", queue, false, uint64(len(body)), p.Append(nil)))
	c.channel.WriteBody([]byte(body))
	check(c.t, c.channel.EndPublish())
	c.settle()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.confirmed
}

func (c *client) get(queue string, noAck bool) []session.Delivery {
	c.t.Helper()
	_, err := c.channel.Get(queue, noAck)
	check(c.t, err)
	return c.received()
}

// fetch lets a consumer fill its prefetch, and cancels it.
func (c *client) fetch(queue string, prefetch int, arguments field.Table) []session.Delivery {
	c.t.Helper()
	check(c.t, c.channel.Prefetch(prefetch, false))
	check(c.t, c.channel.Consume(session.ConsumeRequest{Queue: queue, Tag: "fetch", Arguments: arguments}))
	c.settle()
	check(c.t, c.channel.Cancel("fetch"))
	return c.received()
}

// browse reads in small pages, so that paging is checked too.
func (c *client) browse(queue string, in queue.State) (all []admin.QueuedMessage) {
	for after := admin.Ref(""); ; {
		page, next, err := c.session.Browse(queue, in, admin.Filter{}, after, 5)
		check(c.t, err)
		if all, after = append(all, page...), next; next == "" {
			return all
		}
	}
}

func (c *client) peek(queue string) (all []admin.JournalEntry) {
	for after := uint64(0); ; after = all[len(all)-1].LookupID {
		page, more, err := c.session.Peek(queue, admin.Filter{}, after, 5)
		check(c.t, err)
		if all = append(all, page...); !more {
			return all
		}
	}
}

func header(properties []byte, name string) (field.Value, bool) {
	return (&message.Envelope{Properties: properties}).Parsed().Headers.Get(name)
}

func (c *client) openChannel(number int) {
	var err error
	c.channel, err = c.session.OpenChannel(number, c)
	check(c.t, err)
}
