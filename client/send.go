package client

import (
	"context"

	"github.com/cloakroom-mq/cloakroom/internal/link"
)

// Send sends a message, and returns nil once the broker has it on disk. What the body is decides how
// it travels:
//
//   - A []byte is sent as it is, and may be reused when Send returns.
//   - An [io.Reader] is streamed to its end, whatever its length.
//   - A [Data] is sent as its content. If the broker has that already, no bytes move.
//   - Anything else is encoded by a [Codec] that takes it, or by [encoding/json], with each [Data] in it
//     inline or attached. The message's Type is the name of the Go type, or what its method
//     MessageType() string returns.
//
// In whichever of these ways a body is JSON, each claim that it has as a "data-ref" is attached. If one
// is gone, the send is refused.
//
// If ctx is that of one of this client's handlers, or derives from it, Send only adds the message to
// those that commit with the handler's ack; see [Immediately].
//
// If ctx ends first, the message is not sent again, but may have been stored: see [ErrUnconfirmed].
// A Read that is blocked then, in a reader that cannot seek, is left to end by itself.
func (c *Client) Send(ctx context.Context, to Address, body any, options ...SendOption) error {
	_, err := c.send(ctx, to, body, options, true)
	return sendFailed(to, err)
}

// SendAsync is [Client.Send] without the wait for the broker's confirm. Sends that overlap are batched,
// which is many times as fast. It blocks while 32,768 messages or 32 MiB are unconfirmed, and while it
// uploads. ctx covers only that: afterwards the client keeps trying until it is closed.
func (c *Client) SendAsync(ctx context.Context, to Address, body any, options ...SendOption) (Confirm, error) {
	pending, err := c.send(ctx, to, body, options, false)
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
// address, priority, expiry, tag, and the headers in its consumer's InheritHeaders.
//
// The broker frees a blob with the last message that refers to it, so forward before m is acknowledged.
func (c *Client) Forward(ctx context.Context, to Address, m *Message, options ...SendOption) error {
	if len(m.attachments) > 0 && !c.sharesStore(m.client) {
		return sendFailed(to, invalid("attachments cannot be forwarded to another broker or virtual host: decode the message, and send the value"))
	}
	keep := func(d *draft) {
		d.follow(m)
		d.Type, d.QualifiedType, d.ContentType, d.ContentEncoding = m.Type, m.QualifiedType, m.ContentType, m.ContentEncoding
		d.ReplyTo, d.Priority, d.ExpiresAt, d.AppSpecific = m.ReplyTo, m.Priority, m.ExpiresAt, m.AppSpecific
		d.attachments, d.replyToken = append(d.attachments, m.attachments...), m.replyToken
	}
	return sendFor(ctx, m, func(ctx context.Context) error {
		return c.Send(ctx, to, m.Body, append([]SendOption{{keep}}, options...)...)
	})
}

// send returns what is pending only if it does not wait, and the message does not join a handler's attempt.
func (c *Client) send(ctx context.Context, to Address, body any, options []SendOption, wait bool) (*link.Pending, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if divert := c.diversion(ctx, to, options); divert != nil {
		return nil, divert(ctx, to, body, options...)
	}
	d := newDraft(c, to)
	defer d.release()
	defer d.letGoOfUploads(ctx)
	way := dispatch{client: c, wait: wait, attempt: attemptIn(ctx)}
	if way.attempt != nil {
		d.follow(&way.attempt.message)
		d.uploadAbove = way.attempt.room()
	}
	ctx, way.seen = c.telemetry.begin(ctx, sending, to.destination())
	content, err := d.prepare(ctx, c, body, options)
	way.seen.describe(&d.Envelope)
	if way.attempt != nil && (way.attempt.client != c || d.immediate) {
		way.attempt = nil
	}
	var pending *link.Pending
	switch {
	case err != nil:
	case c.sender != nil:
		pending, err = way.throughMiddleware(ctx, d, body, content)
	default:
		pending, err = way.direct(ctx, d, content)
	}
	if err != nil {
		way.seen.end(err)
	}
	return pending, err
}

// A dispatch is the way that one send takes once its message is prepared.
type dispatch struct {
	client  *Client
	attempt *attempt // whose ack it waits for, if any
	wait    bool     // for the broker's answer
	seen    *observation
}

func (w dispatch) direct(ctx context.Context, d *draft, content Data) (*link.Pending, error) {
	publish, err := d.seal(ctx, w.client, content)
	if err != nil {
		return nil, err
	}
	return w.deliver(ctx, d, publish)
}

func (w dispatch) throughMiddleware(ctx context.Context, d *draft, value any, content Data) (pending *link.Pending, err error) {
	delivered := false
	err = d.intercept(ctx, w.client, value, content, func(ctx context.Context, publish link.Publish) (err error) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		pending, err = w.deliver(ctx, d, publish)
		delivered = delivered || err == nil
		return err
	})
	if err != nil {
		return nil, err
	}
	if !delivered {
		w.seen.end(nil)
	}
	return pending, nil
}

// deliver sees to it that the observation ends, unless it returns an error.
func (w dispatch) deliver(ctx context.Context, d *draft, publish link.Publish) (pending *link.Pending, err error) {
	settled := d.watch(&publish)
	switch {
	case w.attempt != nil:
		err = w.attempt.add(publish, w.watcher(settled))
	case w.wait:
		err = w.confirmed(ctx, publish)
	default:
		pending, err = w.queue(ctx, publish, w.watcher(settled))
	}
	if settled != nil && (err != nil || w.wait && w.attempt == nil) {
		settled(err)
	}
	return pending, err
}

// watcher returns what is told of an outcome that comes after the call has returned, or nil.
func (w dispatch) watcher(settled func(error)) func(error) {
	seen := w.seen
	if seen == nil {
		return settled
	}
	return func(err error) {
		seen.end(err)
		if settled != nil {
			settled(err)
		}
	}
}

func (w dispatch) queue(ctx context.Context, publish link.Publish, watch func(error)) (*link.Pending, error) {
	pending, err := w.client.publisher.Publish(ctx, publish)
	if err == nil && watch != nil {
		w.client.telemetry.later(func() { watch(pending.Wait(context.Background())) })
	}
	return pending, err
}

func (w dispatch) confirmed(ctx context.Context, publish link.Publish) error {
	pending, err := w.client.publisher.Publish(ctx, publish)
	if err != nil {
		return err
	}
	if err = pending.Wait(ctx); err != nil {
		err = pending.Abandon(err)
	}
	if err == nil {
		w.seen.end(nil)
	}
	return err
}

func sendFailed(to Address, err error) error {
	if err == nil {
		return nil
	}
	return failed("send to "+to.String(), err)
}
