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

const (
	journalSuffix = ";journal"
	spyPrefetch   = 64
)

// A Journal holds copies of the messages that were consumed from one queue: all of them if the [Queue]
// has Journal set, and otherwise those sent [WithJournal].
type Journal struct {
	client *Client
	queue  string
}

// Journal returns a queue's journal. Every queue has one.
func (c *Client) Journal(queue string) Journal { return Journal{c, queue} }

// An Entry is a consumed message.
type Entry struct {
	*Message
	LookupID   uint64 // grows with each entry of the journal
	ConsumedAt time.Time
	ConsumedBy string
	// Gap says that retention removed entries before the spy could see them.
	Gap bool
	// BodyDropped says that retention has freed the message's blobs. If the body was one, Body has no value.
	BodyDropped bool
}

// A Spy says what to follow in a journal. The zero Spy sees every entry from the oldest on.
type Spy struct {
	// AppSpecific keeps only the entries with one of these tags.
	AppSpecific []uint32
	// Cursor names a position that the broker keeps. A spy with the same name later goes on from there.
	Cursor string
	// After starts behind this lookup id, and OnlyNew behind the newest entry. A cursor that exists wins.
	After   uint64
	OnlyNew bool
}

// Follow yields the journal's entries in order, and waits for more, across reconnections, until ctx ends
// or the client is closed. It disturbs no one. An error is the last thing yielded.
//
// A cursor passes an entry when the loop asks for the next. So a loop that breaks, returns or crashes
// gets that entry again next time. To stop behind an entry, cancel ctx and let the loop go on.
func (j Journal) Follow(ctx context.Context, spy Spy) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		if err := j.follow(ctx, spy, yield); err != nil && !errors.Is(err, errLoopEnded) {
			yield(nil, failed("follow "+j.String(), err))
		}
	}
}

var errLoopEnded = errors.New("the loop has ended")

func (j Journal) follow(ctx context.Context, spy Spy, yield func(*Entry, error) bool) error {
	c := j.client
	if spy.OnlyNew && spy.After > 0 {
		return invalid("a Spy takes After or OnlyNew, not both")
	}
	if c.consuming.Err() != nil {
		return ErrClosed
	}
	ctx, cancel := link.Join(ctx, c.consuming)
	defer cancel()
	if spy.OnlyNew { // fixed now, or a reconnection before the first entry would skip some
		newest, err := j.newest(ctx)
		if err != nil && ctx.Err() == nil {
			return err
		}
		spy.After = newest
	}
	var last uint64
	name := j.queue + journalSuffix
	open := func() (link.Feed, error) {
		return c.broker.Subscribe(ctx, link.Source{Queue: name, Prefetch: spyPrefetch, Arguments: spy.arguments(last)})
	}
	return c.subscribe(ctx, name, open, func(sub link.Feed) error {
		for ctx.Err() == nil {
			d, ok := sub.Next(ctx)
			if !ok {
				break
			}
			m, err := c.received(&d)
			if err != nil {
				return err
			}
			// After a reconnection a cursor may lag behind what was yielded.
			if entry := entryOf(m); entry.LookupID > last {
				last = entry.LookupID
				if !yield(entry, nil) {
					return errLoopEnded
				}
			}
			sub.Ack(d.Tag)
		}
		return nil
	})
}

// arguments resumes behind last, unless that is 0.
func (s Spy) arguments(last uint64) field.Table {
	t := field.Table{}.Append(argumentClaimAbove, field.Int64(defaultClaimAbove))
	if len(s.AppSpecific) > 0 {
		tags := make([]field.Value, len(s.AppSpecific))
		for i, tag := range s.AppSpecific {
			tags[i] = field.Int64(int64(tag))
		}
		t = t.Append(message.HeaderAppSpecific, field.Array(tags...))
	}
	if s.Cursor != "" {
		t = t.Append("x-cursor", field.String(s.Cursor))
	}
	if after := max(last, s.After); after > 0 {
		return t.Append("x-offset", field.Int64(int64(after+1)))
	}
	return t
}

// entryOf moves the journal's headers into their fields.
func entryOf(m *Message) *Entry {
	entry := &Entry{
		Message:     m,
		LookupID:    uint64(takeHeader[int64](m, message.HeaderLookupID)),
		ConsumedAt:  time.UnixMilli(takeHeader[int64](m, message.HeaderConsumedAt)),
		ConsumedBy:  takeHeader[string](m, message.HeaderConsumedBy),
		Gap:         takeHeader[bool](m, message.HeaderJournalGap),
		BodyDropped: takeHeader[bool](m, message.HeaderBodyDropped),
	}
	if entry.BodyDropped && len(m.Body.inline) == 0 && m.Body.claim == "" {
		m.Body = Data{}
	}
	return entry
}

func takeHeader[T any](m *Message, name string) T {
	value, _ := m.Headers[name].(T)
	delete(m.Headers, name)
	return value
}

// Receive gives use the oldest entry, and takes it out of the journal if use returns nil. See [Client.Receive].
func (j Journal) Receive(ctx context.Context, use func(*Entry) error) error {
	return j.client.Receive(ctx, j.queue+journalSuffix, func(m *Message) error { return use(entryOf(m)) })
}

// Count returns the number of entries.
func (j Journal) Count(ctx context.Context) (int, error) {
	return j.client.Count(ctx, j.queue+journalSuffix)
}

// Purge removes all entries, and returns how many there were.
func (j Journal) Purge(ctx context.Context) (int, error) {
	return j.client.Purge(ctx, j.queue+journalSuffix)
}

// String describes the journal for people.
func (j Journal) String() string { return fmt.Sprintf("the journal of queue %q", j.queue) }
