package drain

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/ferry"
	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// tick is the pause before a queue, or a broker that was lost, is asked again.
const tick = 100 * time.Millisecond

// ErrTurnedAway means that the broker takes no AMQP connection for now, whoever asks.
var ErrTurnedAway = errors.New("turned away")

// A Conn is a connection for one goroutine, whose errors carry an exit status. It agrees on no
// heartbeats, since it may be held up by its sink for any time.
type Conn struct {
	broker *remote.Broker
	link   *link.Conn // nil if the dial failed
	reader ferry.Reader
	lost   bool // it can no longer be closed cleanly
}

// Dial connects, logs in and opens the channel.
func Dial(ctx context.Context, b *remote.Broker) (*Conn, error) {
	dialer := b.Dialer()
	dialer.Links = true
	conn, err := dialer.DialAddress(ctx, 0)
	c := &Conn{broker: b, link: conn, reader: ferry.Reader{From: ferry.Conn{Conn: conn, Dialer: dialer}}}
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	return c, nil
}

// Login checks the user's password alone. Any HTTP route would ask for a tag or a permission too.
func Login(ctx context.Context, b *remote.Broker) error {
	return (&Conn{broker: b}).explain(ctx, b.Dialer().CheckLogin(ctx))
}

// Count returns how many messages are ready in a queue.
func (c *Conn) Count(ctx context.Context, queue string) (int64, error) {
	ok, err := call[*wire.QueueDeclareOk](ctx, c, &wire.QueueDeclare{Queue: queue, Passive: true})
	if err != nil {
		return 0, err
	}
	return int64(ok.MessageCount), nil
}

// Purge empties a queue, and returns how many messages that removed.
func (c *Conn) Purge(ctx context.Context, queue string) (int64, error) {
	ok, err := call[*wire.QueuePurgeOk](ctx, c, &wire.QueuePurge{Queue: queue})
	if err != nil {
		return 0, err
	}
	return int64(ok.MessageCount), nil
}

// Close hands back what is unacknowledged, which a clean close does without counting it as a failed
// attempt. A nil result means that the broker has dealt with every ack.
func (c *Conn) Close() error {
	defer c.link.Drop()
	if c.lost {
		return c.broker.Unreachable(net.ErrClosed)
	}
	c.lost = true
	ctx, cancel := context.WithTimeout(context.Background(), c.broker.Timeout)
	defer cancel()
	_, err := call[*wire.ConnectionCloseOk](ctx, c, &wire.ConnectionClose{Code: reply.Success})
	return err
}

func (c *Conn) openChannel(ctx context.Context) error {
	_, err := call[*wire.ChannelOpenOk](ctx, c, &wire.ChannelOpen{})
	return err
}

func call[Answer wire.Method](ctx context.Context, c *Conn, request wire.Method) (Answer, error) {
	answer, err := link.Call[Answer](ctx, c.link, request)
	return answer, c.explain(ctx, err)
}

func (c *Conn) next(ctx context.Context) (wire.Method, error) {
	m, err := c.reader.Next(ctx)
	return m, c.explain(ctx, err)
}

// explain gives an error of package link its exit status, and notes whether the connection is lost.
func (c *Conn) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	closed, refused := errors.AsType[*link.CloseError](err)
	greeting, ungreeted := errors.AsType[link.GreetingError](err)
	switch {
	case ungreeted && refused && closed.Connection:
		return fmt.Errorf("%w: %w", ErrTurnedAway, c.refusal(closed.Code, closed.Text))
	case ungreeted:
		return fmt.Errorf("%w (is that its AMQP port, and does it need amqps://?)", c.explain(ctx, greeting.Err))
	case refused:
		c.lost = c.lost || closed.Connection
		return c.refusal(closed.Code, closed.Text)
	case ctx.Err() != nil && (errors.Is(err, context.Cause(ctx)) || errors.Is(err, ctx.Err())):
		return ctx.Err()
	}
	c.lost = true
	if reason, ok := errors.AsType[link.LostError](err); ok {
		err = errors.New(string(reason))
	}
	if c.link != nil && c.link.Blocked != "" {
		err = fmt.Errorf("it blocks publishers (%s): %w", c.link.Blocked, err)
	}
	return c.broker.Unreachable(err)
}

func (c *Conn) refusal(code reply.Code, text string) error {
	status := cli.Rejected
	switch code {
	case reply.AccessRefused, reply.NotAllowed:
		status = cli.Refused
	case reply.NotFound:
		status = cli.NotFound
	case reply.ConnectionForced:
		status = cli.Unreachable
	}
	return cli.Exitf(status, "%s: %s", c.broker.Address, text)
}
