package client_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"
	"go.opentelemetry.io/otel/trace"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

// plainChannel is a channel of an independent AMQP client.
func plainChannel(t *testing.T, b *brokertest.Broker) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(b.URL)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	channel, err := conn.Channel()
	check(t, err)
	return channel
}

func TestEveryFieldOfTheEnvelopeArrives(t *testing.T) {
	ctx, b, c := start(t)
	past := time.UnixMilli(b.Now().UnixMilli() - 5000)
	want := client.Envelope{
		ID: "id", ReceivedID: "received", CorrelationID: "correlation", ReplyTo: "results", To: toJobs, User: "guest",
		SentAt: past, IgnoreUntil: past.Add(time.Second), ExpiresAt: time.UnixMilli(253402300799999), Priority: 200,
		Failures: []client.Failure{{At: past.UTC(), Text: "a : b"}},
		Type:     "type", QualifiedType: "qualified", ContentType: "text/plain", ContentEncoding: "identity", AppSpecific: 1<<32 - 1,
		Headers: map[string]any{"n": int64(1), "all": []any{"s", []byte{1}, true, 1.5, nil, map[string]any{"t": time.Unix(9, 0).UTC()}}},
	}
	check(t, c.Send(ctx, toJobs, []byte("body"), client.WithEnvelope(want)))
	m := b.Receive("jobs")
	if !reflect.DeepEqual(m.Envelope, want) || string(content(t, m.Body)) != "body" {
		t.Errorf("got  %+v\nwant %+v", m.Envelope, want)
	}
}

func TestOfTwoOptionsTheLaterWins(t *testing.T) {
	ctx, b, c := start(t)
	due := time.UnixMilli(b.Now().UnixMilli() - 5000)
	expiry := due.Add(time.Hour)
	check(t, c.Send(ctx, toJobs, Job{1}, client.WithDelay(time.Hour), client.WithIgnoreUntil(due),
		client.WithTTL(time.Second), client.WithExpiresAt(expiry), client.WithReplyTo("jobs"), client.WithReplyTo("results")))
	m := b.Receive("jobs")
	if !m.IgnoreUntil.Equal(due) || !m.ExpiresAt.Equal(expiry) {
		t.Errorf("got %+v", m.Envelope)
	}
	check(t, m.Reply(ctx, Result{1}))
	wantError(t, b.Receive("results").Reply(ctx, Result{2}), client.ErrNoReplyTo)
}

func TestOtherClientsSeePlainAMQP(t *testing.T) {
	ctx, b, c := start(t)
	channel := plainChannel(t, b)
	check(t, c.Send(ctx, toJobs, &Job{7}, client.WithPriority(3), client.WithCorrelationID("c"), client.WithHeader("n", uint8(5))))
	d, _, err := channel.Get("jobs", true)
	check(t, err)
	if id, err := uuid.Parse(d.MessageId); err != nil || id.Version() != 4 || id.Variant() != uuid.RFC4122 {
		t.Errorf("the id %q is no random UUID: %v", d.MessageId, err)
	}
	if string(d.Body) != `{"N":7}` || d.Type != "Job" || d.ContentType != "application/json" || d.UserId != "guest" ||
		d.Priority != 3 || d.CorrelationId != "c" || d.DeliveryMode != amqp.Persistent || d.Headers["n"] != int64(5) ||
		d.Headers["x-qualified-type"] != "github.com/cloakroom-mq/cloakroom/client_test.Job" {
		t.Errorf("got %+v", d)
	}

	check(t, channel.Publish("", "jobs", false, false, amqp.Publishing{Expiration: "3600000", Headers: amqp.Table{"x-sent-at": "1500"}}))
	m := b.Receive("jobs")
	if m.User != "Anonymous" || m.SentAt.UnixMilli() != 1500 || m.ExpiresAt.IsZero() || len(m.Headers) > 0 {
		t.Errorf("got %+v", m.Envelope)
	}
}

