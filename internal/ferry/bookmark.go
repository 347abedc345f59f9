package ferry

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// saveInterval is how far a stored place may lag, and so bounds what a crash repeats.
const saveInterval = time.Second

// A Place is where a pump goes on in a stream of another broker, which keeps none for its AMQP readers.
type Place struct {
	// Stream stands for the stream and the arguments that it is read with.
	Stream uint64
	// Next is an offset. Until a message has been moved it is 0, and Since is the Unix second at which reading began.
	Next, Since int64
}

// A Bookmark keeps a Place from one run of a link to the next.
type Bookmark interface {
	Load() Place
	// Save returns once the place is stored, or never will be.
	Save(Place)
}

// A reading is a consumer's way through such a stream. The consumer's lock guards it.
type reading struct {
	place Place
	// The place passes awaited once that is acknowledged with all before it.
	awaited, latest streamEntry
}

type streamEntry struct {
	tag    uint64
	offset int64
}

func fingerprint(parts ...string) uint64 {
	sum := fnv.New64a()
	_, _ = fmt.Fprintf(sum, "%q", parts) // a hash takes all
	return sum.Sum64()
}

// startElsewhere subscribes at another broker. AMQP cannot ask whether a queue is a stream, but only a stream refuses a priority.
func (c *consumer) startElsewhere(ctx context.Context) error {
	given := c.arguments
	if _, isStream := given.Get(message.HeaderStreamOffset); !isStream {
		if _, has := given.Get("x-priority"); !has {
			c.arguments = given.With("x-priority", field.Int64(0))
		}
		err := c.subscribeFirst(ctx)
		if closed, ok := errors.AsType[*link.CloseError](err); !ok || closed.Connection || !strings.Contains(closed.Text, "rabbit_stream_queue") {
			return err
		}
		if _, err := link.Call[*wire.ChannelOpenOk](ctx, c.conn.Conn, &wire.ChannelOpen{}); err != nil {
			return err
		}
	}
	c.arguments = c.resume(given)
	return c.subscribeFirst(ctx)
}

// resume returns the arguments with which a stream goes on where it was.
func (c *consumer) resume(given field.Table) field.Table {
	stream := fingerprint(c.conn.ClusterName, c.conn.Dialer.VirtualHost, c.pump.Queue, given.Canonical())
	place := c.pump.Bookmark.Load()
	if place.Stream != stream {
		c.reading = &reading{place: Place{Stream: stream, Since: time.Now().Unix()}}
		c.pump.Bookmark.Save(c.reading.place)
		return given
	}
	c.reading = &reading{place: place}
	start, has := given.Get(message.HeaderStreamOffset)
	switch word, _ := start.Text(); {
	case place.Next > 0:
		return given.With(message.HeaderStreamOffset, field.Int64(place.Next))
	case !has || word == "next":
		return given.With(message.HeaderStreamOffset, field.Timestamp(time.Unix(place.Since, 0)))
	}
	return given
}

func (c *consumer) noteOffset(m *Message) {
	header, _ := m.Properties.Headers.Get(message.HeaderStreamOffset)
	offset, ok := message.Number(header)
	if !ok {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.reading
	r.latest = streamEntry{m.Tag, offset}
	if r.awaited.tag == 0 {
		r.awaited = r.latest
	}
}

func (r *reading) advance(ackedTo uint64) {
	switch {
	case r.awaited.tag == 0 || ackedTo < r.awaited.tag:
	case ackedTo >= r.latest.tag:
		r.place.Next, r.awaited = r.latest.offset+1, streamEntry{}
	default:
		r.place.Next, r.awaited = r.awaited.offset+1, r.latest
	}
}

// keepPlace saves it until ctx ends, and once more then.
func (c *consumer) keepPlace(ctx context.Context) {
	ticker := time.NewTicker(saveInterval)
	defer ticker.Stop()
	saved := c.pump.Bookmark.Load()
	for ended := false; !ended; {
		select {
		case <-ctx.Done():
			ended = true
		case <-ticker.C:
		}
		c.mu.Lock()
		place := c.reading.place
		c.mu.Unlock()
		if place != saved {
			c.pump.Bookmark.Save(place)
			saved = place
		}
	}
}
