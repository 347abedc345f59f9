package ferry

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

const (
	// MaxPrefetch keeps what is in flight within what a Cloakroom's receipts are sure to cover.
	MaxPrefetch = 2048
	firstPause  = 50 * time.Millisecond
	// partingPatience is how long a pump that stops waits for confirms, so as to leave no message on both sides.
	partingPatience = 2 * time.Second
)

// A Pump moves the messages of one queue for as long as it runs. Its fields must not change meanwhile.
type Pump struct {
	// From and To connect. Each may declare what it needs.
	From, To func(context.Context) (Conn, error)
	Queue    string
	Route    Route
	// Name is the same in every run of one link, and differs from that of any other.
	Name      string
	Prefetch  int
	Arguments field.Table // of the consumer
	// Shape says where a message goes, and may change its properties. One that it reports false of is dropped.
	Shape func(*Message) bool
	// LongestPause bounds the wait between two attempts.
	LongestPause time.Duration
	Gauge        *Gauge

	// Limit, unless it is nil, returns how many more messages are to be moved, given the source and how many have been.
	Limit func(ctx context.Context, from Conn, moved int64) (int64, error)
	// Wanted, unless it is nil, is asked often whether to take messages, given whether they are being taken.
	Wanted func(taking bool) bool
	// Bookmark, unless it is nil, keeps the place in a stream of another broker.
	Bookmark Bookmark
	// Attend, unless it is nil, runs beside each connection to the source until ctx ends. It may send, and not read.
	Attend func(ctx context.Context, from Conn)

	numbering numbering
	// streamID stands for the queue in the origins of a stream's messages. No queue has so high an id.
	streamID uint64
	careful  int
	pause    time.Duration
}

// errDone ends a run that has reached its limit.
var errDone = errors.New("the limit is reached")

// Run reports true once the pump has reached its Limit, and false when ctx ends.
func (p *Pump) Run(ctx context.Context) (done bool) {
	p.numbering, p.streamID = numbering{source: rand.Text()}, fingerprint(p.Name, p.Queue, p.Arguments.Canonical())|1<<63
	for {
		err := p.runOnce(ctx)
		if errors.Is(err, errDone) {
			return true
		}
		if !p.rest(ctx, err) {
			return false
		}
	}
}

// rest reports a failure, and waits for twice as long as last time unless the pump has worked since.
func (p *Pump) rest(ctx context.Context, failure error) bool {
	if ctx.Err() != nil {
		return false
	}
	end := "destination"
	if errors.As(failure, new(SourceError)) {
		end = "source"
	}
	_, refused := reply.Of(failure)
	worked := p.Gauge.failed(fmt.Sprintf("at the %s: %v", end, failure), end == "destination" && refused && !isLost(failure))
	if worked {
		p.pause = 0
	}
	p.pause = min(max(2*p.pause, firstPause), p.LongestPause)
	return wakeup.Sleep(ctx, p.pause/2+mathrand.N(p.pause/2+1))
}

// runOnce lasts for one connection to the source. That is made last, since a broker may count each
// delivery that comes back as a failed attempt.
func (p *Pump) runOnce(ctx context.Context) (err error) {
	s := &shift{Pump: p, renewer: Renewer{Queue: p.Queue}}
	defer s.renewer.Close()
	if err := s.openTarget(ctx); err != nil {
		return err
	}
	s.from, err = p.From(ctx)
	if err != nil {
		s.closeTarget()
		return SourceError{err}
	}
	defer p.Gauge.released()
	s.reader.From = s.from
	err = s.work(ctx)
	s.closeTarget()
	return s.closeSource(err)
}

// isLost reports whether a connection on which err has come can no longer be closed cleanly.
func isLost(err error) bool {
	closed, ok := errors.AsType[*link.CloseError](err)
	return ok && closed.Connection || errors.As(err, new(link.LostError))
}
