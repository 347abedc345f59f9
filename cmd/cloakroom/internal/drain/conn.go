package drain

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

const (
	channel = 1
	// tick is how often a wait looks at its context.
	tick = 100 * time.Millisecond
)

// A Conn is a connection with one channel, for one goroutine. It agrees on no heartbeats, since it
// may be held up by its sink for any time.
type Conn struct {
	broker   *remote.Broker
	socket   net.Conn
	in       *wire.Reader
	out      *bufio.Writer // keeps its first error, which the next read reports
	frameMax int
	extended bool   // the broker has Cloakroom's extensions
	blocked  string // why the broker has stopped reading, if it has
	lost     bool
	// turnedAway means that the broker has closed the connection, and said why.
	turnedAway bool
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
	defer c.socket.Close()
	if c.lost {
		return c.broker.Unreachable(net.ErrClosed)
	}
	c.lost = true
	ctx, cancel := context.WithTimeout(context.Background(), c.broker.Timeout)
	defer cancel()
	c.send(0, &wire.ConnectionClose{Code: reply.Success})
	_, err := await[*wire.ConnectionCloseOk](ctx, c)
	return err
}

func (c *Conn) write(frames []byte) { _, _ = c.out.Write(frames) }

func (c *Conn) send(on uint16, m wire.Method) {
	c.write(wire.AppendMethod(c.out.AvailableBuffer(), on, m))
}

func call[Answer wire.Method](ctx context.Context, c *Conn, request wire.Method) (Answer, error) {
	c.send(channel, request)
	return await[Answer](ctx, c)
}

// await passes over everything up to the first method of the type Answer.
func await[Answer wire.Method](ctx context.Context, c *Conn) (Answer, error) {
	for {
		m, err := c.next(ctx)
		if answer, ok := m.(Answer); ok || err != nil {
			return answer, err
		}
	}
}

// next returns the next method, or nil for a frame of content. A close by the broker is an error.
func (c *Conn) next(ctx context.Context) (wire.Method, error) {
	f, err := c.frame(ctx)
	if err != nil || f.Type != wire.FrameMethod {
		return nil, err
	}
	m, err := wire.ParseMethod(f.Payload)
	if err != nil {
		return nil, c.lose(err)
	}
	switch m := m.(type) {
	case *wire.ChannelClose:
		c.send(channel, &wire.ChannelCloseOk{})
		return nil, c.refusal(m.Code, m.Text)
	case *wire.ConnectionClose:
		c.lost, c.turnedAway = true, true
		c.send(0, &wire.ConnectionCloseOk{})
		_ = c.out.Flush() // It is a courtesy.
		return nil, c.refusal(m.Code, m.Text)
	case *wire.ConnectionBlocked:
		c.blocked = m.Reason
	case *wire.ConnectionUnblocked:
		c.blocked = ""
	}
	return m, nil
}

// frame sends what is queued, and waits for a frame for as long as the broker's timeout.
func (c *Conn) frame(ctx context.Context) (wire.Frame, error) {
	if err := c.out.Flush(); err != nil {
		return wire.Frame{}, c.lose(err)
	}
	for start := time.Now(); ctx.Err() == nil; {
		if !c.in.Ready() {
			_ = c.socket.SetReadDeadline(time.Now().Add(tick)) // If this fails, so does the read.
		}
		f, err := c.in.Next()
		if err == nil && f.Type != wire.FrameHeartbeat {
			return f, nil
		}
		if err != nil && (!errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) > c.broker.Timeout) {
			return f, c.lose(err)
		}
	}
	return wire.Frame{}, ctx.Err()
}

func (c *Conn) lose(err error) error {
	c.lost = true
	if c.blocked != "" {
		err = fmt.Errorf("it blocks publishers (%s): %w", c.blocked, err)
	}
	// Not wrapped: io.EOF here is not the end of a body.
	return c.broker.Unreachable(errors.New(err.Error()))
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
