package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

const (
	argumentClaimAbove = "x-claim-above"
	defaultClaimAbove  = 1 << 20
)

// A Consumer says how a queue is consumed. Only Queue is required.
type Consumer struct {
	Queue string
	// Concurrency is how many handlers run at once. The default is 1, which starts messages in the queue's
	// order. That does not hold through failures: later messages pass one that waits for its retry.
	Concurrency int
	// Prefetch is how many messages are held, running or waiting; at most 65,535. More is faster for
	// short handlers, but a crash counts as a failed attempt for all of them. The default is Concurrency,
	// times the size of a batch.
	Prefetch int
	// MaxAttempts is how often a message is tried before it goes to the queue's dead-letter exchange,
	// or else to the queue Queue+".error". The default is 5, and -1 is no limit.
	MaxAttempts int
	// RetryDelays are the waits after each failed attempt. The last repeats. The default is 30 s, 2 min
	// and 5 min. A queue's own delays and limit win over these two fields.
	RetryDelays []time.Duration
	// Timeout is how long a handler may run, with its middleware. Its context then ends and the attempt
	// fails, whatever it goes on to do. The default is no limit.
	Timeout time.Duration
	// ShutdownTimeout is how long running handlers get before their context ends. The default is 30 s.
	ShutdownTimeout time.Duration
	// ClaimAbove is the size in bytes above which a body is fetched only when it is read. The default is 1 MiB.
	ClaimAbove int64
	// InheritHeaders names the headers that are copied to what a handler sends or forwards. No others are,
	// apart from the trace context.
	InheritHeaders []string
	// Middleware wraps every handler, the first outermost.
	Middleware []Middleware
}

// Consume handles a queue's messages, across reconnections, until ctx ends or the client is closed.
// It then hands back what has not been started, which is no failure, waits for the running handlers,
// and returns nil. It returns an error if the broker refuses, as it does for a missing queue.
func (c *Client) Consume(ctx context.Context, consumer Consumer, routes ...Route) error {
	return failed(fmt.Sprintf("consume from queue %q", consumer.Queue), c.consume(ctx, consumer, routes))
}

func (c *Client) consume(ctx context.Context, consumer Consumer, routes []Route) error {
	call, err := c.newConsumeCall(consumer, routes)
	if err != nil {
		return err
	}
	if !c.addConsumer() {
		return ErrClosed
	}
	defer c.consumers.Done()

	ctx, cancel := link.Join(ctx, c.consuming)
	defer cancel()
	open := func() (link.Feed, error) {
		return c.broker.Hold(ctx, link.Source{Queue: consumer.Queue, Prefetch: uint16(call.consumer.Prefetch), Arguments: call.consumer.arguments()})
	}
	return c.subscribe(ctx, consumer.Queue, open, func(sub link.Feed) error {
		return call.run(ctx, sub)
	})
}

func (c *Client) newConsumeCall(consumer Consumer, routes []Route) (*consumeCall, error) {
	router, err := newRouter(c, routes)
	if err != nil {
		return nil, err
	}
	call := &consumeCall{client: c, handler: router.handle, batching: routes[0].batching}
	batchSize := 1
	if call.batching != nil {
		batchSize = call.batching.size
		if len(consumer.Middleware) > 0 {
			return nil, invalid("Middleware wraps the handling of one message, so it cannot go with HandleBatch")
		}
	}
	for _, wrap := range slices.Backward(consumer.Middleware) {
		call.handler = wrap(isolated(call.handler))
	}
	call.consumer, err = consumer.withDefaults(batchSize)
	return call, err
}

func (c *Client) addConsumer() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.consuming.Err() != nil {
		return false
	}
	c.consumers.Add(1)
	return true
}

func (o Consumer) withDefaults(batchSize int) (Consumer, error) {
	o.Concurrency = cmp.Or(o.Concurrency, 1)
	o.Prefetch = cmp.Or(o.Prefetch, o.Concurrency*batchSize)
	o.InheritHeaders = slices.Clone(o.InheritHeaders)
	o.MaxAttempts = cmp.Or(o.MaxAttempts, 5)
	o.ShutdownTimeout = cmp.Or(o.ShutdownTimeout, 30*time.Second)
	o.ClaimAbove = cmp.Or(o.ClaimAbove, defaultClaimAbove)
	if len(o.RetryDelays) == 0 {
		o.RetryDelays = []time.Duration{30 * time.Second, 2 * time.Minute, 5 * time.Minute}
	}
	switch {
	case o.Queue == "":
		return o, invalid("the Consumer names no Queue")
	case o.Concurrency < 1 || o.Prefetch < o.Concurrency || o.Prefetch > math.MaxUint16:
		return o, invalid("want 1 <= Concurrency (%d) <= Prefetch (%d) <= %d", o.Concurrency, o.Prefetch, math.MaxUint16)
	case o.Prefetch < batchSize:
		return o, invalid("a Prefetch of %d never fills a batch of %d", o.Prefetch, batchSize)
	case o.MaxAttempts < -1 || o.Timeout < 0 || o.ShutdownTimeout < 0 || o.ClaimAbove < 0 || slices.Min(o.RetryDelays) < 0:
		return o, invalid("MaxAttempts, RetryDelays, Timeout, ShutdownTimeout or ClaimAbove is negative")
	}
	return o, nil
}

// arguments hands the schedule to the broker, which alone can count the attempts that end in a crash.
func (o Consumer) arguments() field.Table {
	return field.Table{}.
		Append("x-retry-delays", field.String(delaysText(o.RetryDelays))).
		Append("x-delivery-limit", deliveryLimit(o.MaxAttempts)).
		Append(argumentClaimAbove, field.Int64(o.ClaimAbove))
}

// subscribe calls use with one subscription after another, until ctx ends (which is no error), use
// fails, or the broker refuses. use returns nil when its subscription or ctx has ended.
func (c *Client) subscribe(ctx context.Context, queue string, open func() (link.Feed, error), use func(link.Feed) error) error {
	if err := checkNames("queue", queue); err != nil {
		return err
	}
	var backoff link.Backoff
	for again := false; ; again = true {
		var sub link.Feed
		err := link.Retry(ctx, func() (err error) {
			// A lost connection takes an auto-delete queue with it.
			if sub, err = open(); err != nil && reply.From(err).Code == reply.NotFound {
				if err = c.restore(ctx); err == nil {
					sub, err = open()
				}
			}
			if again {
				return link.OutlastLimit(err)
			}
			return err
		})
		if err == nil {
			err = useAndClose(sub, use)
		}
		if ctx.Err() != nil && (sub == nil || errors.Is(err, context.Cause(ctx))) {
			return nil
		}
		if err != nil || ctx.Err() != nil {
			return err
		}
		cause := context.Cause(sub.Context())
		c.broker.Logger.Warn("cloakroom: reconnecting a consumer", "queue", queue, "cause", cause)
		backoff.Lost(sub.Conn())
		_ = backoff.Wait(ctx, cause) // the next round notices the end of ctx
	}
}

func useAndClose(sub link.Feed, use func(link.Feed) error) error {
	defer sub.Close()
	return use(sub)
}
