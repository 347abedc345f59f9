//go:build browser

package browser

import (
	"fmt"
	"testing"

	"github.com/cloakroom-mq/cloakroom/client"
)

func TestMapMarksFaultsAndTracesAChain(t *testing.T) {
	s := newScene(t,
		client.Exchange{Name: "front", Kind: client.Topic, Alternate: "sorter"},
		client.Exchange{Name: "sorter", Kind: client.Headers, Alternate: "absent"},
		client.Exchange{Name: "ping", Alternate: "pong"}, client.Exchange{Name: "pong", Alternate: "ping"},
		client.Exchange{Name: "self", Alternate: "self"},
		client.Queue{Name: "orders"}, client.Queue{Name: "urgent"},
		client.Binding{Exchange: "front", Key: "order.*", Queue: "orders"},
		client.Binding{Exchange: "sorter", Queue: "urgent", Arguments: arguments{"x-match": "all", "level": 9}},
	)
	s.visit("map")
	s.has(`[aria-label^="exchange ping"][aria-label*="Loop"][aria-label*="Dead end"]`)
	s.has(`.missing[aria-label^="exchange absent"]`)

	s.fill("Exchange", "front")
	s.fill("Routing key", "order.new")
	s.sees("It reaches orders")
	s.has(".lit.queue")
	equal(t, "the lit nodes", s.texts(".node.lit .title"), []string{"front", "orders"})

	s.fill("Routing key", "other")
	s.sees("an alternate is missing", "front hands it to its alternate, sorter")
	s.has(".node.missing.fault")

	s.click("Add")
	s.fill("Headers: name", "level")
	s.choose("Headers: type", "number")
	s.fill("Headers: value", "9")
	s.sees("It reaches urgent")
	s.has(".lit.queue")
	equal(t, "the lit edges", len(s.texts(".edge.lit")), 2)
	s.click("No binding of front matches")
	equal(t, "the lit edges at the first step", len(s.texts(".edge.lit")), 0)

	s.fill("Exchange", "ping")
	s.sees("the alternates form a loop")
	s.broker.ExpectNone("orders")
	s.broker.ExpectNone("urgent")
}

func TestLargeMapShowsANeighbourhood(t *testing.T) {
	topology := []client.Declaration{client.Exchange{Name: "hub"}}
	for i := range 100 {
		name := fmt.Sprintf("q%02d", i)
		topology = append(topology, client.Queue{Name: name}, client.Binding{Exchange: "hub", Key: name, Queue: name})
	}
	s := newScene(t, topology...)
	s.visit("map")
	s.sees("The neighbourhood of the exchange hub", "60 of its 101 objects")
	equal(t, "the nodes", len(s.texts(".node")), 60)

	s.fill("Routing key", "q99")
	s.has(`.lit[aria-label^="queue q99"]`)

	s.fill("Exchange or queue to show", "q98")
	s.click("Show")
	s.sees("The neighbourhood of the queue q98")
	s.has(".lit.queue")
	equal(t, "the nodes, with those of the trace", s.texts(".node .title"), []string{"hub", "q98", "q99"})
}

func TestATraceAsksForTheHashedProperty(t *testing.T) {
	s := newScene(t,
		client.Exchange{Name: "spread", Kind: client.ConsistentHash, Arguments: arguments{"hash-property": "message_id"}},
		client.Queue{Name: "left"}, client.Binding{Exchange: "spread", Key: "1", Queue: "left"},
		client.Queue{Name: "right"}, client.Binding{Exchange: "spread", Key: "1", Queue: "right"},
	)
	s.visit("map")
	s.fill("Exchange", "spread")
	s.sees("hashes the property message_id", "Hashed property")
	for id, queue := range map[string]string{"order-2": "left", "order-1": "right"} {
		s.fill("Hashed property", id)
		s.sees("It reaches " + queue)
	}
}
