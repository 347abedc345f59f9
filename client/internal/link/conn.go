package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

const (
	channel      = 1
	closeTimeout = 5 * time.Second
	// bodyReserve is the most that is allocated for a body on the word of its header alone.
	bodyReserve = 64 << 20
)

// A Conn is a connection with one open channel. Anyone may send on it; one goroutine at a time reads.
type Conn struct {
	// Extended says that the broker has Cloakroom's extensions, and Extended2 that it has the later ones too.
	Extended, Extended2 bool

	socket net.Conn
	use    *Use
	in     *wire.Reader
	out    *writer
	now    func() time.Time
	opened time.Time
	worked bool // a confirm or a whole delivery has been read

	// The methods that come with every message are parsed into these.
	deliver wire.BasicDeliver
	ack     wire.BasicAck
}

func newConn(socket net.Conn, use *Use, heartbeat time.Duration, now func() time.Time) *Conn {
	return &Conn{
		now:    now,
		opened: time.Now(),
		socket: socket,
		use:    use,
		in:     wire.NewReader(watchedReader{socket, use, 2*heartbeat + time.Second}),
		out:    startWriter(socket, heartbeat/2),
	}
}

// A watchedReader fails when the broker has been silent for too long.
type watchedReader struct {
	socket  net.Conn
	use     *Use
	silence time.Duration
}

func (r watchedReader) Read(p []byte) (int, error) {
	if err := r.socket.SetReadDeadline(time.Now().Add(r.silence)); err != nil {
		return 0, err
	}
	n, err := r.socket.Read(p)
	if n > 0 {
		r.use.Heard()
	}
	return n, err
}

// Send queues a method. A failure to write shows as a failure to read.
func (c *Conn) Send(m wire.Method) { c.out.method(m) }

// Call sends request, unless it is nil, and reads up to the first method of the type Answer. After an
// error the connection can only be closed.
func Call[Answer wire.Method](ctx context.Context, c *Conn, request wire.Method) (answer Answer, err error) {
	if request != nil {
		c.Send(request)
	}
	err = c.within(ctx, func() error {
		for {
			m, err := c.next()
			if found, ok := m.(Answer); ok || err != nil {
				answer = found
				return err
			}
		}
	})
	return answer, err
}

// within runs read, and interrupts it when ctx ends.
func (c *Conn) within(ctx context.Context, read func() error) error {
	stop := context.AfterFunc(ctx, c.interrupt)
	err := read()
	if !stop() {
		return context.Cause(ctx)
	}
	return err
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
	return d, c.within(ctx, func() error { return c.content(d) })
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

// frame returns the next frame that is not a heartbeat, which must be of the type want.
func (c *Conn) frame(want wire.FrameType) ([]byte, error) {
	for {
		f, err := c.in.Next()
		switch {
		case err != nil:
			// Not wrapped: a damaged stream is no refusal, and io.EOF here is no end of the user's data.
			return nil, fmt.Errorf("connection lost: %s", err.Error())
		case f.Type == want:
			return f.Payload, nil
		case f.Type != wire.FrameHeartbeat:
			return nil, fmt.Errorf("connection lost: a frame of type %d came in place of one of type %d", f.Type, want)
		}
	}
}

// next returns the next method, which is valid until the next call. A close by the broker is an error.
func (c *Conn) next() (wire.Method, error) {
	payload, err := c.frame(wire.FrameMethod)
	if err != nil {
		return nil, err
	}
	if id := wire.MethodID(payload); id == wire.IDBasicDeliver {
		return &c.deliver, c.deliver.Parse(payload)
	} else if id == wire.IDBasicAck {
		return &c.ack, c.ack.Parse(payload)
	}
	m, err := wire.ParseMethod(payload)
	switch m := m.(type) {
	case *wire.ChannelClose:
		c.Send(&wire.ChannelCloseOk{})
		return nil, channelClosed{refusal(m.Code, m.Text)}
	case *wire.ConnectionClose:
		c.Send(&wire.ConnectionCloseOk{})
		return nil, refusal(m.Code, m.Text)
	}
	return m, err
}

// channelClosed marks a refusal that left the connection itself open.
type channelClosed struct{ error }

func (e channelClosed) Unwrap() error { return e.error }

// content reads the header and the body that follow a method.
func (c *Conn) content(d *Delivery) error {
	payload, err := c.frame(wire.FrameHeader)
	if err != nil {
		return err
	}
	size, properties, err := wire.ParseHeader(payload)
	if err != nil {
		return err
	}
	n := len(properties)
	buf := append(make([]byte, 0, n+int(min(size, bodyReserve))), properties...)
	for uint64(len(buf)-n) < size {
		if payload, err = c.frame(wire.FrameBody); err != nil {
			return err
		}
		buf = append(buf, payload...)
	}
	d.Properties, d.Body = buf[:n:n], slices.Clip(buf[n:])
	if hasExpiration(d.Properties) {
		d.ArrivedAt = c.now()
	}
	return nil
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
	if errors.As(err, new(channelClosed)) {
		_ = c.Close() // err is the one that matters
	}
	c.Drop()
}

// Drop ends the connection at once.
func (c *Conn) Drop() {
	c.interrupt()
	c.out.stop()
	c.use.End()
}

func (c *Conn) interrupt() { _ = c.socket.Close() }
