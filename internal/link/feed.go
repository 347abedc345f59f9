package link

import (
	"context"

	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// A Feed is a consumer's deliveries, and the means to settle them. A [Subscription] is one that ends
// with its connection, and describes the methods. One from [Dialer.Hold] may outlast several.
type Feed interface {
	Context() context.Context
	Conn() *Conn
	Next(ctx context.Context) (d Delivery, ok bool)
	Ack(tag uint64)
	Release(tag uint64)
	Fail(tag uint64, text string, permanent bool)
	Finish(tag uint64, included []uint64, publishes []Publish, done func(error))
	Quiet()
	Close()

	// AwaitMove waits while the feed is between two connections, or until ctx ends.
	AwaitMove(ctx context.Context)
	// Guard reports whether a delivery is still held. If so, lose is called should a move leave it
	// behind before it is settled. lose must neither block nor use the feed.
	Guard(tag uint64, lose func(cause error)) bool
}

// A Source is what a feed consumes from, and how.
type Source struct {
	Queue     string
	Prefetch  uint16
	Arguments field.Table
}

// Subscribe consumes on a new connection, until that ends.
func (d *Dialer) Subscribe(ctx context.Context, source Source) (Feed, error) {
	return d.feed(ctx, source, d.open)
}

// Hold is Subscribe for a consumer that takes its deliveries along to another node, if the broker can do that.
func (d *Dialer) Hold(ctx context.Context, source Source) (Feed, error) {
	return d.feed(ctx, source, d.openToReclaim)
}

func (d *Dialer) feed(ctx context.Context, source Source, handshake func(context.Context, *Conn) error) (Feed, error) {
	conn, err := d.dialAny(ctx, handshake)
	if err != nil {
		return nil, err
	}
	s, _, err := subscribe(ctx, conn, source)
	if err != nil {
		return nil, err
	}
	if conn.reclaims {
		return startHolder(d, source, s), nil
	}
	s.start()
	return s, nil
}
