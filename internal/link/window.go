package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

const (
	// maxPending keeps every resend well within what the broker remembers.
	maxPending = wire.ProducerWindow / 2
	// maxPendingBytes may be passed by one message.
	maxPendingBytes = 32 << 20
)

// ErrUnconfirmed marks the errors that leave open whether a publish is stored.
var ErrUnconfirmed = errors.New("no confirm came, so the message may or may not be stored")

func unconfirmed(cause error) error { return fmt.Errorf("%w: %w", ErrUnconfirmed, cause) }

// A Pending is a publish that awaits its answer. Its window's lock guards it.
type Pending struct {
	Publish
	window   *window
	number   uint64 // the producer's sequence number
	size     int
	answered bool          // the window no longer needs it
	err      error         // the outcome, fixed before settled is set
	settled  atomic.Bool   // also read without the lock
	done     chan struct{} // made only if someone has to wait
}

// Wait returns the outcome, or ErrUnconfirmed with the cause of ctx's end. The publish goes on either way.
func (p *Pending) Wait(ctx context.Context) error {
	if p.settled.Load() {
		return p.err
	}
	p.window.mu.Lock()
	if p.settled.Load() {
		p.window.mu.Unlock()
		return p.err
	}
	if p.done == nil {
		p.done = make(chan struct{})
	}
	p.window.mu.Unlock()
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return unconfirmed(context.Cause(ctx))
	}
}

// Abandon makes err the outcome, unless there is one, and stops resends. It returns the outcome.
func (p *Pending) Abandon(err error) error {
	p.window.mu.Lock()
	defer p.window.mu.Unlock()
	p.settle(err)
	if p.window.conn == nil {
		p.answered = true
		p.window.trim()
	}
	return p.err
}

func (p *Pending) settle(err error) {
	if p.settled.Load() {
		return
	}
	p.err = err
	p.settled.Store(true)
	if p.done != nil {
		close(p.done)
	}
}

// A window holds the publishes from the oldest unanswered one on, in order. Each has two numbers. Its
// sequence number lasts across connections, and lets the broker drop a resend. Its confirm number is the
// connection's own count, and is firstTag plus its place in pending. mu guards all but producer.
type window struct {
	producer string // the id under which the broker remembers the sequence numbers

	mu       sync.Mutex
	pending  []*Pending
	bytes    int
	last     uint64        // the last sequence number given out
	conn     *Conn         // nil between connections
	firstTag uint64        // the confirm number of pending[0] on conn
	follows  uint64        // the sequence number that conn's next publish would get
	shrunk   chan struct{} // closed when room is made, if someone waits for that
	closed   error         // why no more is accepted
}

// add waits for room, and sends m if there is a connection.
func (w *window) add(ctx context.Context, m Publish) (*Pending, error) {
	p := &Pending{Publish: m, window: w, size: len(m.Properties) + len(m.Body)}
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.closed == nil && len(w.pending) > 0 && (w.bytes >= maxPendingBytes || w.last-w.pending[0].number >= maxPending) {
		if err := w.awaitShrink(ctx); err != nil {
			return nil, err
		}
	}
	if w.closed != nil {
		return nil, w.closed
	}
	w.last++
	p.number = w.last
	w.pending, w.bytes = append(w.pending, p), w.bytes+p.size
	if w.conn != nil {
		w.write(p)
	}
	return p, nil
}

// awaitShrink gives up the lock while it waits.
func (w *window) awaitShrink(ctx context.Context) error {
	if w.shrunk == nil {
		w.shrunk = make(chan struct{})
	}
	shrunk := w.shrunk
	w.mu.Unlock()
	defer w.mu.Lock()
	select {
	case <-shrunk:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (w *window) write(p *Pending) {
	if w.conn.Extended && p.number != w.follows {
		w.conn.Send(&wire.Producer{ID: w.producer, Next: p.number})
	}
	w.follows = p.number + 1
	w.conn.out.publish(&p.Publish)
}

// attach sends all that still lacks an outcome on a new connection. With nil, it holds publishes back.
func (w *window) attach(conn *Conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending = slices.DeleteFunc(w.pending, func(p *Pending) bool {
		if p.settled.Load() {
			w.bytes -= p.size
		}
		return p.settled.Load()
	})
	w.trim()
	w.conn, w.firstTag, w.follows = conn, 1, 0
	if conn != nil {
		for _, p := range w.pending {
			w.write(p)
		}
	}
}

// answer settles the publish with the given confirm number, and with multiple all before it.
func (w *window) answer(tag uint64, multiple bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if tag < w.firstTag || tag-w.firstTag >= uint64(len(w.pending)) {
		return
	}
	answered := w.pending[:tag-w.firstTag+1]
	if !multiple {
		answered = answered[len(answered)-1:]
	}
	for _, p := range answered {
		p.answered = true
		p.settle(err)
		p.recycle() // the broker answers only what it has read whole
	}
	w.trim()
}

func (w *window) dropped(m *wire.Dropped) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if i := m.Tag - w.firstTag; i < uint64(len(w.pending)) && !w.pending[i].settled.Load() {
		w.pending[i].dropped(m)
	}
}

// returned settles a publish that a plain broker handed back. A return has no confirm number.
func (w *window) returned(d *Delivery, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	id := messageID(d.Properties)
	for _, p := range w.pending {
		if !p.settled.Load() && p.Exchange == d.Exchange && p.Key == d.Key && messageID(p.Properties) == id {
			p.settle(err)
			return
		}
	}
}

func messageID(encoded []byte) string {
	var properties message.Properties
	if properties.Parse(encoded) != nil {
		return ""
	}
	return string(properties.MessageID)
}

// failAll gives up on every publish, and returns how many had no outcome. No connection is attached.
func (w *window) failAll(cause error) (failed int) {
	err := unconfirmed(cause)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.pending {
		if !p.settled.Load() {
			failed++
		}
		p.answered = true
		p.settle(err)
	}
	w.trim()
	return failed
}

// drain refuses further publishes with reason, and waits until each earlier one has an outcome.
func (w *window) drain(ctx context.Context, reason error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = reason
	for slices.ContainsFunc(w.pending, func(p *Pending) bool { return !p.settled.Load() }) {
		if w.awaitShrink(ctx) != nil {
			return
		}
	}
}

func (w *window) trim() {
	for len(w.pending) > 0 && w.pending[0].answered {
		p := w.pending[0]
		w.bytes -= p.size
		p.Properties, p.Body, p.buffer, p.OnDrop = nil, nil, nil, nil // the user may keep p for long
		w.pending[0], w.pending = nil, w.pending[1:]
		w.firstTag++
	}
	if w.shrunk != nil {
		close(w.shrunk)
		w.shrunk = nil
	}
}
