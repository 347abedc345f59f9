package ferry

import (
	"context"
	"errors"
	"io"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// A Conn is a connection with the dialer that made it, which also reaches the broker's blobs.
type Conn struct {
	*link.Conn
	Dialer *link.Dialer
	// URI is how it is shown.
	URI string
}

// Ensure sends a passive declaration and, if the broker has no such thing, the declaration that makes it.
// So a queue or an exchange that exists is taken as it is, whatever its arguments.
func Ensure[Ok wire.Method](ctx context.Context, c Conn, passive, declaration wire.Method) error {
	_, err := link.Call[Ok](ctx, c.Conn, passive)
	if closed, ok := errors.AsType[*link.CloseError](err); !ok || closed.Code != reply.NotFound {
		return err
	}
	if _, err := link.Call[*wire.ChannelOpenOk](ctx, c.Conn, &wire.ChannelOpen{}); err != nil {
		return err
	}
	_, err = link.Call[Ok](ctx, c.Conn, declaration)
	return err
}

// A Message is one whose body may still be on its way.
type Message struct {
	// From is the connection that it came by, under the Tag.
	From        Conn
	Tag         uint64
	Redelivered bool
	// Origin is zero unless it is from a queue of a Cloakroom.
	Origin wire.Origin
	// Exchange and Key are where it is to go.
	Exchange, Key string
	Properties    message.Properties
	Size          int64
	Body          io.WriterTo

	// kept means that its properties and its body are copies, so that it can be sent again.
	kept bool
	// number is the one that a target gave it for lack of an Origin.
	number uint64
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
			return written, sourceError{err}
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

// A sourceError is a failure at the broker that messages come from.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }
