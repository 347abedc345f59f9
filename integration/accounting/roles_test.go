package accounting

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// A role is how a client opens its channel, and what it may do there. Requests may fail for any of the
// reasons that the other clients give them, so only those whose success promises something are checked.
type role struct {
	name    string
	open    action
	actions []action
}

type action func(*run, *connection)

func often(times int, a action) []action { return slices.Repeat([]action{a}, times) }

var (
	publisher = &role{"publisher", selectConfirms, often(1, publish)}
	producer  = &role{"producer", resend, slices.Concat(often(5, produce), often(2, (*run).readAnswers), often(1, cut))}
	worker    = &role{"worker", selectConfirms, slices.Concat(
		often(5, consume), often(5, get), often(16, settle), often(3, finish), often(1, publish), often(1, cancel),
	)}
	transactor = &role{"transactor", selectTransactions, slices.Concat(often(1, get), often(2, transact))}
	operator   = &role{"operator", func(*run, *connection) {}, slices.Concat(
		often(10, declare), often(5, bind), often(1, bindMany), often(1, unbind), often(6, deleteQueue), often(1, purge), often(2, setPolicy),
		often(2, deleteMessages), often(3, redrive), often(3, replay), often(1, deleteVHost), often(1, setSchedule), often(2, pauseQueue),
		often(3, setLimit), often(1, setOperatorPolicy), often(1, deleteUploads),
	)}
	roles = []*role{publisher, publisher, producer, producer, worker, worker, worker, worker, transactor, operator, operator, operator, reader, link}
)

// act has the client do something, unless it is waiting for an answer.
func (r *run) act(c *client) {
	switch conn := c.connection; {
	case conn == nil && r.ledger.books.VHosts[vhost] == nil:
		r.restoreVHost()
	case conn == nil:
		r.connect(c)
	case r.chance(40):
		r.hangUp(c, r.chance(2))
	case !conn.busy():
		pick(r, c.role.actions...)(r, conn)
	}
}

// do starts a request whose outcome the ledger has no need of.
func (r *run) do(c *connection, what string, request func() error) {
	r.note("%s: %s", c.client.name, what)
	c.request(func() func() {
		err := request()
		if err == nil {
			return nil
		}
		return func() { r.note("%s: %s: %v", c.client.name, what, err) }
	})
}

func selectConfirms(r *run, c *connection)     { r.do(c, "confirm.select", c.channel.Confirm) }
func selectTransactions(r *run, c *connection) { r.do(c, "tx.select", c.channel.Transact) }
func cut(r *run, c *connection)                { r.hangUp(c.client, true) }

func (r *run) compose(c *connection) *sent {
	m := &sent{
		exchange: pick(r, "", "", "", fanout, fanout, direct, front), key: pick(r, queueNames...), mandatory: r.chance(2),
		large: r.chance(4), attached: r.chance(10), withdrawn: r.chance(2),
	}
	p := &m.properties
	p.Priority, p.MessageID = pick[uint8](r, 0, 0, 1, 5), []byte(pick(r, "", "", "one", "two"))
	switch r.random.IntN(10) {
	case 0:
		p.Expiration = []byte(pick(r, "0", "3000"))
	case 1:
		p.Headers = p.Headers.Append(message.HeaderIgnoreUntil, field.Int64(r.clock.Now().UnixMilli()+5000))
	}
	if !r.chance(4) {
		p.Headers = p.Headers.Append(groupHeader, field.String(pick(r, "red", "blue")))
	}
	r.ledger.send(m)
	r.note("%s sends %v to %q with key %s, id %q, mandatory: %v", c.client.name, m, m.exchange, m.key, p.MessageID, m.mandatory)
	return m
}

func (r *run) composeSome(c *connection, most int) (messages []*sent) {
	for range 1 + r.random.IntN(most) {
		messages = append(messages, r.compose(c))
	}
	return messages
}

// send uploads the messages' attachments, calls begin, and publishes them. After an error the
// connection must end, since its count of publishes is no longer the broker's.
func (c *connection) send(messages []*sent, begin func() error) error {
	properties := make([][]byte, len(messages))
	var withdrawn []claim.ID
	for i, m := range messages {
		p := m.properties
		if m.attached {
			id, _, err := c.session.UploadForMessage(context.Background(), strings.NewReader(m.name), -1, time.Duration(m.number%2)*time.Second)
			if err != nil {
				return err
			}
			if m.withdrawn {
				withdrawn = append(withdrawn, id)
			}
			p.Headers = slices.Clone(p.Headers).Append(message.HeaderAttachments, field.Array(field.String(id.String())))
		}
		properties[i] = p.Append(nil)
	}
	if err := begin(); err != nil {
		return err
	}
	for i, m := range messages {
		if err := c.channel.BeginPublish(m.exchange, m.key, m.mandatory, uint64(len(m.body())), properties[i]); err != nil {
			return err
		}
		c.channel.WriteBody([]byte(m.body()))
		if err := c.channel.EndPublish(); err != nil {
			return err
		}
	}
	for _, id := range withdrawn {
		_ = c.session.Withdraw(id) // either this or the message is refused, and the audit finds a blob that both have had
	}
	return nil
}

func nothing() error { return nil }

