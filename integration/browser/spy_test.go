//go:build browser

package browser

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/cloakroom-mq/cloakroom/client"
)

func TestSpyFollowsFiltersReplaysAndStepsToTheCause(t *testing.T) {
	s := newScene(t, client.Queue{Name: "orders", Journal: true}, client.Queue{Name: "invoices", Journal: true})
	s.visit("spy", "name", "invoices")
	s.sees("The journal is empty")

	s.broker.Consume(s.client, client.Consumer{Queue: "orders"}, client.HandleAny(func(ctx context.Context, m *client.Message) error {
		return s.client.Send(ctx, client.ToQueue("invoices"), "", client.WithType("Invoice of "+m.Type), client.WithAppSpecific(m.AppSpecific))
	}))
	s.send("orders", "", client.WithType("Coat"), client.WithAppSpecific(7), client.WithID("coat-1"))
	s.send("orders", "", client.WithType("Hat"))
	s.broker.Receive("invoices")
	s.broker.Receive("invoices")
	s.sees("Invoice of Coat", "Invoice of Hat")

	s.fill("Tags, such as 1, 7", "7")
	s.misses("Invoice of Hat")
	s.click("Invoice of Coat", "Go to its cause")
	s.sees("from orders")
	s.click("What it caused")
	s.sees("from invoices")
	s.click("Replay", "Replay")
	equal(t, "what was replayed", s.broker.Receive("invoices").Type, "Invoice of Coat")
	s.sees("Replayed 1 message.")
	s.press(kb.Escape)
	s.sees("Spy on")
	s.has("tbody tr:nth-child(2)")

	s.visit("find", "q", "coat-1")
	equal(t, "what was found", s.texts(".summary strong"), []string{"Coat"})
}

func TestSpyLooksBackWithoutGaps(t *testing.T) {
	s := newScene(t, client.Queue{Name: "events", Journal: true})
	s.broker.Consume(s.client, client.Consumer{Queue: "events", Prefetch: 200}, client.HandleAny(ignore))
	// The tagged entries are dense, and lie far behind the end.
	s.flood("events", 900, client.WithAppSpecific(1))
	s.flood("events", 1100)
	s.broker.WaitIdle("events")

	s.visit("spy", "name", "events", "tags", "1")
	s.click("Show older entries")
	s.has("tbody tr:nth-child(75)")
	var want []string
	for n := 900; n > 825; n-- {
		want = append(want, fmt.Sprint(n))
	}
	equal(t, "the entries", s.texts("tbody td:first-child"), want)
}

func TestASpyOnNoQueueDoesNotLookLive(t *testing.T) {
	s := newScene(t)
	s.visit("spy", "name", "absent")
	s.sees("This does not exist")
	s.misses("Live")
}

func TestAnOvertakenCursorNeedsAttentionAndIsDeleted(t *testing.T) {
	s := newScene(t, client.Queue{Name: "orders", Journal: true, Arguments: arguments{"x-journal-max-age": 60_000}})
	s.send("orders", "")
	s.broker.Receive("orders")
	for _, err := range s.client.Journal("orders").Follow(t.Context(), client.Spy{Cursor: markup}) {
		s.check(err)
		break
	}
	s.broker.Advance(time.Hour)

	s.visit("")
	s.sees("Entries missed")
	s.click("Cursors")
	s.sees(markup, "1 entry")
	s.click("Delete the cursor "+markup, "Delete")
	s.sees("Deleted.")
	equal(t, "the cursors", s.api("GET", "journals/%2F/orders/cursors", ""), "[]")
}
