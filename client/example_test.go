package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/client"
)

type IndexDocument struct {
	Name    string
	Content client.Data
}

type DocumentIndexed struct {
	Name  string
	Bytes int64
}

var quiet = slog.New(slog.DiscardHandler)

// must stands for a program's handling of errors.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// startBroker stands for a broker that is running somewhere.
func startBroker() *broker.Broker {
	b, err := broker.Open(broker.Config{Listen: "127.0.0.1:0", InMemory: true, Logger: quiet})
	must(err)
	return b
}

// connect stands for the client that a program dials once, and for the queues that it declares.
func connect(dialer client.Dialer, queues ...string) (_ context.Context, _ *client.Client, disconnect func()) {
	ctx, b := context.Background(), startBroker()
	dialer.Logger = quiet
	c, err := dialer.Dial(ctx, b.URL())
	must(err)
	for _, name := range queues {
		must(c.Declare(ctx, client.Queue{Name: name}))
	}
	return ctx, c, func() { must(errors.Join(c.Close(), b.Close())) }
}

func Example() {
	b := startBroker()
	defer b.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	c, err := client.Dial(ctx, b.URL()) // such as amqp://guest:guest@127.0.0.1:5672/
	must(err)
	defer c.Close()
	must(c.Declare(ctx, client.Queue{Name: "documents"}, client.Queue{Name: "indexed"}))

	// A file may be of any size. It is streamed to the blob store, and only a claim is queued.
	file := strings.NewReader(strings.Repeat("word ", 100_000))
	must(c.Send(ctx, client.ToQueue("documents"), IndexDocument{"report", client.Stream(file)}))

	index := func(ctx context.Context, _ *client.Message, doc IndexDocument) error {
		content, err := doc.Content.Open(ctx)
		if err != nil {
			return err // retried after 30 s, 2 min, 5 min and 5 min, then parked in documents.error
		}
		defer content.Close()
		n, err := io.Copy(io.Discard, content)
		if err != nil {
			return err
		}
		// This commits together with the ack, or not at all.
		return c.Send(ctx, client.ToQueue("indexed"), DocumentIndexed{doc.Name, n})
	}
	go func() {
		must(c.Consume(ctx, client.Consumer{Queue: "documents", Concurrency: 8}, client.Handle(index)))
	}()

	must(c.Consume(ctx, client.Consumer{Queue: "indexed"}, client.Handle(func(_ context.Context, _ *client.Message, done DocumentIndexed) error {
		fmt.Println(done.Name, "has", done.Bytes, "bytes")
		stop()
		return nil
	})))
	// Output: report has 500000 bytes
}

func ExampleDialer() {
	b := startBroker()
	defer b.Close()
	dialer := client.Dialer{Name: "indexer", Data: client.DataOptions{Threshold: 64 << 10}}
	c, err := dialer.Dial(context.Background(), b.URL()) // for a cluster, pass the URL of each node
	must(err)
	fmt.Println(c.Close())
	// Output: <nil>
}

func ExampleQueue() {
	ctx, c, disconnect := connect(client.Dialer{})
	defer disconnect()
	must(c.Declare(ctx, client.Queue{Name: "orders", MaxLength: 1, Overflow: client.RejectPublish, MessageTTL: time.Hour}))
	for range 2 {
		fmt.Println("full:", errors.Is(c.Send(ctx, client.ToQueue("orders"), "one coat"), client.ErrFull))
	}
	fmt.Println(c.Declare(ctx, client.Queue{Name: "typo", Arguments: map[string]any{"x-max-lenght": 1}}))
	// Output:
	// full: false
	// full: true
	// cloakroom: declare: queue "typo": the argument "x-max-lenght" would have no effect: did you mean "x-max-length"?
}

func ExampleClient_Send() {
	ctx, c, disconnect := connect(client.Dialer{})
	defer disconnect()
	must(c.Declare(ctx, client.Exchange{Name: "documents"}))
	err := c.Send(ctx, client.ToExchange("documents", "pdf"), IndexDocument{Name: "report"},
		client.WithPriority(9), client.WithDelay(time.Minute), client.WithTTL(time.Hour))
	if errors.Is(err, client.ErrUnroutable) {
		fmt.Println("no queue is bound to the key")
	}
	// Output: no queue is bound to the key
}

func ExampleClient_SendAsync() {
	ctx, c, disconnect := connect(client.Dialer{}, "numbers")
	defer disconnect()
	var confirms []client.Confirm
	for i := range 1000 {
		confirm, err := c.SendAsync(ctx, client.ToQueue("numbers"), i)
		must(err)
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		must(confirm.Wait(ctx))
	}
	fmt.Println(c.Count(ctx, "numbers"))
	// Output: 1000 <nil>
}

