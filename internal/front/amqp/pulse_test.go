package amqp

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"
)

func TestAClientThatLeavesWhileItIsNotReadIsNoticed(t *testing.T) {
	client, server := net.Pipe()
	_ = client.Close()
	c := newConn(&Config{}, &crowd{}, server)
	defer c.out.finish(nil)
	c.pulse.start(time.Millisecond, c.out.heartbeat, c.Disconnect)
	defer c.pulse.stop()
	select {
	case <-c.ctx.Done():
	case <-time.After(30 * time.Second):
	}
	if cause := context.Cause(c.ctx); !errors.Is(cause, io.ErrClosedPipe) {
		t.Errorf("the connection ended with %v, want the heartbeat's failure", cause)
	}
}
