package drain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/ferry"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

const (
	// A batch is what is settled at once. Its bounds are also what a crash can repeat.
	maxBatch      = 512
	maxBatchBytes = 32 << 20
)

// A Source is a queue that is being drained, by one goroutine.
type Source struct {
	// Conn is replaced when Follow reconnects. The caller ends with [Source.Close].
	Conn  *Conn
	Queue string
	Sink  Sink
	// Link, if it is set, tells a Cloakroom that the consumer is a link, whose loss is no fault of a message.
	// At another broker it has the messages renewed that are close to their delivery limit.
	Link string
	// Limit is the most messages to take.
	Limit int64
	// Taken counts the messages that the sink got, and Acked those that it made safe.
	Taken, Acked int64

	renewer ferry.Renewer
	renewed int64
}

// Fetch takes messages until the limit, or until the queue has been empty for patience.
//
// It uses basic.get, many at a time. A consumer would be sent more than the limit, could not tell an
// empty queue from a slow one, and by leaving would destroy an auto-delete queue with all that is in it.
func (s *Source) Fetch(ctx context.Context, patience time.Duration) error {
	lastSeen := time.Now()
	for size := int64(1); s.Taken < s.Limit; {
		asked, before := min(size, s.Limit-s.Taken), s.Taken+s.renewed
		largest, err := s.fetch(ctx, asked)
		if err = cmp.Or(err, s.settle()); err != nil {
			return err
		}
		got := s.Taken + s.renewed - before
		size = max(1, min(2*got, maxBatch, maxBatchBytes/max(largest, 1)))
		if got > 0 {
			lastSeen = time.Now()
		} else if time.Since(lastSeen) >= patience {
			break
		} else if !wakeup.Sleep(ctx, tick) {
			return ctx.Err()
		}
	}
	return nil
}

func (s *Source) fetch(ctx context.Context, count int64) (largest int64, err error) {
	for range count {
		s.Conn.link.Send(&wire.BasicGet{Queue: s.Queue})
	}
	for count > 0 {
		m, err := s.Conn.next(ctx)
		if err != nil {
			return 0, err
		}
		switch m := m.(type) {
		case *wire.BasicGetEmpty:
			count--
		case *wire.BasicGetOk:
			count--
			size, err := s.take(ctx, m)
			if err != nil {
				return 0, err
			}
			largest = max(largest, size)
		}
	}
	return largest, nil
}

// take gives the sink the message that follows a method, and returns its size.
func (s *Source) take(ctx context.Context, method wire.Method) (size int64, err error) {
	d, err := s.Conn.reader.Content(ctx, method)
	if err != nil {
		return 0, s.Conn.explain(ctx, err)
	}
	err = s.give(ctx, d)
	if errors.As(err, new(ferry.SourceError)) {
		err = cutError{s.Conn.explain(ctx, err)}
	}
	return d.Size, err
}

func (s *Source) give(ctx context.Context, d *Delivery) (err error) {
	tag := d.Tag
	if s.Link != "" {
		s.renewer.Queue = s.Queue
		d, err = s.renewer.Screen(ctx, d)
	}
	switch {
	case err != nil:
		return err
	case d == nil:
		s.renewed++
		s.Conn.link.Send(&wire.BasicAck{DeliveryTag: tag})
		return nil
	}
	if err := s.Sink.Take(ctx, d); err != nil {
		return err
	}
	s.Taken++
	return nil
}

func (s *Source) settle() error {
	safe, err := s.Sink.Settle()
	s.Acked += int64(len(safe))
	if s.Acked == s.Taken && len(safe) > 0 { // Nothing is being passed over.
		s.Conn.link.Send(&wire.BasicAck{DeliveryTag: slices.Max(safe), Multiple: true})
	} else {
		for _, tag := range safe {
			s.Conn.link.Send(&wire.BasicAck{DeliveryTag: tag})
		}
	}
	_ = s.Conn.link.Flush() // The next read, or Close, reports a failure.
	return err
}

// Close ends the connection. A nil result means that the broker has every ack.
func (s *Source) Close() error {
	s.renewer.Close()
	if s.Acked+s.renewed > 0 && !s.Conn.lost && !s.Conn.link.Extended {
		// RabbitMQ holds acks back while many wait for a quorum queue's log, and drops them at a close. What
		// goes through that log lets them out: a cancel, or a get where the last batch was acked one by one.
		if s.Acked < s.Taken {
			s.Conn.link.Send(&wire.BasicGet{Queue: s.Queue})
		}
		ctx, cancel := context.WithTimeout(context.Background(), s.Conn.broker.Timeout)
		defer cancel()
		_, _ = call[*wire.BasicCancelOk](ctx, s.Conn, &wire.BasicCancel{ConsumerTag: consumerTag}) // Close reports a connection that has failed.
	}
	return s.Conn.Close()
}
