package client_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

type Bundle struct {
	None   client.Data
	Nested *struct{ Data client.Data }
	List   []client.Data
	ByName map[string]client.Data
}

func TestDataIsAttachedFromTheThresholdOnAtAnyDepth(t *testing.T) {
	ctx, b, c := start(t)
	for _, size := range []int{0, 4095, 4096, 300_000} {
		want := noise(size)
		sent := Bundle{
			Nested: &struct{ Data client.Data }{client.Bytes(want)},
			List:   []client.Data{client.Text(string(want)), client.Stream(bytes.NewReader(want))},
			ByName: map[string]client.Data{"pipe": client.Stream(io.MultiReader(bytes.NewReader(want)))},
		}
		for range 2 { // sending does not use the value up
			check(t, c.Send(ctx, toJobs, sent))
			b.Advance(30 * time.Second)
			got := brokertest.Expect[Bundle](b, "jobs")
			equal(t, "an unset field has a value", got.None.HasValue(), false)
			for i, d := range append(got.List, got.Nested.Data, got.ByName["pipe"]) {
				if !d.HasValue() || !bytes.Equal(content(t, d), want) || (d.Claim() != "") != (size >= 4096) {
					t.Errorf("field %d of %d bytes came as %v", i, size, d)
				}
			}
		}
	}
}

func TestAlwaysStoreKeepsSmallValuesInlineToo(t *testing.T) {
	ctx, b, c := start(t)
	dialer := b.Dialer()
	dialer.Data.AlwaysStore = true
	check(t, dial(t, dialer, b.URL).Send(ctx, toJobs, IndexDocument{Content: client.Text("small")}))
	m := b.Receive("jobs")
	var doc IndexDocument
	check(t, m.Decode(ctx, &doc))
	equal(t, "the stored value", string(content(t, c.Blob(doc.Content.Claim()))), "small")
	equal(t, "inline", bytes.Contains(content(t, m.Body), []byte(`"text":"small"`)), true)
}

func TestABlobLivesWithItsMessageOrItsTTL(t *testing.T) {
	ctx, b, c := start(t)
	exists := func(d client.Data) bool {
		_, err := c.Blob(d.Claim()).Size(ctx)
		if !errors.Is(err, client.ErrNotFound) {
			check(t, err)
		}
		return err == nil
	}
	put, err := c.Put(ctx, strings.NewReader("kept"), time.Hour)
	check(t, err)
	dialer := b.Dialer()
	dialer.Data.TTL = 2 * time.Hour
	check(t, dial(t, dialer, b.URL).Send(ctx, toResults, IndexDocument{Content: client.Bytes(noise(5000))}))
	leased := brokertest.Expect[IndexDocument](b, "results").Content
	check(t, c.Send(ctx, toJobs, IndexDocument{Content: client.Bytes(noise(5000))}))

	b.Advance(59 * time.Minute)
	equal(t, "the put blob within its TTL", exists(put), true)
	b.Advance(2 * time.Minute)
	equal(t, "the put blob past its TTL", exists(put), false)
	equal(t, "the leased blob within its TTL", exists(leased), true)
	b.Advance(1000 * time.Hour)
	equal(t, "the leased blob past its TTL", exists(leased), false)
	attached := brokertest.Expect[IndexDocument](b, "jobs").Content
	equal(t, "the attachment of a message that waited", exists(attached), true)
	b.Advance(2 * time.Minute)
	equal(t, "the attachment after its message", exists(attached), false)
}

func TestEveryAttemptReadsAStreamFromItsStart(t *testing.T) {
	ctx, b, c := start(t)
	want := noise(100_000)
	consumer := client.Consumer{Queue: "jobs", RetryDelays: []time.Duration{0}}
	b.Consume(c, consumer, client.Handle(func(ctx context.Context, m *client.Message, doc IndexDocument) error {
		r, err := doc.Content.Open(ctx)
		if err != nil {
			return err
		}
		defer r.Close()
		if len(m.Failures) < 2 {
			_, err := io.CopyN(io.Discard, r, 1000)
			return errors.Join(err, errors.New("stopped early"))
		}
		return c.Send(ctx, toResults, r)
	}))
	check(t, c.Send(ctx, toJobs, IndexDocument{Content: client.Stream(io.MultiReader(bytes.NewReader(want)))}))
	equal(t, "whole", bytes.Equal(content(t, b.Receive("results").Body), want), true)
}

func TestForwardingMovesNoBytes(t *testing.T) {
	ctx, b, direct := start(t)
	want := noise(2 << 20)
	check(t, direct.Send(ctx, toJobs, want, client.WithID("body"), client.WithType("Scan"), client.WithHeader("k", "v")))
	check(t, direct.Send(ctx, toJobs, IndexDocument{Content: client.Bytes(want)}))
	p := startProxy(t, b.URL)
	c := dial(t, b.Dialer(), p.url)
	b.Consume(c, client.Consumer{Queue: "jobs", InheritHeaders: []string{"k"}}, client.HandleAny(func(ctx context.Context, m *client.Message) error {
		return c.Forward(ctx, toResults, m)
	}))

	m := b.Receive("results")
	if m.ReceivedID != "body" || m.Type != "Scan" || m.Headers["k"] != "v" || !bytes.Equal(content(t, m.Body), want) {
		t.Errorf("got %+v", m)
	}
	b.WaitIdle("jobs")
	b.Advance(time.Hour) // only the forwarded message keeps the attachment now
	equal(t, "attachment", bytes.Equal(content(t, brokertest.Expect[IndexDocument](b, "results").Content), want), true)
	if moved := p.traffic[toBroker].Load() + p.traffic[toClient].Load(); moved > 20_000 {
		t.Errorf("%d bytes passed through the forwarder", moved)
	}
}

func TestALargeBodyIsReadInRanges(t *testing.T) {
	ctx, b, c := start(t)
	want := noise(2 << 20)
	check(t, c.Send(ctx, toJobs, want))
	b.Consume(c, jobs, client.HandleAny(func(ctx context.Context, m *client.Message) error {
		r, err := m.Body.Open(ctx)
		if err != nil {
			return err
		}
		defer r.Close()
		if _, err := r.Seek(-10, io.SeekEnd); err != nil {
			return err
		}
		return c.Send(ctx, toResults, r, client.WithHeader("lazy", m.Body.Claim() != ""))
	}))
	m := b.Receive("results")
	if !bytes.Equal(content(t, m.Body), want[len(want)-10:]) || m.Headers["lazy"] != true {
		t.Errorf("got %+v", m)
	}
}

func TestDataFromAnotherBrokerIsCopied(t *testing.T) {
	ctx, b, c := start(t)
	elsewhere, err := brokertest.New(t).Client().Put(ctx, bytes.NewReader(noise(5000)), 0)
	check(t, err)
	check(t, c.Send(ctx, toJobs, IndexDocument{Content: elsewhere}))
	equal(t, "content", bytes.Equal(content(t, brokertest.Expect[IndexDocument](b, "jobs").Content), noise(5000)), true)
}
