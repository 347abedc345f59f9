package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

// journalize consumes the jobs from to to-1, each tagged with its number modulo 3.
func journalize(t *testing.T, b *brokertest.Broker, c *client.Client, from, to int) {
	t.Helper()
	var last client.Confirm
	for n := from; n < to; n++ {
		last, _ = c.SendAsync(t.Context(), toJobs, Job{n}, client.WithID(fmt.Sprint(n)), client.WithJournal(true), client.WithAppSpecific(uint32(n%3)))
	}
	check(t, last.Wait(t.Context()))
	defer b.Consume(c, client.Consumer{Queue: "jobs", Prefetch: 100}, client.HandleAny(ignore))()
	b.WaitIdle("jobs")
}

func all[T any](t *testing.T, sequence iter.Seq2[T, error]) (items []T) {
	t.Helper()
	for item, err := range sequence {
		check(t, err)
		items = append(items, item)
	}
	return items
}

func firstError[T any](sequence iter.Seq2[T, error]) error {
	for _, err := range sequence {
		return err
	}
	return nil
}

// follow returns the ids of a spy's next n entries, and stops behind them.
func follow(t *testing.T, c *client.Client, spy client.Spy, n int) string {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	var ids []string
	for entry, err := range c.Journal("jobs").Follow(ctx, spy) {
		check(t, err)
		if ids = append(ids, entry.ID); len(ids) == n {
			stop()
		}
	}
	return fmt.Sprint(ids)
}

func TestASpyIsToldOfEntriesThatItMissed(t *testing.T) {
	ctx, b, c := start(t)
	journalize(t, b, c, 0, 3)
	_, err := c.Journal("jobs").Purge(ctx)
	check(t, err)
	journalize(t, b, c, 3, 4)
	for entry, err := range c.Journal("jobs").Follow(ctx, client.Spy{After: 1}) {
		check(t, err)
		equal(t, "id and gap", fmt.Sprint(entry.ID, entry.Gap), "3true")
		return
	}
	t.Error("nothing came")
}

func TestASpyFiltersAndResumesAtItsCursor(t *testing.T) {
	ctx, b, c := start(t)
	journalize(t, b, c, 0, 9)
	spy := client.Spy{Cursor: "auditor", AppSpecific: []uint32{2, 1}}
	equal(t, "at first", follow(t, c, spy, 3), "[1 2 4]")
	var unfinished *client.Entry
	for unfinished = range c.Journal("jobs").Follow(ctx, spy) {
		break
	}
	if e := unfinished; e.ID != "5" || e.ConsumedBy == "" || b.Now().Sub(e.ConsumedAt) > patience || e.Headers["x-lookup-id"] != nil {
		t.Errorf("got %+v, %+v", e, e.Message)
	}
	equal(t, "after a break", follow(t, c, spy, 2), "[5 7]")
	equal(t, "behind an id", follow(t, c, client.Spy{After: unfinished.LookupID}, 1), "[6]")
	wantError(t, firstError(c.Journal("missing").Follow(ctx, client.Spy{})), client.ErrNotFound)
	wantError(t, firstError(c.Journal("missing").Follow(ctx, client.Spy{OnlyNew: true})), client.ErrNotFound)
}

func TestASpyMissesAndRepeatsNothingOverReconnections(t *testing.T) {
	ctx, b, direct := start(t)
	journalize(t, b, direct, 0, 2)
	p := startProxy(t, b.URL)
	c := dial(t, b.Dialer(), p.url)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ids := make(chan string, 100)
	go func() {
		defer close(ids)
		for entry, err := range c.Journal("jobs").Follow(ctx, client.Spy{OnlyNew: true}) {
			if err != nil {
				t.Error(err)
				return
			}
			ids <- entry.ID
		}
	}()
	for range 3 { // the publisher, the request for the newest id, and the spy
		await(t, p.accepted)
	}
	for from := 2; from < 8; from += 2 {
		p.setDown(true)
		journalize(t, b, direct, from, from+2)
		p.setDown(false)
		equal(t, "entries", await(t, ids)+" "+await(t, ids), fmt.Sprint(from, from+1))
	}
	stop()
	equal(t, "a further entry", await(t, ids), "")
}

func TestAJournalIsPeekedInPagesReceivedAndPurged(t *testing.T) {
	ctx, b, c := start(t)
	const n = 600
	journalize(t, b, c, 0, n)
	journal := c.Journal("jobs")
	entries := all(t, journal.Peek(ctx, 0, client.Filter{}))
	equal(t, "entries", len(entries), n)
	for i, entry := range entries {
		var job Job
		check(t, entry.Decode(ctx, &job))
		equal(t, "entry", job, Job{i})
	}
	equal(t, "tagged, in the second half", len(all(t, journal.Peek(ctx, entries[n/2-1].LookupID, client.Filter{AppSpecific: []uint32{0, 2}}))), n/3)

	notNow := errors.New("not now")
	for _, outcome := range []error{notNow, nil} {
		wantError(t, journal.Receive(ctx, func(entry *client.Entry) error {
			equal(t, "received", entry.LookupID, entries[0].LookupID)
			return outcome
		}), outcome)
	}
	count, err := journal.Count(ctx)
	check(t, err)
	purged, err := journal.Purge(ctx)
	check(t, err)
	equal(t, "counted and purged", [2]int{count, purged}, [2]int{n - 1, n - 1})
	wantError(t, journal.Receive(ctx, func(*client.Entry) error { return nil }), client.ErrEmpty)
}

