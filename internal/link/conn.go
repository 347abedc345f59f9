package link

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

const (
	channel      = 1
	closeTimeout = 5 * time.Second
)

// A Conn is a connection with one open channel. Anyone may send on it; one goroutine at a time reads.
//
// What is sent is queued, and written by a goroutine of the connection's own. A read whose context ends
// returns the cause and loses no input, so the connection can still be closed cleanly.
type Conn struct {
	// Extended says that the broker has Cloakroom's extensions, and Extended2 that it has the later ones too.
	Extended, Extended2 bool
	// Links says that both sides have that capability.
	Links bool
	// ClusterName is the broker's, and so is ClusterID if it has Links.
	ClusterName, ClusterID string
	// Blocked is why the broker has stopped reading, if it has. It belongs to the goroutine that reads.
	Blocked string

	source   timedReader
	in       *wire.Reader // reads from source
	out      *writer
	now      func() time.Time
	opened   time.Time
	reclaims bool // both sides have that capability
	worked   bool // a confirm or a whole delivery has been read

	// token is the one that it logged in with, and stopRenewing is nil without one.
	token        string
	stopRenewing func()

	// The methods that come with every message are parsed into these.
	deliver wire.BasicDeliver
	ack     wire.BasicAck
	place   wire.Place
	origin  wire.Origin
}

func (d *Dialer) newConn(socket net.Conn, watch *Watch) *Conn {
	c := &Conn{
		now: d.Now, opened: time.Now(), out: startWriter(socket, d.Heartbeat/2, d.Timeout),
		source: timedReader{socket: socket, watch: watch, silence: cmp.Or(d.Timeout, 2*d.Heartbeat+time.Second)},
	}
	c.in = wire.NewReader(&c.source)
	return c
}

// Send queues a method. A failure to write shows as a failure to read.
func (c *Conn) Send(m wire.Method) { c.out.method(m) }

// Flush waits until all that is queued has been written.
func (c *Conn) Flush() error { return c.out.flush() }

// FrameMax returns the size of the largest frame that may be sent.
func (c *Conn) FrameMax() int { return c.out.frameMax }

// Stream begins a publish whose body need not fit in memory. Nothing else may be sent until all size
// bytes have been written to body. Its Write waits while much is queued.
func (c *Conn) Stream(m *wire.BasicPublish, properties []byte, size int64) (body io.Writer, err error) {
	return bodyWriter{c.out}, c.out.begin(m, uint64(size), properties)
}

// Gather has streamed messages wait for Push, or until much is queued, so that many share one write.
// It is for the goroutine that streams them.
func (c *Conn) Gather() { c.out.gathers = true }

// Push has what is queued written soon.
func (c *Conn) Push() { wakeup.Signal(c.out.wake) }

// BeforeInput has the goroutine that reads call do whenever it may have to wait. It takes nil for nothing.
func (c *Conn) BeforeInput(do func()) { c.source.before = do }

// Call sends request, unless it is nil, and passes over all that comes before the first method of the type Answer.
func Call[Answer wire.Method](ctx context.Context, c *Conn, request wire.Method) (answer Answer, err error) {
	if request != nil {
		c.Send(request)
	}
	for {
		f, err := c.frame(ctx)
		if err != nil {
			return answer, err
		}
		if f.Type == wire.FrameMethod {
			m, err := c.parse(f.Payload)
			if found, ok := m.(Answer); ok || err != nil {
				return found, err
			}
		}
	}
}

// Get fetches one message, to be acknowledged. It returns nil if none is ready. Where the broker
// can, it gives a body of more than claimAbove bytes as a claim.
func (c *Conn) Get(ctx context.Context, queue string, claimAbove uint32) (d *Delivery, err error) {
	var request wire.Method = &wire.BasicGet{Queue: queue}
	if c.Extended {
		request = &wire.GetClaim{Queue: queue, Above: claimAbove}
	}
	answer, err := Call[wire.Method](ctx, c, request)
	got, ok := answer.(*wire.BasicGetOk)
	if err != nil || !ok {
		return nil, err
	}
	d = &Delivery{Tag: got.DeliveryTag, Redelivered: got.Redelivered, Exchange: got.Exchange, Key: got.RoutingKey}
	return d, c.content(ctx, d)
}

// Settle acknowledges or hands back what Get returned, and waits until that is committed. Its error
// is Final, because another round would get another message.
func (c *Conn) Settle(tag uint64, ack bool) error {
	if ack {
		c.Send(&wire.BasicAck{DeliveryTag: tag})
	} else {
		c.Send(c.release(tag))
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	// The broker answers any method only after it has dealt with those before.
	if _, err := Call[*wire.BasicQosOk](ctx, c, &wire.BasicQos{}); err != nil {
		return GiveUp(err)
	}
	return nil
}

// release returns the method that hands a delivery back, and not as a failure where that can be said.
func (c *Conn) release(tag uint64) wire.Method {
	if c.Extended {
		return &wire.Release{DeliveryTag: tag}
	}
	return &wire.BasicReject{DeliveryTag: tag, Requeue: true}
}

// Close ends the connection cleanly, so that what it holds is handed back and not counted as failed.
// A nil result means that the broker has dealt with all that was sent.
func (c *Conn) Close() error {
	defer c.Drop()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_, err := Call[*wire.ConnectionCloseOk](ctx, c, &wire.ConnectionClose{Code: reply.Success})
	return err
}

// closeWhen starts a clean close once done is closed, for a connection that someone else is reading.
// That reader gets a ConnectionCloseOk or an error, and then calls stop.
func (c *Conn) closeWhen(done <-chan struct{}) (stop func()) {
	stopped := make(chan struct{})
	var closer sync.WaitGroup
	closer.Go(func() {
		select {
		case <-stopped:
			return
		case <-done:
			c.Send(&wire.ConnectionClose{Code: reply.Success})
		}
		select {
		case <-stopped:
		case <-time.After(closeTimeout):
			c.interrupt()
		}
	})
	return func() {
		close(stopped)
		closer.Wait()
	}
}

// CloseAfter ends a connection on which a read has failed with err: cleanly, if that is still possible.
func (c *Conn) CloseAfter(err error) {
	if closed, ok := errors.AsType[*CloseError](err); ok && !closed.Connection || errors.Is(err, errCancelled) {
		_ = c.Close() // err is the one that matters
	}
	c.Drop()
}

// Drop ends the connection at once.
func (c *Conn) Drop() {
	c.interrupt()
	if c.stopRenewing != nil {
		c.stopRenewing()
	}
	c.out.stop()
	c.source.watch.End()
}

func (c *Conn) interrupt() { _ = c.source.socket.Close() }
