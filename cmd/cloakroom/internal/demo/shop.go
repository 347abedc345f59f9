package demo

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// Order is what the shop's customers send.
type Order struct {
	Number   int    `json:"number"`
	Item     string `json:"item"`
	Quantity int    `json:"quantity"`
	Euros    int    `json:"euros"`
	Card     string `json:"card"`
}

// Invoice is what the handler of an order sends. A long statement travels as an attachment.
type Invoice struct {
	Order     int         `json:"order"`
	Euros     int         `json:"euros"`
	Statement client.Data `json:"statement,omitzero"`
}

// Tracking is one step on a parcel's way. The steps of one parcel must be handled in order.
type Tracking struct {
	Parcel int    `json:"parcel"`
	Step   string `json:"step"`
}

// LargeOrder is the tag by which a spy can pick out the orders of 500 euros or more.
const LargeOrder = 1

const expiredCard = "expired"

// A Shop is a connected demonstration.
type Shop struct{ storefront, backOffice *client.Client }

// Open connects to a broker and declares the topology. The caller must Close the shop.
func Open(ctx context.Context, url string) (*Shop, error) {
	quiet := slog.New(slog.DiscardHandler) // the failures are part of the show
	storefront, err := client.Dialer{Name: "demo storefront", Logger: quiet}.Dial(ctx, url)
	if err != nil {
		return nil, err
	}
	backOffice, err := client.Dialer{Name: "demo back office", Logger: quiet}.Dial(ctx, url)
	if err != nil {
		_ = storefront.Close()
		return nil, err
	}
	s := &Shop{storefront, backOffice}
	if err := cmp.Or(storefront.Declare(ctx, topology()...), storefront.SetSchedule(ctx, stocktake)); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close disconnects. What was in flight does not matter.
func (s *Shop) Close() {
	_ = s.storefront.Close()
	_ = s.backOffice.Close()
}

// Run sends and consumes until ctx ends. A part that fails, as when the visitor deletes its queue,
// is reported to warn, one at a time, and the rest goes on.
func (s *Shop) Run(ctx context.Context, warn func(error)) {
	var parts sync.WaitGroup
	defer parts.Wait()
	var warning sync.Mutex
	start := func(name string, part func() error) {
		parts.Go(func() {
			if err := part(); err != nil && ctx.Err() == nil {
				warning.Lock()
				defer warning.Unlock()
				warn(fmt.Errorf("the demo's %s have stopped: %w", name, err))
			}
		})
	}
	start("order handlers", func() error {
		return s.backOffice.Consume(ctx, client.Consumer{Queue: "orders", Concurrency: 3}, client.Handle(s.charge))
	})
	start("invoice handlers", func() error {
		return s.backOffice.Consume(ctx, client.Consumer{Queue: "invoices", Concurrency: 2}, client.HandleAny(work))
	})
	start("reminder handlers", func() error {
		return s.backOffice.Consume(ctx, client.Consumer{Queue: "reminders"}, client.HandleAny(work))
	})
	start("tracking handlers", func() error {
		return s.backOffice.Consume(ctx, client.Consumer{Queue: "tracking", Concurrency: 3}, client.Handle(track))
	})
	for _, f := range s.flows() {
		start(f.name, func() error { return f.run(ctx) })
	}
	<-ctx.Done()
}

func (s *Shop) charge(ctx context.Context, m *client.Message, order Order) error {
	if err := work(ctx, m); err != nil {
		return err
	}
	if order.Card == expiredCard {
		return fmt.Errorf("charging %d euros for order %d: the card has expired", order.Euros, order.Number)
	}
	invoice := Invoice{Order: order.Number, Euros: order.Euros}
	if m.AppSpecific == LargeOrder {
		invoice.Statement = client.Text(strings.Repeat(fmt.Sprintf("order %d: %s\n", order.Number, order.Item), 300))
	}
	return s.backOffice.Send(ctx, client.ToExchange("shop", "invoice.issued"), invoice)
}

// track fails once at the first step of some parcels, which holds back their later steps and no other parcel's.
func track(ctx context.Context, m *client.Message, t Tracking) error {
	if t.Parcel%3 == 0 && t.Step == parcelSteps[0] && len(m.Failures) == 0 {
		return fmt.Errorf("the carrier does not know parcel %d yet", t.Parcel)
	}
	return work(ctx, m)
}

// work takes a while, so that some messages can be seen unacknowledged.
func work(ctx context.Context, _ *client.Message) error {
	wakeup.Sleep(ctx, 100*time.Millisecond+rand.N(300*time.Millisecond))
	return ctx.Err()
}
