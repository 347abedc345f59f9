package link

import (
	"context"
	"errors"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

func pipe(t *testing.T, timeout time.Duration) (c *Conn, broker net.Conn) {
	near, far := net.Pipe()
	c = (&Dialer{Timeout: timeout}).newConn(near, nil)
	t.Cleanup(c.Drop)
	return c, far
}

func TestAReadWhoseContextEndsInMidFrameLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, broker := pipe(t, time.Minute)
		frame := wire.AppendMethod(nil, channel, &wire.BasicAck{DeliveryTag: 7})
		go func() {
			_, _ = broker.Write(frame[:9]) // the reader sees any failure
			time.Sleep(2 * time.Second)
			_, _ = broker.Write(frame[9:])
		}()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := c.Next(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("the first read gave %v", err)
		}
		if ack, err := Call[*wire.BasicAck](t.Context(), c, nil); err != nil || ack.DeliveryTag != 7 {
			t.Errorf("the second read gave %v, %v", ack, err)
		}
	})
}

func TestAStreamToABrokerThatDoesNotReadQueuesLittleAndTimesOut(t *testing.T) {
	t.Parallel()
	c, _ := pipe(t, 50*time.Millisecond)
	body, err := c.Stream(&wire.BasicPublish{}, nil, 1<<40)
	part, queued := make([]byte, 4<<10), 0
	for ; err == nil && queued <= 3*streamAhead; queued += len(part) {
		_, err = body.Write(part)
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("after %d bytes: %v", queued, err)
	}
}
