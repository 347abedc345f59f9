package client

import (
	"context"
	"slices"
	"sync"

	"github.com/cloakroom-mq/cloakroom/internal/link"
)

// An Outgoing is a message on its way through [SendMiddleware].
type Outgoing struct {
	// Envelope has the options applied, and may be changed. A request needs its ids and ReplyTo as they are.
	Envelope
	// Value is the body as the caller gave it, to be looked at.
	Value any
	// Body is what will be sent, with large fields already uploaded. Middleware may replace it, to
	// compress or encrypt it, and the attachments stay.
	Body Data

	continuation *continuation
}

// A Sender sends one message.
type Sender func(ctx context.Context, m *Outgoing) error

// SendMiddleware wraps every send, reply, request and forward. For a [Client.Send], next returns the
// broker's answer. For a [Client.SendAsync], and for a send that waits for a handler's ack, it returns
// once the message is queued. Each call of next sends the message once more.
type SendMiddleware func(next Sender) Sender

// A continuation leads from the innermost middleware back to the send.
type continuation struct {
	mu   sync.Mutex
	send Sender // nil once the send has returned, as its draft is then another's
}

// chainSenders returns nil for no middleware.
func chainSenders(middleware []SendMiddleware) Sender {
	if len(middleware) == 0 {
		return nil
	}
	send := Sender(func(ctx context.Context, m *Outgoing) error {
		if m == nil || m.continuation == nil {
			return invalid("send middleware must pass on the Outgoing that it was given, or a copy")
		}
		m.continuation.mu.Lock()
		defer m.continuation.mu.Unlock()
		if m.continuation.send == nil {
			return invalid("send middleware called next after it had returned")
		}
		return classified(m.continuation.send(ctx, m))
	})
	for _, wrap := range slices.Backward(middleware) {
		send = wrap(send)
	}
	return send
}

// intercept takes a prepared draft through the client's middleware, and gives deliver what comes out.
func (d *draft) intercept(ctx context.Context, c *Client, value any, body Data, deliver func(context.Context, link.Publish) error) error {
	if err := d.attachNamed(ctx, c, body); err != nil { // now, as middleware may make the body unreadable
		return err
	}
	body.names.known = true
	p := &continuation{send: func(ctx context.Context, m *Outgoing) error {
		d.Envelope, d.User = m.Envelope, c.broker.UserName()
		if err := d.checkNames(); err != nil {
			return err
		}
		publish, err := d.seal(ctx, c, m.Body)
		if err != nil {
			return err
		}
		return deliver(ctx, publish)
	}}
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.send = nil
	}()
	if d.Headers == nil {
		d.Headers = map[string]any{} // so that middleware can simply set one
	}
	return c.sender(ctx, &Outgoing{Envelope: d.Envelope, Value: value, Body: body, continuation: p})
}
