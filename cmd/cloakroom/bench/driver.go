package bench

import (
	"context"

	"github.com/cloakroom-mq/cloakroom/client"
)

// A Driver is a client library, pointed at a broker.
type Driver interface {
	// Open makes durable queues that each get all that is sent. If it returns a Route, even with an
	// error, that must be closed.
	Open(ctx context.Context, name string, queues int) (Route, error)
}

// A Route is the queues of one run.
type Route interface {
	// Dial returns a sender on a connection of its own, which may have window messages unconfirmed.
	Dial(ctx context.Context, window int) (Sender, error)
	// Consume gives take each body of the numbered queue, one at a time, and acknowledges it. It returns
	// nil when ctx ends.
	Consume(ctx context.Context, queue, prefetch int, take func(context.Context, client.Data)) error
	// Close removes the queues.
	Close(ctx context.Context) error
}

// A Sender is used by one goroutine.
type Sender interface {
	// Send returns when there is room for the next message, and body may be reused.
	Send(ctx context.Context, body []byte) error
	// Flush waits for every confirm.
	Flush(ctx context.Context) error
	Close() error
}

// A Window holds a sender's unconfirmed messages, as whatever its library gives for one.
type Window[Pending any] struct {
	wait         func(Pending, context.Context) error
	ring         []Pending
	oldest, used int
}

// NewWindow returns a window of the given size. wait waits for one confirm.
func NewWindow[Pending any](size int, wait func(Pending, context.Context) error) Window[Pending] {
	return Window[Pending]{wait: wait, ring: make([]Pending, size)}
}

// Add notes a message that was sent, and waits until there is room for another.
func (w *Window[Pending]) Add(ctx context.Context, p Pending) error {
	w.ring[(w.oldest+w.used)%len(w.ring)] = p
	w.used++
	return w.shrinkTo(ctx, len(w.ring)-1)
}

// Flush waits for every confirm.
func (w *Window[Pending]) Flush(ctx context.Context) error { return w.shrinkTo(ctx, 0) }

func (w *Window[Pending]) shrinkTo(ctx context.Context, n int) error {
	for ; w.used > n; w.oldest, w.used = (w.oldest+1)%len(w.ring), w.used-1 {
		if err := w.wait(w.ring[w.oldest], ctx); err != nil {
			return err
		}
	}
	return nil
}
