package drain

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

const (
	consumerTag = "cloakroom"
	// probeAfter is the silence after which a follower checks that the broker is still there.
	probeAfter = 10 * time.Second
	// starvedAfter is the silence after which a queue's messages are taken to be for another consumer.
	starvedAfter = 5 * time.Second
)

// Drain takes messages until the queue is empty. It does so as a consumer where that is safe, because
// a quorum queue of RabbitMQ pays an fsync for each basic.get.
func (s *Source) Drain(ctx context.Context) error {
	safe, err := s.Conn.outlastsConsumers(ctx, s.Queue)
	if err != nil {
		return err
	}
	if safe {
		if err := cmp.Or(s.consume(ctx, nil, true), s.settle()); err != nil {
			return err
		}
		if left, err := s.Conn.Count(ctx, s.Queue); left == 0 {
			return err
		}
	}
	return s.Fetch(ctx, 0)
}

// outlastsConsumers reports whether an existing queue is known not to be auto-delete. AMQP tells that
// only by refusing a declaration that says otherwise.
func (c *Conn) outlastsConsumers(ctx context.Context, queue string) (bool, error) {
	_, err := call[*wire.QueueDeclareOk](ctx, c, &wire.QueueDeclare{Queue: queue, Durable: true, AutoDelete: true})
	if err == nil || c.lost || ctx.Err() != nil {
		return false, err
	}
	return strings.Contains(err.Error(), "received 'true' but current is 'false'") && strings.Contains(err.Error(), "arg 'auto_delete'"), c.openChannel(ctx)
}

// Follow takes messages as a consumer, until the limit or the end of ctx. It outlasts an election or
// a restart, and calls arguments each time that it subscribes.
func (s *Source) Follow(ctx context.Context, arguments func() field.Table) error {
	for {
		err := s.consume(ctx, arguments(), false)
		if settleErr := s.settle(); settleErr != nil {
			return settleErr
		}
		if !s.Conn.lost || cli.CodeOf(err) != cli.Unreachable || errors.As(err, new(cutError)) {
			return err
		}
		if err := s.reconnect(ctx); err != nil {
			return err
		}
	}
}

// consume leaves its last batch to be settled. With untilEmpty, it cancels its consumer before it returns.
func (s *Source) consume(ctx context.Context, arguments field.Table, untilEmpty bool) error {
	c, silence := s.Conn, min(probeAfter, s.Conn.broker.Timeout/2)
	if untilEmpty {
		silence = tick
	}
	if s.Link != "" && c.link.Links {
		arguments = arguments.With("x-link", field.String(s.Link))
	}
	c.link.Send(&wire.BasicQos{PrefetchCount: 2 * maxBatch})
	c.link.Send(&wire.BasicConsume{Queue: s.Queue, ConsumerTag: consumerTag, Arguments: arguments})
	var count, bytes int64 // of the batch
	for lastSeen := time.Now(); s.Taken < s.Limit; {
		if count >= maxBatch || bytes >= maxBatchBytes || count > 0 && !c.link.Ready() {
			if err := s.settle(); err != nil {
				return err
			}
			count, bytes, lastSeen = 0, 0, time.Now()
		}
		m, err := c.nextOrProbe(ctx, s.Queue, silence)
		if err != nil {
			return err
		}
		switch m := m.(type) {
		case *wire.BasicDeliver:
			size, err := s.take(ctx, m)
			if err != nil {
				return err
			}
			count, bytes = count+1, bytes+size
		case *wire.QueueDeclareOk:
			if untilEmpty && (m.MessageCount == 0 || count == 0 && time.Since(lastSeen) > starvedAfter) {
				c.link.Send(&wire.BasicCancel{ConsumerTag: consumerTag})
				untilEmpty, silence = false, c.broker.Timeout
			}
		case *wire.BasicCancelOk:
			return nil
		case *wire.BasicCancel:
			return cli.Exitf(cli.NotFound, "%s ended the subscription to %q, as it does when a queue is deleted", c.broker.Address, s.Queue)
		}
	}
	return nil
}

// nextOrProbe is next, where silence is normal: it asks a question, so that a live broker must speak.
func (c *Conn) nextOrProbe(ctx context.Context, queue string, silence time.Duration) (wire.Method, error) {
	if c.link.Ready() {
		return c.next(ctx)
	}
	quiet, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	m, err := c.next(quiet)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		c.link.Send(&wire.QueueDeclare{Queue: queue, Passive: true})
		return c.next(ctx)
	}
	return m, err
}

func (s *Source) reconnect(ctx context.Context) error {
	_ = s.Conn.Close() // It is lost already.
	for start := time.Now(); ; {
		if !wakeup.Sleep(ctx, tick) {
			return ctx.Err()
		}
		c, err := Dial(ctx, s.Conn.broker)
		if err == nil {
			s.Conn = c
			return nil
		}
		if cli.CodeOf(err) != cli.Unreachable || time.Since(start) > s.Conn.broker.Timeout {
			return err
		}
	}
}