func TestARefusedSendNamesItsKindAndHarmsNoOther(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx,
		client.Exchange{Name: "inner", Internal: true},
		client.Queue{Name: "full", Arguments: map[string]any{"x-max-length": 1, "x-overflow": "reject-publish"}}))
	check(t, c.Send(ctx, client.ToQueue("full"), nil))
	broken, loop := errors.New("broken"), map[string]any{}
	loop["loop"] = loop
	cases := []struct {
		to     client.Address
		body   any
		option client.SendOption
		want   error
	}{
		{to: client.ToQueue("missing"), want: client.ErrUnroutable},
		{to: client.ToExchange("missing", ""), want: client.ErrNotFound},
		{to: client.ToExchange("inner", ""), want: client.ErrAccessRefused},
		{to: client.ToQueue("full"), want: client.ErrFull},
		{to: client.ToQueue(strings.Repeat("q", 256)), want: client.ErrInvalid},
		{to: toJobs, option: client.WithHeader("x-journal", "maybe"), want: client.ErrInvalid},
		{to: toJobs, option: client.WithHeader("h", struct{}{}), want: client.ErrInvalid},
		{to: toJobs, option: client.WithHeader("h", loop), want: client.ErrInvalid},
		{to: toJobs, option: client.WithHeader("h", noise(200_000)), want: client.ErrInvalid},
		{to: toJobs, body: make(chan int), want: client.ErrInvalid},
		{to: toJobs, body: client.Data{}, want: client.ErrNoValue},
		{to: toJobs, body: c.Blob("urn:cloakroom:" + strings.Repeat("1", 48)), want: client.ErrInvalid},
		{to: toJobs, body: io.MultiReader(bytes.NewReader(noise(100_000)), iotest.ErrReader(broken)), want: broken},
	}
	var refused, stored []client.Confirm
	for i, bad := range cases {
		confirm, _ := c.SendAsync(ctx, bad.to, bad.body, bad.option)
		refused = append(refused, confirm)
		confirm, _ = c.SendAsync(ctx, toJobs, Job{i})
		stored = append(stored, confirm)
	}
	for i, bad := range cases {
		wantError(t, refused[i].Wait(ctx), bad.want)
		check(t, stored[i].Wait(ctx))
	}
	check(t, c.Send(ctx, client.ToQueue("missing"), nil, client.AllowUnroutable()))
	wantSequence(t, b, "jobs", len(cases))
}

func TestATTLCountsFromTheEndOfTheDelay(t *testing.T) {
	ctx, b, c := start(t)
	for n := range 2 {
		check(t, c.Send(ctx, toJobs, Job{n}, client.WithTTL(time.Hour), client.WithDelay(2*time.Hour)))
	}
	b.ExpectNone("jobs")
	b.Advance(2 * time.Hour)
	equal(t, "the due job", brokertest.Expect[Job](b, "jobs"), Job{0})
	b.Advance(time.Hour)
	b.ExpectNone("jobs")
}

func TestCloseFlushesAndThenRefuses(t *testing.T) {
	ctx, b, c := start(t)
	body := []byte(`{"N":0}`)
	for n := range 10 {
		body[5] = byte('0' + n) // the buffer is the caller's again at once
		_, err := c.SendAsync(ctx, toJobs, body)
		check(t, err)
	}
	check(t, c.Close())
	wantSequence(t, b, "jobs", 10)

	wantError(t, c.Send(ctx, toJobs, nil), client.ErrClosed)
	wantError(t, c.Declare(ctx, client.Queue{Name: "q"}), client.ErrClosed)
	wantError(t, c.Consume(ctx, jobs, client.HandleAny(ignore)), client.ErrClosed)
	_, err := c.Request(ctx, toJobs, nil)
	wantError(t, err, client.ErrClosed)
	_, err = c.Put(ctx, strings.NewReader("x"), 0)
	wantError(t, err, client.ErrClosed)
}