func ExampleClient_Request() {
	ctx, c, disconnect := connect(client.Dialer{}, "documents")
	defer disconnect()
	measure := func(ctx context.Context, m *client.Message, doc IndexDocument) error {
		size, err := doc.Content.Size(ctx)
		if err != nil {
			return err
		}
		return m.Reply(ctx, DocumentIndexed{doc.Name, size})
	}
	go func() { must(c.Consume(ctx, client.Consumer{Queue: "documents"}, client.Handle(measure))) }()

	asking, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	reply, err := c.Request(asking, client.ToQueue("documents"), IndexDocument{"note", client.Text("Buy milk.")})
	must(err)
	var indexed DocumentIndexed
	must(reply.Decode(ctx, &indexed))
	fmt.Println(indexed.Bytes)
	// Output: 9
}

func ExampleClient_Forward() {
	ctx, c, disconnect := connect(client.Dialer{}, "scans", "archive")
	defer disconnect()
	must(c.Send(ctx, client.ToQueue("scans"), make([]byte, 2<<20)))

	consuming, stop := context.WithCancel(ctx)
	defer stop()
	archive := func(ctx context.Context, m *client.Message) error {
		defer stop()
		return c.Forward(ctx, client.ToQueue("archive"), m) // the body stays where it is
	}
	must(c.Consume(consuming, client.Consumer{Queue: "scans"}, client.HandleAny(archive)))
	fmt.Println(c.Count(ctx, "archive"))
	// Output: 1 <nil>
}

func ExampleClient_Put() {
	ctx, c, disconnect := connect(client.Dialer{}, "english", "french")
	defer disconnect()
	content, err := c.Put(ctx, strings.NewReader("Plug it in."), 7*24*time.Hour)
	must(err)
	for _, queue := range []string{"english", "french"} { // one upload serves both
		must(c.Send(ctx, client.ToQueue(queue), IndexDocument{"manual", content}))
	}
	fmt.Println(c.Blob(content.Claim()).Text(ctx))
	// Output: Plug it in. <nil>
}

func ExampleData() {
	ctx := context.Background()
	for _, data := range []client.Data{client.Text("Buy milk."), {}} {
		text, err := data.Text(ctx)
		fmt.Printf("%v %q %v\n", data.HasValue(), text, errors.Is(err, client.ErrNoValue))
	}
	// Output:
	// true "Buy milk." false
	// false "" true
}

func ExampleJournal_Follow() {
	ctx, c, disconnect := connect(client.Dialer{})
	defer disconnect()
	must(c.Declare(ctx, client.Queue{Name: "payments", Journal: true}))
	must(c.Send(ctx, client.ToQueue("payments"), 250, client.WithID("rent"), client.WithAppSpecific(7)))
	must(c.Receive(ctx, "payments", func(*client.Message) error { return nil }))

	following, stop := context.WithCancel(ctx)
	defer stop()
	for entry, err := range c.Journal("payments").Follow(following, client.Spy{Cursor: "auditor", AppSpecific: []uint32{7}}) {
		must(err)
		fmt.Println(entry.ConsumedBy, "consumed", entry.ID)
		stop()
	}
	// Output: guest consumed rent
}

func ExampleJournal_Replay() {
	ctx, c, disconnect := connect(client.Dialer{})
	defer disconnect()
	must(c.Declare(ctx, client.Queue{Name: "payments", Journal: true}))
	must(c.Send(ctx, client.ToQueue("payments"), 250, client.WithID("rent")))
	must(c.Receive(ctx, "payments", func(*client.Message) error { return nil }))

	done, err := c.Journal("payments").Replay(ctx, 0, client.Filter{ID: "rent"}, "")
	fmt.Println(done.Count, err)
	// Output: 1 <nil>
}

func ExampleClient_Cancel() {
	ctx, c, disconnect := connect(client.Dialer{}, "reminders")
	defer disconnect()
	must(c.Send(ctx, client.ToQueue("reminders"), "pay", client.WithID("invoice-17"), client.WithDelay(48*time.Hour)))
	fmt.Println(c.Cancel(ctx, "reminders", client.Filter{ID: "invoice-17"}))
	// Output: 1 <nil>
}

func ExampleClient_Reschedule() {
	ctx, c, disconnect := connect(client.Dialer{}, "reminders")
	defer disconnect()
	must(c.Send(ctx, client.ToQueue("reminders"), "pay", client.WithID("invoice-17"), client.WithDelay(48*time.Hour)))
	fmt.Println(c.Reschedule(ctx, "reminders", client.Filter{ID: "invoice-17"}, time.Now().Add(7*24*time.Hour)))
	// Output: 1 <nil>
}

func ExampleClient_Redrive() {
	ctx, c, disconnect := connect(client.Dialer{}, "orders")
	defer disconnect()
	must(c.Send(ctx, client.ToQueue("orders"), "one coat"))
	consuming, stop := context.WithCancel(ctx)
	defer stop()
	must(c.Consume(consuming, client.Consumer{Queue: "orders"}, client.HandleAny(func(context.Context, *client.Message) error {
		stop()
		return client.Permanent(errors.New("out of stock"))
	})))

	done, err := c.Redrive(ctx, "orders.error", client.Filter{All: true}, "")
	fmt.Println(done.Count, err)
	// Output: 1 <nil>
}
