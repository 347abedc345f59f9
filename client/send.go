package client

import (
	"context"

	"github.com/cloakroom-mq/cloakroom/client/internal/link"
)

// Send sends a message, and returns nil once the broker has it on disk. What the body is decides how
// it travels:
//
//   - A []byte is sent as it is, and may be reused when Send returns.
//   - An [io.Reader] is streamed to its end, whatever its length.
//   - A [Data] is sent as its content. If the broker has that already, no bytes move.
//   - Anything else is encoded by [encoding/json], with each [Data] in it inline or attached. The
//     message's Type is the name of the Go type, or what its method MessageType() string returns.
//
// If ctx is that of one of this client's handlers, or derives from it, Send only adds the message to
// those that commit with the handler's ack; see [Immediately].
//
// If ctx ends first, the message is not sent again, but may have been stored: see [ErrUnconfirmed].
// A Read that is blocked then, in a reader that cannot seek, is left to end by itself.
func (c *Client) Send(ctx context.Context, to Address, body any, options ...SendOption) error {
	pending, err := c.send(ctx, to, body, options)
	if pending != nil {
		if err = pending.Wait(ctx); err != nil {
			err = pending.Abandon(err)
		}
	}
	return sendFailed(to, err)
}

// SendAsync is [Client.Send] without the wait for the broker's confirm. Sends that overlap are batched,
// which is many times as fast. It blocks while 32,768 messages or 32 MiB are unconfirmed, and while it
// uploads. ctx covers only that: afterwards the client keeps trying until it is closed.
func (c *Client) SendAsync(ctx context.Context, to Address, body any, options ...SendOption) (Confirm, error) {
	pending, err := c.send(ctx, to, body, options)
	err = sendFailed(to, err)
	return Confirm{pending, err}, err
}

// A Confirm is the outcome of a [Client.SendAsync], which may be still to come.
type Confirm struct {
	pending *link.Pending
	err     error // the outcome, if nothing is pending
}

// Wait returns what [Client.Send] would have. If ctx ends first the send goes on, and Wait may be called again.
func (c Confirm) Wait(ctx context.Context) error {
	if c.pending == nil {
		return c.err
	}
	return sendFailed(Address{c.pending.Exchange, c.pending.Key}, c.pending.Wait(ctx))
}

// Forward sends a received message on, as [Client.Send] does, without moving a large body or any
// attachment. The copy has a new ID, and m's as its ReceivedID. It keeps m's type, correlation, reply
// address, priority, expiry, tag and inheritable headers.
//
// The broker frees a blob with the last message that refers to it, so forward before m is acknowledged.
func (c *Client) Forward(ctx context.Context, to Address, m *Message, options ...SendOption) error {
	if len(m.attachments) > 0 && !c.sharesStore(m.client) {
		return sendFailed(to, invalid("attachments cannot be forwarded to another broker or virtual host: decode the message, and send the value"))
	}
	keep := func(d *draft) {
		d.follow(c, m)
		d.Type, d.QualifiedType, d.ContentType, d.ContentEncoding = m.Type, m.QualifiedType, m.ContentType, m.ContentEncoding
		d.ReplyTo, d.Priority, d.ExpiresAt, d.AppSpecific = m.ReplyTo, m.Priority, m.ExpiresAt, m.AppSpecific
		d.attachments, d.replyToken = append(d.attachments, m.attachments...), m.replyToken
	}
	return c.Send(ctx, to, m.Body, append([]SendOption{{keep}}, options...)...)
}

// send returns nothing pending for a message that joins a handler's attempt.
func (c *Client) send(ctx context.Context, to Address, body any, options []SendOption) (*link.Pending, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if divert := c.diversion(ctx, to, options); divert != nil {
		return nil, divert(ctx, to, body, options...)
	}
	d := newDraft(c, to)
	defer d.release()
	attempt := attemptIn(ctx)
	if attempt != nil {
		d.follow(c, &attempt.message)
		d.uploadAbove = attempt.room()
	}
	publish, err := d.compose(ctx, c, body, options)
	if err != nil {
		return nil, err
	}
	if attempt != nil && attempt.client == c && !d.immediate {
		return nil, attempt.add(publish)
	}
	return c.publisher.Publish(ctx, publish)
}

func sendFailed(to Address, err error) error {
	if err == nil {
		return nil
	}
	return failed("send to "+to.String(), err)
}
