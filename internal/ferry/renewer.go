package ferry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

const (
	headerDeliveryCount = "x-delivery-count"
	// headerRoute has the exchange and the key of a renewed message.
	headerRoute = "x-moved-route"
	// wornCount leaves a few tries before RabbitMQ's default limit of 20.
	wornCount = 15
)

// A Renewer keeps a quorum queue of RabbitMQ from dropping messages. Such a queue counts every delivery that comes back,
// even by a clean close, and drops the message at its limit. To renew one is to publish it to that queue again, where
// the copy starts from zero, but at the end. The caller then acknowledges the delivery. It is for one goroutine.
type Renewer struct {
	Queue string

	target *Target // nil until one is needed
	// refusal is the answer to the latest copy, and failure is why no more are tried.
	refusal, failure error
}

// returns says how often another broker has counted m as handed back.
func (m *Message) returns() int64 {
	if !m.Redelivered || m.From.Extended {
		return 0
	}
	v, _ := m.Properties.Headers.Get(headerDeliveryCount)
	count, _ := message.Number(v)
	return count
}

// Screen takes each message as it was delivered. It returns nil if that was close to the limit, and has been renewed.
// Otherwise it returns the message to go on with.
func (r *Renewer) Screen(ctx context.Context, m *Message) (_ *Message, err error) {
	count := m.returns()
	if count < wornCount || r.failure != nil {
		r.restoreRoute(m)
		return m, nil
	}
	m, err = keep(m)
	if err != nil {
		return nil, err
	}
	r.restoreRoute(m)
	// A try uses up a body that is not kept. So that one which cannot be renewed can still be moved, the two take turns.
	if !m.kept && count%2 == 0 {
		return m, nil
	}
	err = r.renew(ctx, m)
	switch {
	case err == nil:
		return nil, nil
	case m.kept:
		return m, nil
	}
	return nil, SourceError{fmt.Errorf("a message is close to its queue's delivery limit, and cannot be published there again: %w", err)}
}

// restoreRoute believes only what has come by the default exchange, since whoever may write to that can reach any queue.
func (r *Renewer) restoreRoute(m *Message) {
	if m.From.Extended || m.Exchange != "" || m.Key != r.Queue {
		return
	}
	header, _ := m.Properties.Headers.Get(headerRoute)
	route, _ := header.Array()
	if len(route) != 2 {
		return
	}
	exchange, _ := route[0].Text()
	key, _ := route[1].Text()
	if len(exchange) <= maxName && len(key) <= maxName {
		m.Exchange, m.Key, m.Properties.Headers = exchange, key, m.Properties.Headers.Without(headerRoute)
	}
}

// renew returns nil once the copy is confirmed.
func (r *Renewer) renew(ctx context.Context, m *Message) error {
	if r.failure == nil {
		r.failure = r.publish(ctx, m)
	}
	return cmp.Or(r.failure, r.refusal)
}

func (r *Renewer) publish(ctx context.Context, m *Message) error {
	if err := r.open(ctx, m.From); err != nil {
		return err
	}
	t := r.target
	stop := t.abortAfter(ctx)
	defer stop()
	fresh := *m
	fresh.Exchange, fresh.Key, fresh.Properties.Headers = "", r.Queue, m.Properties.Headers.Without(headerDeliveryCount)
	if m.Exchange != "" || m.Key != r.Queue {
		fresh.Properties.Headers = fresh.Properties.Headers.With(headerRoute, field.Array(field.String(m.Exchange), field.String(m.Key)))
	}
	if err := t.Send(ctx, &fresh); err != nil {
		return err
	}
	return t.Wait()
}

// open makes a connection of its own, since a broker that blocks a publisher reads none of its acks either.
func (r *Renewer) open(ctx context.Context, from Conn) error {
	if r.target != nil && r.target.life.Err() == nil {
		return nil
	}
	r.Close()
	conn, err := from.Dialer.DialAddress(ctx, 0)
	if err != nil {
		return err
	}
	t := &Target{Progress: io.Discard, OnAnswers: func(answers []Answer) { r.refusal = answers[0].Refusal }}
	t.OnBlocked = func(reason string) { // the end of that may depend on the link
		if reason != "" {
			go t.Abort(errors.New("it blocks publishers: " + reason)) // which needs the lock that the caller has
		}
	}
	if err := t.Start(ctx, Conn{Conn: conn, Dialer: from.Dialer}); err != nil {
		return err
	}
	r.target = t
	return nil
}

// Close ends its connection, if it has one.
func (r *Renewer) Close() {
	if r.target != nil {
		r.target.Close(partingPatience)
		r.target = nil
	}
}
