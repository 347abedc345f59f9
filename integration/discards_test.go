package integration

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAFullQueueDropsItsOldestMessageOrThatOfItsLowestPriority(t *testing.T) {
	c := connect(t)
	for name, with := range map[string]struct {
		arguments amqp.Table
		want      []string
	}{
		"plain":       {amqp.Table{"x-max-length": 3}, []string{"5", "3", "4"}},
		"prioritised": {amqp.Table{"x-max-length": 3, "x-max-priority": 9}, []string{"0", "5", "2"}},
	} {
		queue := c.queue(name, with.arguments)
		for i, priority := range []uint8{9, 0, 2, 1, 0, 5} {
			c.publish("", queue, amqp.Publishing{Body: []byte(strconv.Itoa(i)), Priority: priority})
		}
		c.expect(queue, with.want...)
	}
}

func TestARejectedMessageIsNoDuplicateWhenItIsPublishedAgainAtOnce(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", amqp.Table{"x-dedup-window": 3_600_000, "x-delivery-limit": 0})
	m := amqp.Publishing{Body: []byte("m"), MessageId: "id"}
	c.publish("", queue, m)
	for _, requeue := range []bool{false, true} { // the second parks it, in a queue that must first be made
		check(t, c.get(queue).Reject(requeue))
		c.publish("", queue, m)
	}
	c.expect(queue, "m")
	c.publish("", queue, m)
	c.expect(queue)
}

func TestAMessageThatATransactionRejectsIsNoDuplicateWithinIt(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", amqp.Table{"x-dedup-window": 3_600_000})
	c.publish("", queue, amqp.Publishing{Body: []byte("first"), MessageId: "id"})
	tx := c.plainChannel()
	check(t, tx.Tx())
	check(t, tx.get(queue).Reject(false))
	for _, body := range []string{"second", "third"} {
		check(t, tx.Publish("", queue, false, false, amqp.Publishing{Body: []byte(body), MessageId: "id"}))
	}
	check(t, tx.TxCommit())
	c.publish("", queue, amqp.Publishing{Body: []byte("fourth"), MessageId: "id"})
	c.expect(queue, "second")
}

func TestAMessageThatIsPushedOutFreesItsIDForThePublishRightBehind(t *testing.T) {
	c := connect(t)
	queue := c.queue("q", amqp.Table{"x-dedup-window": 3_600_000, "x-max-length": 1})
	for i, id := range []string{"a", "b", "a", "a"} {
		check(t, c.Publish("", queue, false, false, amqp.Publishing{Body: []byte(id + strconv.Itoa(i)), MessageId: id}))
	}
	c.expect(queue, "a2")
}
