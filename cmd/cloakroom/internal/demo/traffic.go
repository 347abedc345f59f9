package demo

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// A flow sends one kind of message, the first at once.
type flow struct {
	name  string
	every time.Duration
	send  func(ctx context.Context, n int) error
}

func (f flow) run(ctx context.Context) error {
	start := time.Now()
	for n := 0; ; n++ {
		if err := f.send(ctx, n); err != nil {
			return err
		}
		// Trade comes in waves, which gives the charts a shape.
		busy := 1 + 0.6*math.Sin(time.Since(start).Seconds()/7)
		if !wakeup.Sleep(ctx, time.Duration(float64(f.every)/busy)) {
			return ctx.Err()
		}
	}
}

func (s *Shop) flows() []flow {
	c := s.storefront
	note := func(exchange, key, kind string, options ...client.SendOption) func(context.Context, int) error {
		return func(ctx context.Context, n int) error {
			return c.Send(ctx, client.ToExchange(exchange, key), map[string]int{"order": 1000 + n}, append(options, client.WithType(kind))...)
		}
	}
	return []flow{
		{"orders", 300 * time.Millisecond, s.order},
		{"parcels", 500 * time.Millisecond, s.parcel},
		{"scans", 8 * time.Second, s.scan},
		{"reminders", 2 * time.Second, note("shop", "reminder.review", "Reminder", client.WithDelay(45*time.Second))},
		{"refunds", 6 * time.Second, note("shop", "refund.card", "Refund")},
		{"vouchers", 5 * time.Second, note("shop", "voucher.redeemed", "Voucher")},
		{"misspelt receipts", 20 * time.Second, note("tills", "reciept", "Receipt", client.AllowUnroutable())},
	}
}

func (s *Shop) order(ctx context.Context, n int) error {
	items := []string{"umbrella", "wool coat", "felt hat", "silk scarf", "walking stick", "leather gloves"}
	order := Order{Number: 1000 + n, Item: items[rand.N(len(items))], Quantity: 1 + rand.N(3), Euros: 10 + rand.N(200), Card: "valid"}
	options := []client.SendOption{client.WithCorrelationID(fmt.Sprint("order-", order.Number)), client.WithHeader("channel", "web")}
	if n%6 == 0 {
		order.Euros += 500
		options = append(options, client.WithAppSpecific(LargeOrder))
	}
	// An error queue has no limit, so only the first few minutes have these.
	if n%50 == 1 && n < 1000 {
		order.Card = expiredCard
	}
	return s.storefront.Send(ctx, client.ToExchange("shop", "order.placed"), order, options...)
}

var parcelSteps = [...]string{"packed", "collected", "sorted", "delivered"}

func (s *Shop) parcel(ctx context.Context, n int) error {
	t := Tracking{Parcel: 300 + n/len(parcelSteps), Step: parcelSteps[n%len(parcelSteps)]}
	return s.storefront.Send(ctx, client.ToExchange("shop", "parcel."+t.Step), t, client.WithHeader("parcel", t.Parcel))
}

// scan sends a body that is far over the inline threshold.
func (s *Shop) scan(ctx context.Context, n int) error {
	var body []byte
	for shelf := 0; len(body) < 2<<20; shelf++ {
		body = fmt.Appendf(body, "stocktake %d, shelf %05d: %d in stock\n", n+1, shelf, rand.N(90))
	}
	return s.storefront.Send(ctx, client.ToExchange("shop", "scan.stocktake"), body,
		client.WithEnvelope(client.Envelope{Type: "Stocktake", ContentType: "text/plain"}))
}
