package drain

import (
	"context"
	"io"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/ferry"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// A Delivery is a message whose body is still on its way.
type Delivery struct {
	Tag           uint64
	Redelivered   bool
	Exchange, Key string
	Properties    message.Properties
	Size          int64
	// Body is good only during [Sink.Take].
	Body io.WriterTo

	// These are for a [Target].
	ctx    context.Context //nolint:containedctx // it lasts for one call of Take
	from   ferry.Conn
	origin wire.Origin
}

// A Sink is where messages go.
type Sink interface {
	// Take copies a message's whole body, or fails.
	Take(d *Delivery) error
	// Settle waits until the messages taken since the last call are safe, and returns the tags of those
	// that are, even with an error. It is called after a failed Take too.
	Settle() (safe []uint64, err error)
}

// give reads the content that follows a method into the sink.
func (c *Conn) give(ctx context.Context, d *Delivery, sink Sink) error {
	size, properties, err := c.link.Header(ctx)
	if err != nil {
		return c.explain(ctx, err)
	}
	if err := d.Properties.Parse(slices.Clone(properties)); err != nil {
		return err
	}
	d.Size, d.Body = size, body{ctx, c, size}
	d.ctx, d.from, d.origin, c.origin = ctx, ferry.Conn{Conn: c.link, Dialer: c.dialer}, c.origin, wire.Origin{}
	return sink.Take(d)
}

type body struct {
	ctx  context.Context
	conn *Conn
	size int64
}

func (b body) WriteTo(w io.Writer) (written int64, err error) {
	for written < b.size {
		part, err := b.conn.link.BodyPart(b.ctx, b.size-written)
		if err != nil {
			return written, cutError{b.conn.explain(b.ctx, err)}
		}
		n, err := w.Write(part)
		written += int64(n)
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// A cutError ended a body early. The sink may hold a part of it, so nothing more may follow.
type cutError struct{ error }

func (e cutError) Unwrap() error { return e.error }
