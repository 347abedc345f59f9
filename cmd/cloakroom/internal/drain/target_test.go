package drain_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/drain"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/ferry"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// withQueue returns a channel of an independent client, on which the queue "q" exists.
func withQueue(t *testing.T, b *brokertest.Broker) *amqp.Channel {
	conn := must[*amqp.Connection](t)(amqp.Dial(b.URL))
	t.Cleanup(func() { _ = conn.Close() })
	channel := must[*amqp.Channel](t)(conn.Channel())
	must[amqp.Queue](t)(channel.QueueDeclare("q", true, false, false, false, nil))
	return channel
}

func publish(t *testing.T, channel *amqp.Channel, messages ...amqp.Publishing) {
	for _, m := range messages {
		if err := channel.Publish("", "q", true, false, m); err != nil {
			t.Fatal(err)
		}
	}
	ready(t, channel) // The answer comes after the publishes have committed.
}

func ready(t *testing.T, channel *amqp.Channel) int {
	return must[amqp.Queue](t)(channel.QueueDeclarePassive("q", true, false, false, false, nil)).Messages
}

func dial(t *testing.T, b *brokertest.Broker) *drain.Conn {
	address := must[*remote.Broker](t)(remote.Parse(b.URL, ""))
	address.Timeout = time.Minute
	conn := must[*drain.Conn](t)(drain.Dial(t.Context(), address))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// move drains "q", and gives every body to progress on its way.
func move(t *testing.T, from, to *brokertest.Broker, progress io.Writer) (moved int64, err error) {
	target := &drain.Target{Queue: "q", Progress: progress, OnRefused: func(id string, reason error) { t.Errorf("%s: %v", id, reason) }}
	must[bool](t)(target.Open(t.Context(), dial(t, to)))
	defer target.Close()
	source := drain.Source{Conn: dial(t, from), Queue: "q", Sink: target, Limit: math.MaxInt64}
	err = errors.Join(source.Drain(t.Context()), source.Close())
	return source.Acked, err
}

func TestAMoveKeepsEveryPropertyWithItsType(t *testing.T) {
	from, to := brokertest.New(t), brokertest.New(t)
	sent := amqp.Publishing{
		ContentType: "a/b", ContentEncoding: "gzip", DeliveryMode: 1, Priority: 3, CorrelationId: "c", ReplyTo: "r", Expiration: "600000",
		MessageId: "m", Timestamp: time.Unix(1700000000, 0), Type: "T", UserId: "guest", AppId: "app", Body: []byte{0, 0xff},
		Headers: amqp.Table{
			"int8": int8(-1), "int16": int16(2), "int32": int32(3), "float": float32(1.5), "bytes": []byte{0xff}, "void": nil,
			"time": time.Unix(5, 0), "decimal": amqp.Decimal{Scale: 2, Value: 314}, "nested": amqp.Table{"list": []any{true, "x"}},
		},
	}
	publish(t, withQueue(t, from), sent)
	must[int64](t)(move(t, from, to, io.Discard))

	d, _, err := withQueue(t, to).Get("q", true)
	got := amqp.Publishing{
		ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
		CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
		Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body, Headers: d.Headers,
	}
	if err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("got  %+v (%v)\nwant %+v", got, err, sent)
	}
}

func TestAMoveNeitherRoutesCCAgainNorFailsOnAnotherUser(t *testing.T) {
	from := brokertest.New(t, brokertest.WithConfig(func(c *broker.Config) { c.AdminUser, c.AdminPassword = "ann", "secret" }))
	to := brokertest.New(t)
	here := withQueue(t, to)
	must[amqp.Queue](t)(here.QueueDeclare("copy", true, false, false, false, nil))
	publish(t, withQueue(t, from), amqp.Publishing{UserId: "ann", Headers: amqp.Table{"CC": []any{"copy"}}})
	must[int64](t)(move(t, from, to, io.Discard))

	to.ExpectNone("copy")
	d, _, err := here.Get("q", true)
	if want := (amqp.Table{ferry.HeaderMovedUser: "ann", ferry.HeaderMovedCC: []any{"copy"}}); err != nil || !reflect.DeepEqual(d.Headers, want) {
		t.Errorf("the headers are %v (%v), want %v", d.Headers, err, want)
	}
}

