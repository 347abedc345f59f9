package brokertest_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

// follow returns a function that waits for the next delivery, which must have the given id.
func (p plain) follow(queue string, prefetch int, arguments amqp.Table) func(id string) amqp.Delivery {
	must(p.t, p.Qos(prefetch, 0, false))
	deliveries, err := p.Consume(queue, "", false, false, false, false, arguments)
	must(p.t, err)
	return func(id string) (d amqp.Delivery) {
		p.t.Helper()
		select {
		case d = <-deliveries:
		case <-time.After(30 * time.Second):
		}
		if d.MessageId != id {
			p.t.Fatalf("%s gave %q, want %s", queue, d.MessageId, id)
		}
		return d
	}
}

func TestGroupsStreamsAndSchedulesGoOnThroughAnElection(t *testing.T) {
	t.Parallel()
	c := brokertest.NewCluster(t, 3)
	first := c.Leader()
	p := dialPlain(t, c.URLs[(first+1)%3])
	p.declare("grouped", amqp.Table{"x-group-by": "correlation-id"})
	p.declare("stream", amqp.Table{"x-queue-type": "stream"})
	p.declare("ticks", nil)
	send := func(id string) {
		p.send("grouped", amqp.Publishing{MessageId: id, CorrelationId: id[:1]})
		p.send("stream", amqp.Publishing{MessageId: id, Headers: amqp.Table{"x-stream-filter-value": id[:1]}})
	}
	for _, id := range []string{"a1", "b1", "a2", "a3", "a4"} {
		send(id)
	}
	must(t, c.Client().SetSchedule(t.Context(), client.Schedule{Name: "hourly", Cron: "@every 1h", To: client.ToQueue("ticks")}))
	work, read := p.follow("grouped", 10, nil), p.follow("stream", 2, amqp.Table{"x-stream-offset": "first", "x-stream-filter": "a"})
	heldWork := work("a1")
	must(t, work("b1").Ack(false))
	must(t, read("a1").Nack(false, true)) // which a reader without a cursor does not get again
	heldEntry := read("a2")
	read("a3")

	c.Stop(first)
	send("b2")
	work("b2") // and not a2, as a1 is still out
	must(t, heldWork.Ack(false))
	work("a2")
	must(t, heldEntry.Ack(false))
	if offset := read("a4").Headers["x-stream-offset"]; offset != int64(4) {
		t.Errorf("a4 has the offset %v, want 4", offset)
	}
	c.Advance(time.Hour)
	c.Receive("ticks")
	c.ExpectNone("ticks")
}
