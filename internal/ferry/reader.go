package ferry

import (
	"bytes"
	"context"
	"io"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// maxKeptBody is the largest body that is copied, so that it can be sent again. It is RabbitMQ's default limit.
const maxKeptBody = 16 << 20

// A Message is one whose body may still be on its way.
type Message struct {
	// From is the connection that it came by, under the Tag.
	From        Conn
	Tag         uint64
	Redelivered bool
	// Origin is zero unless it is from a Cloakroom.
	Origin wire.Origin
	// Exchange and Key are where it is to go.
	Exchange, Key string
	Properties    message.Properties
	Size          int64
	Body          io.WriterTo

	// encoded is what Properties were parsed from.
	encoded []byte
	// kept means that its properties and its body are copies, so that it can be sent again.
	kept bool
	// asDelivered, unless it is nil, is to be renewed if the message is refused.
	asDelivered *Message
	// number is the one that a target gave it for lack of an Origin.
	number uint64
}

// A Reader takes messages off a connection, for one goroutine.
type Reader struct {
	From Conn

	origin wire.Origin // of the delivery that comes next
	// Reused from one message to the next.
	message Message
	body    streamedBody
	encoded []byte
}

// Next returns the next method that is no part of a delivery but its first.
func (r *Reader) Next(ctx context.Context) (wire.Method, error) {
	for {
		method, err := r.From.Next(ctx)
		origin, ok := method.(*wire.Origin)
		if !ok || err != nil {
			return method, err
		}
		r.origin = *origin
	}
}

// Content returns the message that follows a method, or nil if none does. That is valid until the next read,
// before which its body must have been written.
func (r *Reader) Content(ctx context.Context, method wire.Method) (*Message, error) {
	m := &r.message
	switch d := method.(type) {
	case *wire.BasicDeliver:
		*m = Message{Tag: d.DeliveryTag, Redelivered: d.Redelivered, Exchange: d.Exchange, Key: d.RoutingKey}
	case *wire.BasicGetOk:
		*m = Message{Tag: d.DeliveryTag, Redelivered: d.Redelivered, Exchange: d.Exchange, Key: d.RoutingKey}
	default:
		return nil, nil
	}
	size, properties, err := r.From.Header(ctx)
	if err == nil {
		r.encoded = append(r.encoded[:0], properties...)
		err = m.Properties.Parse(r.encoded)
	}
	if err != nil {
		return nil, SourceError{err}
	}
	r.body = streamedBody{ctx, r.From.Conn, size}
	m.From, m.Size, m.Body, m.encoded = r.From, size, &r.body, r.encoded
	m.Origin, r.origin = r.origin, wire.Origin{}
	return m, nil
}

// keep returns a copy of m, as it was delivered, that has its whole body. One that is too large for that is returned as it is.
func keep(m *Message) (*Message, error) {
	if m.kept || m.Size > maxKeptBody {
		return m, nil
	}
	n := len(m.encoded)
	whole := bytes.NewBuffer(append(make([]byte, 0, n+int(m.Size)), m.encoded...))
	if _, err := m.Body.WriteTo(whole); err != nil {
		return nil, err
	}
	kept, both := *m, whole.Bytes()
	kept.kept, kept.encoded, kept.Body = true, both[:n:n], keptBody(both[n:])
	return &kept, kept.Properties.Parse(kept.encoded)
}

// A streamedBody is read from its connection, once.
type streamedBody struct {
	ctx  context.Context //nolint:containedctx // WriteTo has no room for one
	conn *link.Conn
	left int64
}

func (b *streamedBody) WriteTo(w io.Writer) (written int64, err error) {
	for b.left > 0 {
		part, err := b.conn.BodyPart(b.ctx, b.left)
		if err != nil {
			return written, SourceError{err}
		}
		b.left -= int64(len(part))
		n, err := w.Write(part)
		written += int64(n)
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// A keptBody can be written any number of times.
type keptBody []byte

func (b keptBody) WriteTo(w io.Writer) (int64, error) {
	n, err := w.Write(b)
	return int64(n), err
}

// A SourceError is a failure at the broker that messages come from.
type SourceError struct{ error }

func (e SourceError) Unwrap() error { return e.error }
