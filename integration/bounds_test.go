package integration

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// fanout makes queues behind one exchange, without waiting for each.
func (c *amqpClient) fanout(queues int, arguments amqp.Table) (exchange, last string) {
	exchange = c.exchange("fanout", "fanout", nil)
	for i := range queues {
		last = c.name(fmt.Sprint(i))
		_, err := c.QueueDeclare(last, true, false, false, true, arguments)
		check(c.t, err)
		check(c.t, c.QueueBind(last, "", exchange, true, nil))
	}
	return exchange, last
}

func TestLimitOnTheCopiesOfOneCommit(t *testing.T) {
	c := connect(t)
	exchange, queue := c.fanout(100, nil)
	commit := func(messages int) func(*amqpClient) error {
		return func(c *amqpClient) error {
			check(t, c.Tx())
			for range messages {
				check(t, c.Publish(exchange, "", false, false, text("m")))
			}
			return c.TxCommit()
		}
	}
	c.refuses(406, commit(1200), "120000 copies")
	equal(t, "messages after the refusal", c.ready(queue), 0)
	check(t, commit(1000)(c.plainChannel()))
	equal(t, "messages", c.ready(queue), 1000)
}

func TestHeadersCountInEachQueueThatSearchesThem(t *testing.T) {
	t.Parallel()
	for _, arguments := range []amqp.Table{{"x-group-by": "header:key"}, {"x-queue-type": "stream"}, nil} {
		t.Run(fmt.Sprint(len(arguments), arguments["x-queue-type"]), func(t *testing.T) {
			c := connect(t)
			exchange, _ := c.fanout(30, arguments)
			commit := func(c *amqpClient) error {
				check(t, c.Tx())
				for range 10 {
					check(t, c.Publish(exchange, "", false, false, headed("m", amqp.Table{"key": strings.Repeat("k", 120_000)})))
				}
				return c.TxCommit()
			}
			if arguments == nil {
				check(t, commit(c.plainChannel()))
			} else {
				c.refuses(406, commit, "120000 copies")
			}
		})
	}
}

func TestLimitOnWhatOneCommitWrites(t *testing.T) {
	c := connect(t)
	exchange, queue := c.fanout(100, amqp.Table{"x-dedup-window": 60_000})
	c.refuses(406, func(c *amqpClient) error {
		check(t, c.Tx())
		for i := range 1000 {
			m := amqp.Publishing{MessageId: fmt.Sprint(i), Headers: amqp.Table{"x-ignore-until": int64(1) << 50}}
			check(t, c.Publish(exchange, "", false, false, m))
		}
		return c.TxCommit()
	}, "320000 records")
	purged, err := c.QueuePurge(queue, false)
	check(t, err)
	equal(t, "messages", purged, 0)
}

func TestAPurgeBesideManyHeldMessagesKeepsThoseAndNoOthers(t *testing.T) {
	const held, ready, deferred = 1500, 10_000, 3
	c := connect(t)
	queue := c.queue("q", nil)
	for i := range held + ready {
		check(t, c.Publish("", queue, false, false, text(fmt.Sprint(i))))
	}
	for range deferred {
		c.publish("", queue, headed("later", amqp.Table{"x-ignore-until": int64(1) << 50}))
	}
	holder := c.channel()
	check(t, holder.Qos(held, 0, false))
	deliveries := holder.consume(queue, nil)
	var want []string
	for i := range held {
		want = append(want, string(receive(t, deliveries, fmt.Sprint(i)).Body))
	}
	purged, err := c.QueuePurge(queue, false)
	check(t, err)
	equal(t, "purged", purged, ready+deferred)
	check(t, holder.Close())
	equal(t, "ready again", c.ready(queue), held)
	receive(t, c.consume(queue, nil), want...)
}

func TestAChannelThatClosesWithManyMessagesHandsThemBackInOrder(t *testing.T) {
	const count = 40_000
	c := connect(t)
	queue := c.queue("q", nil)
	var bodies []string
	for i := range count {
		bodies = append(bodies, fmt.Sprint(i))
		check(t, c.Publish("", queue, false, false, text(bodies[i])))
	}
	holder := c.channel()
	receive(t, holder.consume(queue, nil), bodies...)
	next := c.another().consume(queue, nil)
	check(t, holder.Close())
	receive(t, next, bodies...)
}

func TestOneAckOfManyMessagesHasActedBeforeTheNextAnswer(t *testing.T) {
	const count = 20_000
	c := connect(t)
	queue := c.queue("q", amqp.Table{"x-journal": true})
	for range count {
		check(t, c.Publish("", queue, false, false, text("m")))
	}
	var last amqp.Delivery
	deliveries := c.consume(queue, nil)
	for range count {
		last = await(t, "a delivery", deliveries)
	}
	check(t, last.Ack(true))
	equal(t, "entries", c.ready(queue+";journal"), count)
}
