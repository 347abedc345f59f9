//go:build browser

package browser

import (
	"fmt"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/client"
)

// The handlers are a stock client's. They name no cause, and each acknowledges only after all the later ones have.
func TestAConversationOfStockHandlersIsInOrder(t *testing.T) {
	t.Parallel()
	const steps, unroutable = 130, 50
	queues := []string{"c", "b", "a"}
	s := newScene(t, client.Queue{Name: "a", Journal: true}, client.Queue{Name: "b", Journal: true}, client.Queue{Name: "c", Journal: true})
	ch := s.stockChannel("/", "handlers")
	var want []string
	var held []amqp.Delivery
	for n := 1; n <= steps; n++ {
		want = append(want, strconv.Itoa(n))
		step := amqp.Publishing{CorrelationId: "talk", Type: want[n-1]}
		if n == unroutable {
			s.publishStock(ch, "nowhere", step)
			continue
		}
		s.publishStock(ch, queues[n%3], step)
		d, _, err := ch.Get(queues[n%3], false)
		s.check(err)
		held = append([]amqp.Delivery{d}, held...)
	}
	for _, d := range held {
		s.check(d.Ack(false))
	}
	s.check(ch.Close())

	s.visit("find", "by", "correlation_id", "q", "talk")
	s.sees("1–100 of 130")
	got := s.texts(".summary strong")
	s.click("Next page")
	s.sees("101–130 of 130")
	equal(t, "the steps", append(got, s.texts(".summary strong")...), want)
}

func TestACrowdedMapKeepsWhatMatters(t *testing.T) {
	t.Parallel()
	topology := []client.Declaration{
		client.Exchange{Name: "spare", Kind: client.Fanout}, client.Queue{Name: "catch-all"}, client.Binding{Exchange: "spare", Queue: "catch-all"},
	}
	for i := range 200 {
		topology = append(topology, client.Exchange{Name: fmt.Sprintf("x%03d", i), Alternate: "spare"})
	}
	s := newScene(t, topology...)
	s.visit("map")
	s.has(`[aria-label^="queue catch-all"]`)
	s.has(`[aria-label^="exchange spare"][aria-label$="+142 hidden"]`)

	s.fill("Exchange or queue to show", "X19")
	s.click("Show")
	s.sees("10 names match")
	s.fill("Exchange or queue to show", "nothing")
	s.click("Show")
	s.sees("No exchange or queue in this virtual host has nothing in its name")
	s.fill("Exchange or queue to show", "199")
	s.click("Show")
	s.sees("The neighbourhood of the exchange x199")

	s.fill("Routing key", "any")
	s.sees("It reaches catch-all")
	s.click("queue catch-all, queue")
	s.sees("The neighbourhood of the queue catch-all", "It reaches catch-all")
	s.has(".lit.queue")

	s.api("PUT", "exchanges/%2F/inner", `{"internal":true,"arguments":{"alternate-exchange":"spare"}}`)
	s.fill("Exchange", "inner")
	s.sees("A publish is refused: this exchange is internal")
	s.has(".node.fault")
	equal(t, "what is lit", s.texts(".lit"), []string{})
}
