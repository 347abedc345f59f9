package brokertest_test

import (
	"context"
	"net"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
)

// consumeUntilKilled takes so many deliveries and then loses its connection. It returns the last one's id.
func consumeUntilKilled(t *testing.T, url, queue string, count int) (id string) {
	t.Helper()
	var socket net.Conn
	conn, err := amqp.DialConfig(url, amqp.Config{Dial: func(network, address string) (_ net.Conn, err error) {
		socket, err = new(net.Dialer).DialContext(context.Background(), network, address)
		return socket, err
	}})
	must(t, err)
	defer socket.Close()
	ch, err := conn.Channel()
	must(t, err)
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	must(t, err)
	for range count {
		id = (<-deliveries).MessageId
	}
	return id
}

func (p plain) ready(queue string) int {
	p.t.Helper()
	q, err := p.QueueDeclarePassive(queue, true, false, false, false, nil)
	must(p.t, err)
	return q.Messages
}

// leaveSuspects fills the queue q with messages that have been lost together.
func leaveSuspects(t *testing.T, url string, ids ...string) {
	p := dialPlain(t, url)
	p.declare("q", amqp.Table{"x-delivery-limit": 1})
	for _, id := range ids {
		p.send("q", amqp.Publishing{MessageId: id})
	}
	consumeUntilKilled(t, url, "q", len(ids))
	for p.ready("q") < len(ids) {
		time.Sleep(time.Millisecond)
	}
}

func TestSuspectsAreStillTriedAloneUnderANewLeader(t *testing.T) {
	t.Parallel()
	c := brokertest.NewCluster(t, 3)
	old := c.Leader()
	follower := c.URLs[(old+1)%3]
	leaveSuspects(t, follower, "poison", "a", "b")
	c.Stop(old)
	c.WaitReady()
	consumeUntilKilled(t, follower, "q", 1)
	if parked := c.Receive("q.error"); parked.ID != "poison" {
		t.Errorf("%s was parked", parked.ID)
	}
	dialPlain(t, follower).expect("q", true, "a", "b")
}

func TestAConsumerThatSettlesInBatchesIsNotStarvedBySuspects(t *testing.T) {
	t.Parallel()
	b := brokertest.New(t)
	leaveSuspects(t, b.URL, "a", "b", "c")
	p := dialPlain(t, b.URL)
	deliveries, err := p.Consume("q", "", false, false, false, false, nil)
	must(t, err)
	<-deliveries
	if ready := p.ready("q"); ready != 2 {
		t.Fatalf("%d messages wait beside the first suspect, want 2", ready)
	}
	b.Advance(10 * time.Second)
	if ready := p.ready("q"); ready != 0 {
		t.Errorf("%d messages still wait", ready)
	}
}