func TestAWrongLoginOrDeclarationIsAnError(t *testing.T) {
	ctx, b, c := start(t)
	_, err := client.Dial(ctx, strings.Replace(b.URL, ":guest@", ":wrong@", 1))
	wantError(t, err, client.ErrAccessRefused)
	wantError(t, c.Declare(ctx, client.Queue{Name: "jobs", AutoDelete: true}), client.ErrInvalid)
	wantError(t, c.Declare(ctx, client.Binding{Exchange: "missing", Queue: "jobs"}), client.ErrNotFound)
	wantError(t, c.Declare(ctx, client.Binding{Exchange: "amq.direct"}), client.ErrInvalid)
	wantError(t, c.Consume(ctx, client.Consumer{Queue: "missing"}, client.HandleAny(ignore)), client.ErrNotFound)
	wantError(t, c.Consume(ctx, jobs), client.ErrInvalid)
	wantError(t, c.Consume(ctx, jobs, client.HandleType("a", ignore), client.HandleType("a", ignore)), client.ErrInvalid)
	wantError(t, c.Consume(ctx, client.Consumer{Queue: "jobs", Concurrency: 2, Prefetch: 1}, client.HandleAny(ignore)), client.ErrInvalid)
}

func TestBindingsLeadThroughExchangesUntilDeleted(t *testing.T) {
	ctx, b, c := start(t)
	bridge := client.Binding{Exchange: "outer", ToExchange: "inner", Key: "a.*"}
	check(t, c.Declare(ctx, client.Exchange{Name: "outer", Kind: client.Topic}, client.Exchange{Name: "inner", Kind: client.Fanout},
		bridge, client.Binding{Exchange: "inner", Queue: "jobs"}))
	to := client.ToExchange("outer", "a.b")
	check(t, c.Send(ctx, to, nil))
	equal(t, "address", b.Receive("jobs").To, to)
	check(t, c.Delete(ctx, bridge))
	wantError(t, c.Send(ctx, to, nil), client.ErrUnroutable)
}

func TestTraceContextPassesThroughAHandler(t *testing.T) {
	ctx, b, c := start(t)
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}})
	b.Consume(c, jobs, client.HandleAny(func(ctx context.Context, _ *client.Message) error {
		child := trace.SpanContextFromContext(ctx).WithSpanID(trace.SpanID{3})
		return c.Send(trace.ContextWithSpanContext(ctx, child), toResults, nil)
	}))
	check(t, c.Send(trace.ContextWithSpanContext(ctx, span), toJobs, nil))
	equal[any](t, "traceparent", b.Receive("results").Headers["traceparent"], "00-01000000000000000000000000000000-0300000000000000-00")
}

func ignore(context.Context, *client.Message) error { return nil }

func TestDeclareRefusesWhatWouldBeIgnored(t *testing.T) {
	ctx, _, c := start(t)
	misspelt := client.Queue{Name: "q", Arguments: map[string]any{"x-max-lenght": 1}}
	for _, declaration := range []client.Declaration{
		misspelt, client.Exchange{Name: "e", Arguments: map[string]any{"x-alternate-exchange": "other"}},
		client.Queue{Name: "q", MaxLength: 1, Arguments: map[string]any{"x-max-length": 2}}, client.Queue{Name: "q", MessageTTL: -1},
	} {
		wantError(t, c.Declare(ctx, declaration), client.ErrInvalid)
	}
	check(t, c.Delete(ctx, misspelt))
	check(t, c.Declare(ctx,
		client.Queue{Name: "q", Journal: true, Arguments: map[string]any{"x-journal": true, "x-retry-delays": "30s,2m", "x-max-length": 7}},
		client.Queue{Name: "q", Journal: true, RetryDelays: []time.Duration{30 * time.Second, 2 * time.Minute}, MaxLength: 7}))
}
