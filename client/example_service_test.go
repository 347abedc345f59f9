package client_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/cloakroom-mq/cloakroom/client"
)

func ExampleMiddleware() {
	ctx, c, disconnect := connect(client.Dialer{}, "documents")
	defer disconnect()
	must(c.Send(ctx, client.ToQueue("documents"), IndexDocument{Name: "blank"}))

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	logged := func(next client.Handler) client.Handler {
		return func(ctx context.Context, m *client.Message) error {
			defer stop()
			err := next(ctx, m)
			fmt.Printf("%s: %v\n", m.Type, err)
			return err
		}
	}
	check := func(_ context.Context, _ *client.Message, doc IndexDocument) error {
		if !doc.Content.HasValue() {
			return client.Permanent(errors.New("the document has no content"))
		}
		return nil
	}
	must(c.Consume(ctx, client.Consumer{Queue: "documents", Middleware: []client.Middleware{logged}}, client.Handle(check)))
	// Output: IndexDocument: the document has no content
}

func ExampleOnSettled() {
	ctx, c, disconnect := connect(client.Dialer{}, "orders")
	defer disconnect()
	must(c.Send(ctx, client.ToQueue("orders"), "one coat"))

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	counted := func(next client.Handler) client.Handler {
		return func(ctx context.Context, m *client.Message) error {
			client.OnSettled(ctx, func(err error) {
				fmt.Println("refused as unroutable:", errors.Is(err, client.ErrUnroutable))
				stop()
			})
			err := next(ctx, m)
			fmt.Println("the handler returned", err)
			return err
		}
	}
	ship := func(ctx context.Context, m *client.Message) error {
		return c.Forward(ctx, client.ToQueue("missing"), m)
	}
	must(c.Consume(ctx, client.Consumer{Queue: "orders", Middleware: []client.Middleware{counted}}, client.HandleAny(ship)))
	// Output:
	// the handler returned <nil>
	// refused as unroutable: true
}

func ExampleConsumer_timeout() {
	ctx, c, disconnect := connect(client.Dialer{}, "orders")
	defer disconnect()
	must(c.Send(ctx, client.ToQueue("orders"), "one coat"))

	consuming, stop := context.WithCancel(ctx)
	defer stop()
	slow := func(ctx context.Context, _ *client.Message) error {
		defer stop()
		<-ctx.Done()
		return ctx.Err()
	}
	must(c.Consume(consuming, client.Consumer{Queue: "orders", Timeout: 10 * time.Millisecond}, client.HandleAny(slow)))
	for m, err := range c.Browse(ctx, "orders", client.Deferred, client.Filter{}) {
		must(err)
		fmt.Println(m.Failures[0].Text)
	}
	// Output: the handler ran past its timeout of 10ms: context deadline exceeded
}

func ExampleHandleBatch() {
	ctx, c, disconnect := connect(client.Dialer{}, "readings")
	defer disconnect()
	for _, degrees := range []int{18, -999, 21} {
		must(c.Send(ctx, client.ToQueue("readings"), degrees))
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	insert := func(_ context.Context, batch []*client.Item[int]) error {
		defer stop()
		var rows []int
		for _, item := range batch {
			if item.Value < -273 {
				item.Err = client.Permanent(errors.New("too cold to be true")) // only this one is parked
				continue
			}
			rows = append(rows, item.Value)
		}
		fmt.Println("insert", rows)
		return nil
	}
	must(c.Consume(ctx, client.Consumer{Queue: "readings"}, client.HandleBatch(3, time.Minute, insert)))
	// Output: insert [18 21]
}

func ExampleSendMiddleware() {
	stamp := func(next client.Sender) client.Sender {
		return func(ctx context.Context, m *client.Outgoing) error {
			m.Headers["tenant"] = "acme"
			err := next(ctx, m)
			fmt.Printf("%s to %v: %v\n", m.Type, m.To, err)
			return err
		}
	}
	ctx, c, disconnect := connect(client.Dialer{SendMiddleware: []client.SendMiddleware{stamp}}, "documents")
	defer disconnect()
	must(c.Send(ctx, client.ToQueue("documents"), IndexDocument{Name: "report"}))
	must(c.Receive(ctx, "documents", func(m *client.Message) error {
		fmt.Println(m.Headers)
		return nil
	}))
	// Output:
	// IndexDocument to queue "documents": <nil>
	// map[tenant:acme]
}

// Protobuf is the codec for generated messages.
type Protobuf struct{}

func (Protobuf) ContentType() string { return "application/protobuf" }

func (Protobuf) Describe(value any) (string, bool) {
	m, ok := value.(proto.Message)
	return string(proto.MessageName(m)), ok
}

func (Protobuf) Marshal(value any) ([]byte, error) { return proto.Marshal(value.(proto.Message)) }

func (Protobuf) Unmarshal(body []byte, pointer any) error {
	return proto.Unmarshal(body, pointer.(proto.Message))
}

func ExampleCodec() {
	ctx, c, disconnect := connect(client.Dialer{Codecs: []client.Codec{Protobuf{}}}, "greetings")
	defer disconnect()
	must(c.Send(ctx, client.ToQueue("greetings"), wrapperspb.String("hello")))

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	greet := func(_ context.Context, m *client.Message, greeting *wrapperspb.StringValue) error {
		defer stop()
		fmt.Println(m.ContentType, m.QualifiedType, greeting.GetValue())
		return nil
	}
	must(c.Consume(ctx, client.Consumer{Queue: "greetings"}, client.Handle(greet)))
	// Output: application/protobuf google.protobuf.StringValue hello
}

func ExampleDialer_openTelemetry() {
	spans := tracetest.NewSpanRecorder() // in place of an exporter
	ctx, c, disconnect := connect(client.Dialer{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))}, "orders")
	defer disconnect()
	must(c.Send(ctx, client.ToQueue("orders"), "one coat"))

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	must(c.Consume(ctx, client.Consumer{Queue: "orders"}, client.HandleAny(func(context.Context, *client.Message) error {
		stop()
		return nil
	})))
	for _, span := range spans.Ended() {
		fmt.Printf("%s (%v)\n", span.Name(), span.SpanKind())
	}
	// Output:
	// send orders (producer)
	// process orders (consumer)
	// ack orders (client)
}

func ExampleReportDuplicate() {
	ctx, c, disconnect := connect(client.Dialer{})
	defer disconnect()
	must(c.Declare(ctx, client.Queue{Name: "orders", DedupWindow: time.Hour}))

	for range 2 {
		var duplicate bool
		must(c.Send(ctx, client.ToQueue("orders"), "one coat", client.WithID("order-17"), client.ReportDuplicate(&duplicate)))
		fmt.Println("duplicate:", duplicate)
	}
	// Output:
	// duplicate: false
	// duplicate: true
}
