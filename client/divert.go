package client

import "context"

// A SendFunc takes a message as [Client.Send] does.
type SendFunc func(ctx context.Context, to Address, body any, options ...SendOption) error

// Divert returns a context, derived from a handler's, with which the sends that would wait for the
// handler's ack go to send instead. That covers Send, SendAsync, Forward and Reply. Package outbox uses
// it to tie them to a database transaction. Outside a handler it has no effect.
func Divert(ctx context.Context, send SendFunc) context.Context {
	return context.WithValue(ctx, diversionKey{}, send)
}

type diversionKey struct{}

// diversion returns nil unless a send with these options is to be diverted.
func (c *Client) diversion(ctx context.Context, to Address, options []SendOption) SendFunc {
	send, _ := ctx.Value(diversionKey{}).(SendFunc)
	if send == nil {
		return nil
	}
	if attempt := attemptIn(ctx); attempt == nil || attempt.client != c {
		return nil
	}
	d := newDraft(c, to)
	defer d.release()
	for _, option := range options {
		if option.apply != nil {
			option.apply(d)
		}
	}
	if d.immediate {
		return nil
	}
	return send
}
