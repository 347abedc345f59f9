package client

import (
	"cmp"
	"context"
	"fmt"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// Receive gives use the first message that is ready in a queue, and acknowledges it if use returns nil.
// Otherwise the message keeps its place, and no failure is counted. It returns use's error, or
// [ErrEmpty] without waiting. Read a large body before use returns. If the connection is lost
// meanwhile, Receive fails and the message may stay.
//
// It suits tools and tests. A service should use [Client.Consume].
func (c *Client) Receive(ctx context.Context, queue string, use func(*Message) error) error {
	doing := fmt.Sprintf("receive from %q", queue)
	if err := checkQueue(queue); err != nil {
		return failed(doing, err)
	}
	_, seen := c.telemetry.begin(ctx, receiving, queue)
	var outcome error
	err := c.administer(ctx, func(ctx context.Context, conn *link.Conn) error {
		d, err := conn.Get(ctx, queue, defaultClaimAbove)
		if err != nil {
			return err
		}
		if d == nil {
			outcome = failed(doing, ErrEmpty)
			return nil
		}
		m, err := c.received(d)
		if err != nil {
			return err
		}
		seen.describe(&m.Envelope)
		seen.delivered(c, m)
		seen.end(nil)
		outcome = use(m)
		return conn.Settle(d.Tag, outcome == nil)
	})
	seen.end(err)
	return cmp.Or(outcome, failed(doing, err))
}

// Count returns the number of messages that are ready in a queue: not deferred, and held by no consumer.
func (c *Client) Count(ctx context.Context, queue string) (int, error) {
	ok, err := askQueue[*wire.QueueDeclareOk](ctx, c, queue, &wire.QueueDeclare{Queue: queue, Passive: true})
	if err != nil {
		return 0, failed(fmt.Sprintf("count queue %q", queue), err)
	}
	return int(ok.MessageCount), nil
}

// Purge removes a queue's ready and deferred messages, and returns how many there were.
func (c *Client) Purge(ctx context.Context, queue string) (int, error) {
	ok, err := askQueue[*wire.QueuePurgeOk](ctx, c, queue, &wire.QueuePurge{Queue: queue})
	if err != nil {
		return 0, failed(fmt.Sprintf("purge queue %q", queue), err)
	}
	return int(ok.MessageCount), nil
}

func askQueue[Answer wire.Method](ctx context.Context, c *Client, queue string, request wire.Method) (answer Answer, err error) {
	if err := checkQueue(queue); err != nil {
		return answer, err
	}
	err = c.administer(ctx, func(ctx context.Context, conn *link.Conn) (err error) {
		answer, err = link.Call[Answer](ctx, conn, request)
		return err
	})
	return answer, err
}

func checkQueue(name string) error {
	if name == "" { // to AMQP, that is the queue that the channel declared last
		return invalid("the queue's name is empty")
	}
	return checkNames("queue", name)
}
