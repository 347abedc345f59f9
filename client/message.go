package client

import (
	"context"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/message"
)

// A Message is a received message.
type Message struct {
	Envelope
	// Body may be of any size: a large one is fetched only when it is read. Middleware may replace it,
	// to decompress or decrypt it.
	Body Data
	// Redelivered says that some consumer may have had the message before.
	Redelivered bool

	client      *Client // that received it; nil in a handler's unit test
	replyToken  string
	attachments []string // the claims that the body refers to
	inherited   []string // the names of the headers that what follows from it gets
}

func (c *Client) received(d *link.Delivery) (*Message, error) {
	m := new(Message)
	return m, m.read(c, d)
}

// read fills in a zero Message.
func (m *Message) read(c *Client, d *link.Delivery) error {
	var p message.Properties
	if err := p.Parse(d.Properties); err != nil {
		return err
	}
	m.Body.form, m.Body.inline, m.Redelivered, m.client = formBytes, d.Body, d.Redelivered, c
	m.To = Address{d.Exchange, d.Key}
	m.readProperties(&p)
	for name, v := range p.Headers.All() {
		switch string(name) {
		case message.HeaderClaim:
			if len(d.Body) == 0 {
				m.Body.form, m.Body.claim, m.Body.client = formNone, v.String(), c
			}
		case message.HeaderClaimSize:
			m.Body.size, _ = message.Number(v)
		case message.HeaderAttachments:
			m.attachments = texts(v)
		case headerReplyToken:
			m.replyToken = v.String()
		default:
			m.readHeader(name, v)
		}
	}
	if len(m.attachments) > 0 || m.Body.claim != "" {
		m.Body.client, m.Body.names = c, names{claims: m.attachments, known: true, attached: true}
	}
	if p.Expiration != nil && !d.ArrivedAt.IsZero() {
		m.readExpiration(p.Expiration, d.ArrivedAt)
	}
	return nil
}

// Reply sends body to the message's ReplyTo, as [Client.Send] does. A reply to a [Client.Request] whose
// client has gone is dropped, and fails nothing.
func (m *Message) Reply(ctx context.Context, body any, options ...SendOption) error {
	c := m.client
	if m.ReplyTo == "" {
		return Permanent(failed("reply to message "+m.ID, ErrNoReplyTo))
	}
	if c == nil {
		return failed("reply", invalid("the message was not received by a client"))
	}
	answer := func(d *draft) {
		d.ReceivedID, d.CorrelationID, d.replyToken = m.ID, m.CorrelationID, m.replyToken
		d.optional = isReplyQueue(m.ReplyTo)
	}
	return sendFor(ctx, m, func(ctx context.Context) error {
		return c.Send(ctx, ToQueue(m.ReplyTo), body, append([]SendOption{{answer}}, options...)...)
	})
}
