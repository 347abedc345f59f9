package link

import (
	"context"
	"fmt"
	"math"
	"net"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// bodyReserve is the most that is allocated for a body on the word of its header alone.
const bodyReserve = 64 << 20

// A LostError says why nothing more can be read. It wraps no error: a damaged stream is no refusal, and
// io.EOF here is no end of the user's data.
type LostError string

func (e LostError) Error() string { return "connection lost: " + string(e) }

const errMalformed = LostError("a message's frames do not match its header")

// A CloseError is the broker's reason for closing the channel, or the whole connection. It wraps a *reply.Error.
type CloseError struct {
	Code       reply.Code
	Text       string // as the broker sent it
	Connection bool
}

func (e *CloseError) Error() string { return e.Unwrap().Error() }
func (e *CloseError) Unwrap() error { return refusal(e.Code, e.Text) }

// A timedReader fails when the broker has been silent for too long, or when ctx ends.
type timedReader struct {
	socket  net.Conn
	watch   *Watch
	silence time.Duration
	before  func()          // see Conn.BeforeInput
	ctx     context.Context // that of the call under way
}

func (r *timedReader) Read(p []byte) (int, error) {
	if r.before != nil {
		r.before()
	}
	if err := r.socket.SetReadDeadline(time.Now().Add(r.silence)); err != nil {
		return 0, err
	}
	if r.ctx.Done() != nil {
		interrupted := make(chan struct{})
		stop := context.AfterFunc(r.ctx, func() {
			_ = r.socket.SetReadDeadline(time.Unix(1, 0)) // if this fails, so does the read
			close(interrupted)
		})
		defer func() {
			if !stop() {
				<-interrupted // or it could end the next read
			}
		}()
	}
	n, err := r.socket.Read(p)
	if n > 0 {
		r.watch.Heard()
	}
	return n, err
}

// Ready reports whether a whole frame has arrived and is yet to be read.
func (c *Conn) Ready() bool { return c.in.Ready() }

// frame returns the next frame that is neither a heartbeat nor the answer to a renewal.
func (c *Conn) frame(ctx context.Context) (wire.Frame, error) {
	c.source.ctx = ctx
	for ctx.Err() == nil {
		f, err := c.in.Next()
		if err == nil && f.Type != wire.FrameHeartbeat && !answersRenewal(f) {
			return f, nil
		}
		if err != nil && ctx.Err() == nil {
			return f, LostError(err.Error())
		}
	}
	return wire.Frame{}, context.Cause(ctx)
}

// payload returns that of the next frame, which must be of the type want.
func (c *Conn) payload(ctx context.Context, want wire.FrameType) ([]byte, error) {
	f, err := c.frame(ctx)
	if err == nil && f.Type != want {
		err = LostError(fmt.Sprintf("a frame of type %d came in place of one of type %d", f.Type, want))
	}
	return f.Payload, err
}

// Next returns the next method, which is valid until the next read. A close by the broker is a [CloseError].
func (c *Conn) Next(ctx context.Context) (wire.Method, error) {
	payload, err := c.payload(ctx, wire.FrameMethod)
	if err != nil {
		return nil, err
	}
	return c.parse(payload)
}

func (c *Conn) parse(payload []byte) (wire.Method, error) {
	switch wire.MethodID(payload) {
	case wire.IDBasicDeliver:
		return &c.deliver, c.deliver.Parse(payload)
	case wire.IDBasicAck:
		return &c.ack, c.ack.Parse(payload)
	case wire.IDOrigin:
		return &c.origin, c.origin.Parse(payload)
	case wire.IDPlace:
		return &c.place, c.place.Parse(payload)
	}
	m, err := wire.ParseMethod(payload)
	switch m := m.(type) {
	case *wire.ChannelClose:
		c.Send(&wire.ChannelCloseOk{})
		return nil, &CloseError{Code: m.Code, Text: m.Text}
	case *wire.ConnectionClose:
		c.Send(&wire.ConnectionCloseOk{})
		if id := wire.IDConnectionUpdateSecret; m.ClassID == id.Class() && m.MethodID == id.Method() {
			return nil, LostError(m.Text) // another token may do
		}
		return nil, &CloseError{Code: m.Code, Text: m.Text, Connection: true}
	case *wire.ConnectionBlocked:
		c.Blocked = m.Reason
	case *wire.ConnectionUnblocked:
		c.Blocked = ""
	}
	return m, err
}

// Header reads the size and the properties of the message that follows a method. They are valid until the next read.
func (c *Conn) Header(ctx context.Context) (int64, []byte, error) {
	payload, err := c.payload(ctx, wire.FrameHeader)
	if err != nil {
		return 0, nil, err
	}
	size, properties, err := wire.ParseHeader(payload)
	if err == nil && size > math.MaxInt64 {
		err = errMalformed
	}
	return int64(size), properties, err
}

// BodyPart reads the next frame of a body of which left bytes are yet to come. It is valid until the next read.
func (c *Conn) BodyPart(ctx context.Context, left int64) ([]byte, error) {
	part, err := c.payload(ctx, wire.FrameBody)
	if err == nil && int64(len(part)) > left {
		err = errMalformed
	}
	return part, err
}

// content reads the whole of the message that follows a method.
func (c *Conn) content(ctx context.Context, d *Delivery) error {
	left, properties, err := c.Header(ctx)
	if err != nil {
		return err
	}
	n := len(properties)
	buf := append(make([]byte, 0, n+int(min(left, bodyReserve))), properties...)
	for left > 0 {
		part, err := c.BodyPart(ctx, left)
		if err != nil {
			return err
		}
		buf, left = append(buf, part...), left-int64(len(part))
	}
	d.Properties, d.Body = buf[:n:n], slices.Clip(buf[n:])
	if hasExpiration(d.Properties) {
		d.ArrivedAt = c.now()
	}
	return nil
}