func TestBrowsingShowsEachStateAndChangesNothing(t *testing.T) {
	ctx, _, c := start(t)
	const name = "a/b ?%.."
	check(t, c.Declare(ctx, client.Queue{Name: name}))
	to, large := client.ToQueue(name), noise(10_000)
	check(t, c.Send(ctx, to, nil, client.WithID("held")))
	check(t, c.Send(ctx, to, large, client.WithID("large"), client.WithHeader("bytes", []byte{1})))
	check(t, c.Send(ctx, to, IndexDocument{Content: client.Bytes(large)}, client.WithID("late"), client.WithDelay(time.Hour)))
	only := func(state client.State, filter client.Filter, id string) *client.Message {
		found := all(t, c.Browse(ctx, name, state, filter))
		if len(found) != 1 || found[0].ID != id || found[0].Redelivered {
			t.Fatalf("%s: got %+v, want %s", state, found, id)
		}
		return found[0]
	}
	check(t, c.Receive(ctx, name, func(*client.Message) error {
		only(client.Unacked, client.Filter{}, "held")
		return nil
	}))
	m := only(client.Ready, client.Filter{ID: "large"}, "large")
	equal(t, "body", bytes.Equal(content(t, m.Body), large), true)
	equal(t, "header", fmt.Sprintf("%#v", m.Headers["bytes"]), "[]byte{0x1}")
	var doc IndexDocument
	check(t, only(client.Deferred, client.Filter{Type: "IndexDocument"}, "late").Decode(ctx, &doc))
	equal(t, "attachment", bytes.Equal(content(t, doc.Content), large), true)
	equal(t, "of another conversation", len(all(t, c.Browse(ctx, name, client.Ready, client.Filter{CorrelationID: "other"}))), 0)

	purged, err := c.Purge(ctx, name)
	check(t, err)
	equal(t, "purged", purged, 2)
	wantError(t, firstError(c.Browse(ctx, "missing", client.Ready, client.Filter{})), client.ErrNotFound)
	wantError(t, firstError(c.Browse(ctx, name, "odd", client.Filter{})), client.ErrInvalid)
}

func TestReceiveFetchesALargeBodyOnlyIfItIsRead(t *testing.T) {
	ctx, b, direct := start(t)
	check(t, direct.Send(ctx, toJobs, noise(2<<20)))
	p := startProxy(t, b.URL)
	c := dial(t, b.Dialer(), p.url)
	moved := p.measure(toClient, func() {
		check(t, c.Receive(ctx, "jobs", func(m *client.Message) error { return c.Forward(ctx, toResults, m) }))
	})
	if moved > 20_000 || !bytes.Equal(content(t, b.Receive("results").Body), noise(2<<20)) {
		t.Errorf("%d bytes moved, or the body differs", moved)
	}
}

func TestADroppedBodyDoesNotPassForAnEmptyOne(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx, client.Queue{Name: "scans", Journal: true, Arguments: map[string]any{"x-journal-max-blob-bytes": 15_000}}))
	for range 2 {
		check(t, c.Send(ctx, client.ToQueue("scans"), noise(10_000)))
		b.Receive("scans")
	}
	b.Advance(time.Minute)
	forward := func(entry *client.Entry) error {
		equal(t, "dropped", entry.BodyDropped, true)
		return c.Forward(ctx, toJobs, entry.Message)
	}
	wantError(t, forward(all(t, c.Journal("scans").Peek(ctx, 0, client.Filter{}))[0]), client.ErrNoValue)
	wantError(t, c.Journal("scans").Receive(ctx, forward), client.ErrNoValue)
}

func TestCursorsAreListedAndDeleted(t *testing.T) {
	ctx, b, c := start(t)
	journalize(t, b, c, 0, 3)
	follow(t, c, client.Spy{Cursor: "a/b"}, 1)
	b.Advance(0)
	j := c.Journal("jobs")
	for _, want := range []string{"[{a/b 1 2 0 0}]", "[]"} {
		cursors, err := j.Cursors(ctx)
		check(t, err)
		if got := fmt.Sprint(cursors); got != want {
			t.Fatalf("the cursors are %s, want %s", got, want)
		}
		check(t, j.DeleteCursor(ctx, "a/b"))
	}
	if err := j.DeleteCursor(ctx, ""); !errors.Is(err, client.ErrInvalid) {
		t.Fatalf("an empty name gave %v", err)
	}
}
