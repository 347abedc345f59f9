package drain

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"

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
}

// A Sink is where messages go.
type Sink interface {
	// Take copies a message's whole body, or fails.
	Take(d *Delivery) error
	// Settle waits until the messages taken since the last call are safe, and returns the tags of those
	// that are, even with an error. It is called after a failed Take too.
	Settle() (safe []uint64, err error)
}

var errMalformed = errors.New("a message's frames do not match its header")

// give reads the content that follows a method into the sink.
func (c *Conn) give(ctx context.Context, d *Delivery, sink Sink) error {
	f, err := c.frame(ctx)
	if err != nil {
		return err
	}
	size, properties, err := wire.ParseHeader(f.Payload)
	if f.Type != wire.FrameHeader || err != nil || size > math.MaxInt64 {
		return c.lose(errMalformed)
	}
	if err := d.Properties.Parse(slices.Clone(properties)); err != nil {
		return err
	}
	d.Size = int64(size)
	d.Body = body{ctx, c, d.Size}
	return sink.Take(d)
}

type body struct {
	ctx  context.Context
	conn *Conn
	size int64
}

func (b body) WriteTo(w io.Writer) (written int64, err error) {
	for written < b.size {
		f, err := b.conn.frame(b.ctx)
		if err == nil && (f.Type != wire.FrameBody || int64(len(f.Payload)) > b.size-written) {
			err = b.conn.lose(errMalformed)
		}
		if err != nil {
			return written, cutError{err}
		}
		n, err := w.Write(f.Payload)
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
