package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/client/outbox"
)

func ship(ctx context.Context, t tx, prefix string, n int) error {
	_, err := t.Exec(ctx, fmt.Sprintf("INSERT INTO %s_shipments VALUES (%d)", prefix, n))
	return err
}

func TestAHandlerChangesTheDatabaseAndSendsOnce(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		s.exec("CREATE TABLE @_shipments (n bigint)")
		s.declare(client.Queue{Name: "shipped"}, client.Queue{Name: "copies"}, client.Queue{Name: "progress"})
		consumer := client.Consumer{Queue: "orders", Concurrency: 4, RetryDelays: []time.Duration{time.Hour}}
		s.broker.Consume(s.client, consumer, outbox.Handle(s.box, "shipping", func(ctx context.Context, t tx, m *client.Message, order Order) error {
			err := errors.Join(
				ship(ctx, t, s.options.Prefix, order.N), m.Reply(ctx, order), s.client.Forward(ctx, client.ToQueue("copies"), m),
				s.client.Send(ctx, client.ToQueue("progress"), Order{N: order.N}, client.Immediately()))
			if order.N == 2 && len(m.Failures) == 0 {
				panic("not yet")
			}
			return err
		}))
		for _, n := range []int{1, 1, 1, 1, 2} {
			order := Order{n, client.Bytes(noise(5000))}
			s.check(s.client.Send(s.ctx, toOrders, order, client.WithID(fmt.Sprint("\xff", n)), client.WithReplyTo("shipped")))
		}
		s.broker.WaitIdle("orders")
		s.broker.Advance(time.Hour)
		s.broker.WaitIdle("orders")
		equal(s, "shipments", s.numbers("SELECT n FROM @_shipments ORDER BY n"), upTo(2))
		equal(s, "sent at once", len(s.take("progress")), 3)
		s.broker.ExpectNone("shipped")

		s.broker.Advance(72 * time.Hour) // the received attachments are gone
		s.flush()
		equal(s, "what the reply follows", s.broker.Receive("shipped").ReceivedID, "\xff1")
		equal(s, "shipped", s.take("shipped"), []int{2})
		equal(s, "copies", s.take("copies"), upTo(2))
	})
}

func TestTheInboxKeepsConsumersApartAndForgetsAfterItsRetention(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		handle := func(consumer, id string) (called bool) {
			s.check(s.box.Once(s.ctx, consumer, &client.Message{Envelope: client.Envelope{ID: id}}, func(context.Context, tx) error {
				called = true
				return nil
			}))
			return called
		}
		equal(s, "calls", []bool{handle("a", "1"), handle("b", "1"), handle("a", "1")}, []bool{true, true, false})
		s.broker.Advance(29 * 24 * time.Hour)
		equal(s, "calls", []bool{handle("a", "2"), handle("a", "1")}, []bool{true, false})
		s.broker.Advance(2 * 24 * time.Hour)
		equal(s, "calls", []bool{handle("a", "2"), handle("a", "1")}, []bool{false, true})
		s.wantError(s.box.Once(s.ctx, "a", &client.Message{}, nil), client.ErrInvalid)
	})
}
