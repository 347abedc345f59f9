package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

const (
	replyQueuePrefix  = "cloakroom.reply."
	directReplyPrefix = "amq.rabbitmq.reply-to"
	headerReplyToken  = message.HeaderReplyToken
	// replyQueueExpiry is how long a reply queue waits for its client to come back.
	replyQueueExpiry = 5 * time.Minute
	replyPrefetch    = 1024
	// A reply whose body is over replyClaimAbove comes as a claim, which is kept alive for replyHold.
	replyClaimAbove = 32 << 20
	replyHold       = time.Minute
)

// isReplyQueue reports whether a queue is one that a client has made for itself, and that goes with it.
func isReplyQueue(name string) bool {
	return strings.HasPrefix(name, replyQueuePrefix) || strings.HasPrefix(name, directReplyPrefix)
}

// Request sends a message as [Client.Send] does, and waits for what a handler gives to [Message.Reply].
// It goes at once, also from a handler. The request expires with ctx's deadline, unless an option says
// otherwise. Once it has failed for good, and is parked or dead-lettered, the error is [ErrRequestFailed].
// One that is never handled gets no answer, so give ctx a deadline.
//
// Replies come through a queue named "cloakroom.reply.…", which the user must be allowed to configure
// and read. Start reading a reply's attachments, or a body of over 32 MiB, within a minute.
func (c *Client) Request(ctx context.Context, to Address, body any, options ...SendOption) (*Message, error) {
	ctx, cancel := link.Join(ctx, c.life)
	defer cancel()
	inbox, err := c.replies.open(ctx, c)
	if err != nil {
		return nil, failed("make a reply queue", err)
	}
	call := &call{reply: make(chan *Message, 1)}
	defer inbox.forget(call)
	ask := func(d *draft) {
		d.ID = cmp.Or(d.ID, newID())
		d.CorrelationID = cmp.Or(d.CorrelationID, d.ID)
		d.ReplyTo, d.replyToken, d.immediate = inbox.queue, d.ID, true
		if deadline, ok := ctx.Deadline(); ok && d.ExpiresAt.IsZero() && d.ttl == nil {
			d.ExpiresAt = d.now.Add(time.Until(deadline))
		}
		inbox.expect(call, d.ID, d.CorrelationID)
	}
	if err := c.Send(ctx, to, body, append(slices.Clip(options), SendOption{ask})...); err != nil {
		return nil, err
	}
	select {
	case m := <-call.reply:
		text, hasFailed := m.Headers[message.HeaderRequestFailed].(string)
		if !hasFailed {
			return m, nil
		}
		err = fmt.Errorf("%w: %s", ErrRequestFailed, text)
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-inbox.ended:
		err = cmp.Or(inbox.err, ErrClosed)
	}
	return nil, failed("wait for the reply from "+to.String(), err)
}

// replies owns a client's inbox, which is made for the first request.
type replies struct {
	mu      sync.Mutex
	current *inbox
}

// An inbox consumes one reply queue. The queue outlives a connection, so a reply survives a failover.
type inbox struct {
	queue string
	ready chan struct{} // closed once the queue exists
	ended chan struct{} // closed after err is set
	err   error

	mu    sync.Mutex
	calls map[string][]*call // by correlation id, oldest first
}

type call struct {
	id, correlationID string
	reply             chan *Message
	answered          bool
}

func (r *replies) open(ctx context.Context, c *Client) (*inbox, error) {
	r.mu.Lock()
	if c.life.Err() != nil {
		r.mu.Unlock()
		return nil, ErrClosed
	}
	if r.current == nil {
		in := &inbox{queue: replyQueuePrefix + rand.Text(), ready: make(chan struct{}), ended: make(chan struct{}), calls: map[string][]*call{}}
		r.current = in
		go func() {
			in.err = in.run(c)
			r.mu.Lock()
			defer r.mu.Unlock()
			r.current = nil
			close(in.ended)
		}()
	}
	in := r.current
	r.mu.Unlock()
	select {
	case <-in.ready:
		return in, nil
	case <-in.ended:
		return nil, cmp.Or(in.err, ErrClosed)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// wait returns when the inbox has stopped. The client's life has ended.
func (r *replies) wait() {
	r.mu.Lock()
	in := r.current
	r.mu.Unlock()
	if in != nil {
		<-in.ended
	}
}

func (in *inbox) run(c *Client) error {
	queue := Queue{Name: in.queue, Expires: replyQueueExpiry, Arguments: map[string]any{message.ArgumentFailureReplies: true}}
	if err := c.declare(c.life, queue); err != nil {
		return err
	}
	defer c.topology.forget(identity{queue: in.queue})
	close(in.ready)
	source := link.Source{Queue: in.queue, Prefetch: replyPrefetch, Arguments: field.Table{}.Append(argumentClaimAbove, field.Int64(replyClaimAbove))}
	open := func() (link.Feed, error) { return c.broker.Subscribe(c.life, source) }
	return c.subscribe(c.life, in.queue, open, func(sub link.Feed) error {
		for d, ok := sub.Next(c.life); ok; d, ok = sub.Next(c.life) {
			m, err := c.received(&d)
			if tag := d.Tag; err == nil && m.Body.claim != "" {
				time.AfterFunc(replyHold, func() { sub.Ack(tag) }) // the ack frees the blob
			} else {
				sub.Ack(tag)
			}
			if err == nil {
				in.deliver(m)
			}
		}
		if c.life.Err() != nil {
			sub.Conn().Send(&wire.QueueDelete{Queue: in.queue, NoWait: true})
		}
		return nil
	})
}

func (in *inbox) expect(c *call, id, correlationID string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	c.id, c.correlationID = id, correlationID
	in.calls[correlationID] = append(in.calls[correlationID], c)
}

func (in *inbox) forget(c *call) {
	in.mu.Lock()
	defer in.mu.Unlock()
	rest := slices.DeleteFunc(in.calls[c.correlationID], func(other *call) bool { return other == c })
	if len(rest) == 0 {
		delete(in.calls, c.correlationID)
	} else {
		in.calls[c.correlationID] = rest
	}
}

// deliver matches by correlation id, which every AMQP responder copies. The requests of one conversation
// share that, so the token or the received id tells them apart, or else their order. A reply that no one
// waits for is dropped.
func (in *inbox) deliver(m *Message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	calls, id := in.calls[m.CorrelationID], cmp.Or(m.replyToken, m.ReceivedID)
	i := slices.IndexFunc(calls, func(c *call) bool { return c.id == id && !c.answered })
	if i < 0 && m.replyToken == "" {
		i = slices.IndexFunc(calls, func(c *call) bool { return !c.answered })
	}
	if i >= 0 {
		calls[i].answered = true
		calls[i].reply <- m
	}
}
