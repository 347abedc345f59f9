package client

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/client/internal/walk"
	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// flushTimeout is how long Close waits for confirms.
const flushTimeout = 10 * time.Second

// A Client talks to one virtual host of one broker. It is safe for concurrent use; a program needs only
// one. While the broker is out of reach, calls wait for it until their context ends.
type Client struct {
	options     Dialer // with the defaults filled in
	broker      *link.Dialer
	sender      Sender // the send middleware; nil if there is none
	telemetry   *telemetry
	publisher   *link.Publisher
	http        *rest.Client
	walker      walk.Walker[Data]
	topology    topology
	replies     replies
	withdrawals withdrawals

	// Close ends consuming first and life last, because a running handler still needs the client.
	consuming, life    context.Context
	stopConsuming, end context.CancelCauseFunc
	consumers          sync.WaitGroup
	closing            sync.Once
	closeErr           error

	mu   sync.Mutex // guards idle, and orders consumers.Add before Close's wait
	idle *link.Conn // kept between administrative calls
}

// Close shuts consumers down as the end of their context would, waits up to 10 s for outstanding
// confirms, and disconnects. It reports sends that were left unconfirmed. A handler must not call it.
func (c *Client) Close() error {
	c.closing.Do(func() {
		c.mu.Lock()
		c.stopConsuming(ErrClosed)
		c.mu.Unlock()
		c.consumers.Wait()

		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		if n := c.publisher.Close(ctx, ErrClosed); n > 0 {
			c.closeErr = fmt.Errorf("cloakroom: close: %d sends were not confirmed within %v, and may not be stored", n, flushTimeout)
		}
		c.withdrawals.wait()
		c.end(ErrClosed)
		c.replies.wait()
		c.http.Close()
		if conn := c.takeIdle(); conn != nil {
			_ = conn.Close() // it holds nothing
		}
		c.broker.StopMonitor()
		c.telemetry.flush()
	})
	return c.closeErr
}

// administer runs use on a connection of its own, and again on another if that one is lost.
func (c *Client) administer(ctx context.Context, use func(context.Context, *link.Conn) error) error {
	ctx, cancel := link.Join(ctx, c.life)
	defer cancel()
	return link.Retry(ctx, func() error { return c.withConn(ctx, use) })
}

func (c *Client) withConn(ctx context.Context, use func(context.Context, *link.Conn) error) (err error) {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	conn := c.takeIdle()
	if conn == nil {
		if conn, err = c.broker.Dial(ctx); err != nil {
			return err
		}
	}
	reusable := false
	defer func() { // also if use panics
		if !reusable {
			conn.CloseAfter(err)
		} else if !c.keepIdle(conn) {
			_ = conn.Close() // it holds nothing
		}
	}()
	err = use(ctx, conn)
	reusable = err == nil
	return err
}

func (c *Client) takeIdle() (conn *link.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn, c.idle = c.idle, nil
	return conn
}

func (c *Client) keepIdle(conn *link.Conn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.idle != nil || c.life.Err() != nil {
		return false
	}
	c.idle = conn
	return true
}

// checkNames refuses what AMQP would cut short.
func checkNames(what string, names ...string) error {
	for _, name := range names {
		if len(name) > wire.MaxShortString {
			return invalid("the %s %.32q… has %d bytes, and the limit is %d", what, name, len(name), wire.MaxShortString)
		}
	}
	return nil
}
