//go:build browser

package browser

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

func TestACountOfUnroutableMessagesLeadsToTheirFates(t *testing.T) {
	t.Parallel()
	s := newScene(t, client.Exchange{Name: "front"}, client.Queue{Name: "brief", Arguments: arguments{"x-max-length": 0, "x-dead-letter-exchange": "front"}})
	s.visit("exchange", "name", "front")
	s.click("Publish")
	s.fill("Routing key", "wrong")
	s.click("Publish")
	s.sees("No queue took the message")
	s.click("Cancel", "See what became of them")
	s.sees("What became of 1 unroutable message", "Returned to a publisher", "wrong")
	s.misses("Nothing was discarded")

	s.send("brief", "", client.WithID("letter-1"))
	s.check(s.client.Send(t.Context(), client.ToExchange("front", "typo"), "", client.AllowUnroutable()))
	s.sees("Dead letters with no route", "letter-1", "typo")
	s.fill("Search by name, key or id", "LETTER")
	s.misses("unroutable\tfront")
	equal(t, "what has the id", s.texts("tbody .badge"), []string{"over-limit"})
	s.fill("Search by name, key or id", "typ")
	s.misses("letter-1")
	equal(t, "what has the key", s.texts("tbody .badge"), []string{"unroutable"})

	s.visit("discards", "reason", "expired")
	s.sees("No discard has the reason expired")
	ann := s.logInAs("ann", "management", "^own$")
	ann.visit("discards")
	ann.sees("No discard that you may see", "2 discards at queues or exchanges that you have no permission to read")
}

func TestKeptUnroutableMessagesAreALinkAway(t *testing.T) {
	t.Parallel()
	b := brokertest.New(t, brokertest.WithConfig(func(c *broker.Config) { c.KeepUnroutable = true }))
	s := &scene{asGuest(t, b.HTTP), b, b.Client()}
	s.sees("Nothing needs attention")
	s.check(s.client.Send(t.Context(), client.ToExchange("amq.topic", "typo"), "", client.AllowUnroutable(), client.WithType("Stray")))
	s.visit("discards", "exchange", "amq.topic")
	s.click("cloakroom.unroutable")
	s.sees("Stray")
}

func TestFindAndConnectionsLookBeyondOneVirtualHost(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.api("PUT", "vhosts/other", "{}")
	s.api("PUT", "vhosts/unused", "{}")
	s.api("PUT", "queues/other/work", "{}")
	ch := s.stockChannel("other", "billing worker")
	s.publishStock(ch, "work", amqp.Publishing{MessageId: "abroad", Type: "Parcel"})
	s.visit("find", "q", "abroad")
	s.sees("but in another virtual host", "Parcel", "in other")

	for range 101 {
		s.publishStock(ch, "nowhere", amqp.Publishing{})
	}
	s.visit("find", "q", "lost")
	s.sees("Not found", "The log of discards no longer has 1 discard")

	s.visit("connections", "vhost", "unused")
	s.sees("No connection in this virtual host")
	s.click("Show them")
	s.sees("billing worker", "Cloakroom")
	s.fill("Search by name, user or address", "nobody")
	s.sees("No connections match")
	s.fill("Search by name, user or address", "BILLING")
	s.sees("billing worker")
	equal(t, "connections with the name", len(s.texts("tbody tr")), 1)
	s.fill("Search by name, user or address", "guest")
	s.has("tbody tr:nth-child(2)")
}