// A tripwire calls trip when it is given one body.
type tripwire struct {
	body string
	trip func()
}

func (w tripwire) Write(p []byte) (int, error) {
	if string(p) == w.body {
		w.trip()
	}
	return len(p), nil
}

func TestAMoveWhoseTargetStopsLosesNothing(t *testing.T) {
	from, to := brokertest.New(t), brokertest.New(t, brokertest.OnDisk())
	messages := make([]amqp.Publishing, 1000)
	for i := range messages {
		messages[i].Body = []byte(strconv.Itoa(i))
	}
	there := withQueue(t, from)
	publish(t, there, messages...)
	moved, err := move(t, from, to, tripwire{"600", to.Stop})
	if cli.CodeOf(err) != cli.Unreachable || moved > 600 {
		t.Fatalf("moved %d, then %v", moved, err)
	}
	to.Restart()
	if stored, left := ready(t, withQueue(t, to)), ready(t, there); stored < int(moved) || left != len(messages)-int(moved) {
		t.Errorf("after %d acks, %d are stored and %d are left", moved, stored, left)
	}
}

// A forgetfulSink has its messages stored, and then fails before they are acknowledged, as a move does that is killed.
type forgetfulSink struct{ *drain.Target }

func (s forgetfulSink) Settle() ([]uint64, error) {
	_, err := s.Target.Settle()
	return nil, cmp.Or(err, io.ErrClosedPipe)
}

func TestAMoveThatIsRunAgainStoresEachMessageOnceWithItsAttachments(t *testing.T) {
	from, to := brokertest.New(t), brokertest.New(t)
	withQueue(t, from)
	for i := range 3 {
		must[any](t)(nil, from.Client().Send(t.Context(), client.ToQueue("q"), []client.Data{client.Text(strings.Repeat(strconv.Itoa(i), 50_000))}))
	}
	target := &drain.Target{Queue: "q", Progress: io.Discard}
	must[bool](t)(target.Open(t.Context(), dial(t, to)))
	source := drain.Source{Conn: dial(t, from), Queue: "q", Sink: forgetfulSink{target}, Limit: 1}
	if err := errors.Join(source.Fetch(t.Context(), 0), source.Close()); !errors.Is(err, io.ErrClosedPipe) || ready(t, withQueue(t, to)) != 1 {
		t.Fatalf("the first move ended with %v", err)
	}
	target.Close()

	must[int64](t)(move(t, from, to, io.Discard))
	for i := range 3 {
		got := must[string](t)(brokertest.Expect[[]client.Data](to, "q")[0].Text(t.Context()))
		if got != strings.Repeat(strconv.Itoa(i), 50_000) {
			t.Errorf("message %d has the attachment %.10q", i, got)
		}
	}
	to.ExpectNone("q")
}

// A relay is a sink that passes on each body.
type relay struct {
	bodies chan string
	taken  []uint64
}

func (r *relay) Take(_ context.Context, d *drain.Delivery) error {
	var body strings.Builder
	_, err := d.Body.WriteTo(&body)
	r.bodies <- body.String()
	r.taken = append(r.taken, d.Tag)
	return err
}

func (r *relay) Settle() (safe []uint64, _ error) {
	safe, r.taken = r.taken, nil
	return safe, nil
}

func TestFollowOutlastsARestart(t *testing.T) {
	b := brokertest.New(t, brokertest.OnDisk())
	publish(t, withQueue(t, b), amqp.Publishing{Body: []byte("before")})
	sink := &relay{bodies: make(chan string, 3)}
	source := drain.Source{Conn: dial(t, b), Queue: "q", Sink: sink, Limit: math.MaxInt64}
	var following sync.WaitGroup
	t.Cleanup(following.Wait)
	following.Go(func() {
		defer close(sink.bodies)
		if err := source.Follow(t.Context(), func() field.Table { return nil }); !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
		_ = source.Close()
	})
	<-sink.bodies
	b.WaitIdle("q")
	b.Restart()
	publish(t, withQueue(t, b), amqp.Publishing{Body: []byte("after")})
	if got := <-sink.bodies; got != "after" {
		t.Errorf("got %q", got)
	}
}
