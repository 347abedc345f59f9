// Command audit shows a spy that sees the large payments which a consumer has really consumed.
// The consumer knows nothing of it: the sender sets two options, and the broker keeps the journal.
//
//	go run ./examples/audit
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"

	"golang.org/x/sync/errgroup"

	"github.com/cloakroom-mq/cloakroom/client"
)

// Payment is the message.
type Payment struct {
	Payee string
	Euros int
}

// largePayment tags the payments that the auditor cares about.
const largePayment = 1

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, cmp.Or(os.Getenv("CLOAKROOM_URL"), "amqp://127.0.0.1"), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, out io.Writer) error {
	c, err := client.Dial(ctx, url)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.Declare(ctx, client.Queue{Name: "payments"}); err != nil {
		return err
	}
	large := 0
	for _, p := range []Payment{{"baker", 4}, {"shipyard", 250_000}, {"florist", 30}, {"airline", 12_000}} {
		options := []client.SendOption{client.WithJournal(true)}
		if p.Euros >= 10_000 {
			options = append(options, client.WithAppSpecific(largePayment))
			large++
		}
		if err := c.Send(ctx, client.ToQueue("payments"), p, options...); err != nil {
			return err
		}
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		pay := func(context.Context, *client.Message, Payment) error { return nil }
		return c.Consume(ctx, client.Consumer{Queue: "payments"}, client.Handle(pay))
	})
	group.Go(func() error {
		// The cursor makes the next run go on where this one stopped.
		spy := client.Spy{Cursor: "auditor", AppSpecific: []uint32{largePayment}}
		for entry, err := range c.Journal("payments").Follow(ctx, spy) {
			if err != nil {
				return err
			}
			var p Payment
			if err := entry.Decode(ctx, &p); err != nil {
				return err
			}
			fmt.Fprintf(out, "%d euros went to %q, sent by %q\n", p.Euros, p.Payee, entry.User)
			large--
			if large == 0 {
				stop() // a real auditor would follow for ever
			}
		}
		return nil
	})
	return group.Wait()
}
