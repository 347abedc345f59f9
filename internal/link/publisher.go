package link

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"

	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// A Publisher gets each message stored once and in order, across any number of connections. It numbers
// its publishes, sends the unanswered ones again on a new connection, and the broker drops the repeats.
type Publisher struct {
	// Extended says that the broker had Cloakroom's extensions when it was first reached.
	Extended bool

	dialer  *Dialer
	restore func(context.Context) error
	window  window
	stop    context.CancelFunc
	running sync.WaitGroup
}

// StartPublisher connects. After each later reconnection it calls restore before it sends anything.
func StartPublisher(ctx context.Context, dialer *Dialer, restore func(context.Context) error) (*Publisher, error) {
	p := &Publisher{dialer: dialer, restore: restore, window: window{producer: rand.Text()}}
	conn, err := p.dialer.dialConfirming(ctx)
	if err != nil {
		return nil, err
	}
	p.Extended = conn.Extended
	p.window.attach(conn)
	ctx, p.stop = context.WithCancel(context.Background())
	p.running.Go(func() { p.run(ctx, conn) })
	return p, nil
}

// Publish queues m. It waits only while too much is unconfirmed.
func (p *Publisher) Publish(ctx context.Context, m Publish) (*Pending, error) {
	return p.window.add(ctx, m)
}

// Close waits for outstanding answers until ctx ends. The rest, and all later publishes, fail with reason.
func (p *Publisher) Close(ctx context.Context, reason error) (failed int) {
	p.window.drain(ctx, reason)
	p.stop()
	p.running.Wait()
	return p.window.failAll(reason)
}

func (p *Publisher) run(ctx context.Context, conn *Conn) {
	var backoff Backoff
	for conn != nil {
		stop := conn.closeWhen(ctx.Done())
		err := p.readAnswers(conn)
		stop()
		p.window.attach(nil)
		conn.CloseAfter(err)
		if ctx.Err() != nil {
			return
		}
		p.dialer.Logger.Warn("cloakroom: reconnecting the publisher", "cause", err)
		backoff.Lost(conn)
		conn = p.reconnect(ctx, &backoff, err)
	}
}

// reconnect returns nil once ctx ends. It outlasts even a refused login, which an operator can put
// right, but meanwhile tells the senders.
func (p *Publisher) reconnect(ctx context.Context, backoff *Backoff, err error) *Conn {
	for {
		if Final(err) {
			p.window.failAll(fmt.Errorf("the broker ended the connection: %w", err))
		}
		if backoff.Wait(ctx, err) != nil {
			return nil
		}
		var conn *Conn
		if conn, err = p.dialer.dialConfirming(ctx); err != nil {
			continue
		}
		if err = p.restore(ctx); err == nil {
			p.window.attach(conn)
			return conn
		}
		conn.Drop()
	}
}

func (p *Publisher) readAnswers(conn *Conn) error {
	for {
		m, err := conn.Next(context.Background())
		if err != nil {
			return err
		}
		switch m := m.(type) {
		case *wire.BasicAck:
			conn.worked = true
			p.window.answer(m.DeliveryTag, m.Multiple, nil)
		case *wire.Dropped:
			p.window.dropped(m)
		case *wire.Refused:
			p.window.answer(m.DeliveryTag, false, refusal(m.Code, m.Text))
		case *wire.BasicNack:
			p.window.answer(m.DeliveryTag, m.Multiple, refusal(reply.ResourceError, "the broker did not store the message"))
		case *wire.BasicReturn:
			returned := Delivery{Exchange: m.Exchange, Key: m.RoutingKey}
			if err := conn.content(context.Background(), &returned); err != nil {
				return err
			}
			p.window.returned(&returned, refusal(m.Code, "no queue takes the message"))
		case *wire.ConnectionBlocked:
			p.dialer.Logger.Warn("cloakroom: the broker is holding publishes back", "reason", m.Reason)
		case *wire.ConnectionCloseOk:
			return nil
		}
	}
}
