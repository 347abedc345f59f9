package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

const readerPrefetch = 512

// A Reader says what to follow in a stream. The zero Reader sees every message from the oldest on.
type Reader struct {
	// Filter keeps only the messages that were sent [WithFilterValue] one of these, and with Unfiltered those that have none.
	Filter     []string
	Unfiltered bool
	// Cursor names a position that the broker keeps. A reader with the same name later goes on from there.
	Cursor string
	// At most one of these says where to start: at an Offset, at the first message Since a whole second, or behind
	// the newest. A cursor that exists wins.
	Offset  int64
	Since   time.Time
	OnlyNew bool
}

// A Record is a message of a stream.
type Record struct {
	*Message
	Offset int64
	// Gap says that retention removed messages before the reader could see them.
	Gap bool
}

// WithFilterValue gives a message the value by which a stream's [Reader] can select it.
func WithFilterValue(value string) SendOption {
	return WithHeader(message.HeaderStreamFilterValue, value)
}

// FollowStream yields the messages of a [StreamQueue] in order, and waits for more, as [Journal.Follow] does.
// It ends with an [ErrNotFound] if the stream is deleted, even if another takes its name.
func (c *Client) FollowStream(ctx context.Context, stream string, reader Reader) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		if err := c.followStream(ctx, stream, reader, yield); err != nil && !errors.Is(err, errLoopEnded) {
			yield(nil, failed(fmt.Sprintf("follow stream %q", stream), err))
		}
	}
}

type streamOffsets struct {
	ID   uint64 `json:"id"`
	Next int64  `json:"next_offset"`
}

func (c *Client) streamOffsets(ctx context.Context, stream string) (offsets streamOffsets, err error) {
	err = c.http.Get(ctx, c.http.Path("queues", stream, "offsets"), &offsets)
	return offsets, err
}

func (r Reader) check() error {
	if r.Offset < 0 || r.Offset > 0 && r.OnlyNew || !r.Since.IsZero() && (r.Offset > 0 || r.OnlyNew) {
		return invalid("a Reader takes only one of an Offset of 0 or more, Since and OnlyNew")
	}
	return nil
}

func (c *Client) followStream(ctx context.Context, stream string, reader Reader, yield func(*Record, error) bool) error {
	switch err := errors.Join(checkQueue(stream), reader.check()); {
	case err != nil:
		return err
	case c.consuming.Err() != nil:
		return ErrClosed
	case !c.publisher.Extended:
		return needsCloakroom("following a stream")
	}
	ctx, cancel := link.Join(ctx, c.consuming)
	defer cancel()
	began, err := c.streamOffsets(ctx, stream)
	if err != nil {
		return unlessEnded(ctx, err)
	}
	if reader.OnlyNew { // fixed now, or a reconnection before the first message would skip some
		reader.Offset = began.Next
	}
	var next int64 // after the last that was yielded
	open := func() (link.Feed, error) {
		return c.broker.Subscribe(ctx, link.Source{Queue: stream, Prefetch: readerPrefetch, Arguments: reader.arguments(next)})
	}
	return c.subscribe(ctx, stream, open, func(sub link.Feed) error {
		if now, err := c.streamOffsets(ctx, stream); err != nil {
			return unlessEnded(ctx, err)
		} else if now.ID != began.ID {
			return &kindError{ErrNotFound, "it has been deleted, and the offsets of the one that has its name start afresh"}
		}
		return c.yieldRecords(ctx, sub, &next, yield)
	})
}

// unlessEnded takes the end of ctx for no error.
func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (c *Client) yieldRecords(ctx context.Context, sub link.Feed, next *int64, yield func(*Record, error) bool) error {
	for ctx.Err() == nil {
		d, ok := sub.Next(ctx)
		if !ok {
			break
		}
		m, err := c.received(&d)
		if err != nil {
			return err
		}
		record := &Record{Message: m, Offset: takeHeader[int64](m, message.HeaderStreamOffset), Gap: takeHeader[bool](m, message.HeaderJournalGap)}
		if record.Offset >= *next { // after a reconnection a cursor may lag behind what was yielded
			*next = record.Offset + 1
			if !yield(record, nil) {
				return errLoopEnded
			}
		}
		sub.Ack(d.Tag)
	}
	return nil
}

// arguments resumes at next, unless that is 0.
func (r Reader) arguments(next int64) field.Table {
	start := field.String("first")
	switch {
	case next > 0:
		start = field.Int64(next)
	case r.Offset > 0 || r.OnlyNew:
		start = field.Int64(r.Offset)
	case !r.Since.IsZero():
		start = field.Timestamp(r.Since)
	}
	t := field.Table{}.Append(argumentClaimAbove, field.Int64(defaultClaimAbove)).Append(message.HeaderStreamOffset, start)
	if len(r.Filter) > 0 {
		values := make([]field.Value, len(r.Filter))
		for i, value := range r.Filter {
			values[i] = field.String(value)
		}
		t = t.Append("x-stream-filter", field.Array(values...)).Append("x-stream-match-unfiltered", field.Bool(r.Unfiltered))
	}
	if r.Cursor != "" {
		t = t.Append("x-cursor", field.String(r.Cursor))
	}
	return t
}

// intervalText writes a stream's age in its largest whole unit, rounded up to a second.
func intervalText(d time.Duration) string {
	seconds := int64((d + time.Second - 1) / time.Second)
	switch {
	case d == 0:
		return ""
	case seconds%86_400 == 0:
		return fmt.Sprint(seconds/86_400, "D")
	case seconds%3600 == 0:
		return fmt.Sprint(seconds/3600, "h")
	case seconds%60 == 0:
		return fmt.Sprint(seconds/60, "m")
	}
	return fmt.Sprint(seconds, "s")
}