// sendAll publishes messages that are answered one by one.
func (r *run) sendAll(c *connection, messages []*sent, begin func() error) {
	c.published = append(c.published, messages...)
	c.request(func() func() { return r.endOnError(c, c.send(messages, begin)) })
}

func (r *run) endOnError(c *connection, err error) func() {
	return func() {
		if err != nil && c.client.connection == c {
			r.note("%s: %v", c.client.name, err)
			r.hangUp(c.client, false)
		}
	}
}

func publish(r *run, c *connection) { r.sendAll(c, r.composeSome(c, 2), nothing) }

func produce(r *run, c *connection) {
	client, m := c.client, r.compose(c)
	client.lastNumber++
	client.unanswered = append(client.unanswered, numbered{m, client.lastNumber})
	r.sendAll(c, []*sent{m}, nothing)
}

// resend opens a producer's channel. Answers come in order, so those that it lacks have the last numbers.
func resend(r *run, c *connection) {
	var messages []*sent
	for _, n := range c.client.unanswered {
		r.note("%s sends %v again", c.client.name, n.sent)
		r.ledger.total["resent"]++
		messages = append(messages, n.sent)
	}
	next := c.client.lastNumber + 1 - uint64(len(messages))
	r.sendAll(c, messages, func() error {
		if err := c.channel.Confirm(); err != nil {
			return err
		}
		return c.channel.Produce(c.client.name, next)
	})
}

func consume(r *run, c *connection) {
	name, prefetch := r.anyQueue(), pick(r, 1, 3)
	if _, known := c.noAck[name]; !known {
		c.noAck[name] = r.chance(8)
	}
	request := session.ConsumeRequest{Queue: name, Tag: name, NoAck: c.noAck[name]}
	r.do(c, "consume "+name, func() error {
		if err := c.channel.Prefetch(prefetch, false); err != nil {
			return err
		}
		return c.channel.Consume(request)
	})
}

func cancel(r *run, c *connection) {
	name := r.anyQueue()
	r.do(c, "cancel "+name, func() error { return c.channel.Cancel(name) })
}

func get(r *run, c *connection) {
	name, noAck := r.anyQueue(), r.chance(5)
	c.getting, c.noAck[""] = name, noAck
	r.do(c, "get from "+name, func() error {
		_, err := c.channel.Get(name, noAck)
		return err
	})
}

// settle says something of the oldest deliveries that the connection holds.
func settle(r *run, c *connection) {
	if len(c.held) == 0 {
		return
	}
	how := pick(r, "ack", "ack", "ack and wait", "reject", "requeue", "requeue", "requeue", "fail", "give up", "release")
	count := 1
	if how != "fail" && how != "give up" && len(c.finishing) == 0 {
		count += r.random.IntN(len(c.held))
	}
	settled := r.letGo(c, count)
	ch, tag, multiple := c.channel, settled[count-1].tag, count > 1
	what := fmt.Sprint(how, " ", settled)
	switch how {
	case "ack":
		r.ledger.bundle(nil, settled)
		r.do(c, what, func() error { return ch.Ack(tag, multiple) })
	case "ack and wait":
		b := r.ledger.bundle(nil, settled)
		r.note("%s: %s", c.client.name, what)
		c.request(func() func() {
			if ch.Ack(tag, multiple) != nil || ch.Sync() != nil {
				return nil
			}
			return func() { r.ledger.ended(b, "acked", nil) }
		})
	case "reject":
		r.ledger.rejecting(settled)
		r.do(c, what, func() error { return ch.Nack(tag, multiple, false) })
	case "requeue":
		r.do(c, what, func() error { return ch.Nack(tag, multiple, true) })
	case "release":
		r.do(c, what, func() error { return ch.Release(tag, multiple) })
	default:
		r.do(c, what, func() error { return ch.Fail(tag, "it failed", how == "give up") })
	}
}

// finish commits acks with what their handler has sent. If that is refused, the deliveries stay with the connection.
func finish(r *run, c *connection) {
	if len(c.held) == 0 {
		return
	}
	settled := r.letGo(c, 1+r.random.IntN(len(c.held)))
	r.note("%s: finish %v", c.client.name, settled)
	b := r.ledger.bundle(r.composeSome(c, 2), settled)
	c.finishing[settled[0].tag] = b
	c.request(func() func() {
		return r.endOnError(c, c.send(b.messages, func() error {
			for _, h := range settled[1:] {
				if err := c.channel.Include(h.tag); err != nil {
					return err
				}
			}
			return c.channel.Finish(settled[0].tag, len(b.messages))
		}))
	})
}

func transact(r *run, c *connection) {
	settled := r.letGo(c, len(c.held))
	r.note("%s: a transaction that acks %v", c.client.name, settled)
	b := r.ledger.bundle(r.composeSome(c, 3), settled)
	c.request(func() func() {
		err := c.send(b.messages, func() error {
			if len(settled) == 0 {
				return nil
			}
			return c.channel.Ack(settled[len(settled)-1].tag, true)
		})
		if err == nil {
			err = c.channel.Commit()
		}
		return func() {
			r.ledger.ended(b, "committed", err)
			r.endOnError(c, err)()
		}
	})
}
