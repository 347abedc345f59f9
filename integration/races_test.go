package integration

import (
	"fmt"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const raceRounds = 60

// raceDeletion deletes an empty queue beside other, and reports whether that was allowed.
func raceDeletion(deleter *amqpClient, queue string, other func()) (deleted bool) {
	ch := deleter.plainChannel()
	defer ch.Close()
	var deletion sync.WaitGroup
	deletion.Go(func() {
		_, err := ch.QueueDelete(queue, false, true, false)
		deleted = err == nil
	})
	other()
	deletion.Wait()
	return deleted
}

func TestAPublishThatRacesItsQueuesDeletionIsStoredOrReturned(t *testing.T) {
	c := connect(t)
	deleter := c.another()
	for round := range raceRounds {
		queue := c.queue(fmt.Sprint(round), nil)
		deleted := raceDeletion(deleter, queue, func() { equal(t, "confirmed", c.offer("", queue, text("m")), true) })
		equal(t, "returned", len(c.returns) > 0, deleted)
		if deleted {
			<-c.returns
		} else {
			c.expect(queue, "m")
		}
	}
}

func TestAPublishThatRacesItsQueuesDeletionKeepsItsOrderAtTheAlternate(t *testing.T) {
	c := connect(t)
	deleter := c.another()
	spare, kept := c.sink("spare")
	exchange := c.exchange("x", "direct", amqp.Table{"alternate-exchange": spare})
	for round := range raceRounds {
		queue := c.boundQueue(fmt.Sprint(round), exchange, fmt.Sprint(round))
		if raceDeletion(deleter, queue, func() {
			for _, body := range []string{"1", "2", "3"} {
				check(t, c.Publish(exchange, fmt.Sprint(round), true, false, text(body)))
			}
			c.publish(exchange, fmt.Sprint(round), text("4"))
		}) {
			queue = kept
		}
		c.expect(queue, "1", "2", "3", "4")
	}
}

func TestASpentMessageThatRacesItsDeadLetterQueuesDeletionIsParked(t *testing.T) {
	c := connect(t)
	deleter := c.another()
	work := c.queue("work", amqp.Table{"x-delivery-limit": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": c.name("dead")})
	for range raceRounds {
		to := c.queue("dead", nil)
		c.send(work, "m")
		d := c.get(work)
		if raceDeletion(deleter, to, func() { check(t, d.Nack(false, true)) }) {
			to = work + ".error"
		}
		c.ready(work) // which waits for what the channel has sent
		c.expect(to, "m")
	}
}
