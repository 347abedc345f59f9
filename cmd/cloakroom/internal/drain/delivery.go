package drain

import (
	"context"

	"github.com/cloakroom-mq/cloakroom/internal/ferry"
)

// A Delivery is a message whose body is still on its way. It is good only during [Sink.Take].
type Delivery = ferry.Message

// A Sink is where messages go.
type Sink interface {
	// Take copies a message's whole body, or fails.
	Take(ctx context.Context, d *Delivery) error
	// Settle waits until the messages taken since the last call are safe, and returns the tags of those
	// that are, even with an error. It is called after a failed Take too.
	Settle() (safe []uint64, err error)
}

// A cutError ended a body early. The sink may hold a part of it, so nothing more may follow.
type cutError struct{ error }

func (e cutError) Unwrap() error { return e.error }
