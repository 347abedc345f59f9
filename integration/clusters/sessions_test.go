//go:build unix && planted

package clusters

import (
	"bytes"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func connect(t testing.TB, n *node, config amqp.Config) (conn *amqp.Connection) {
	t.Helper()
	eventually(t, "a connection", func() bool { conn, _ = amqp.DialConfig(n.url(), config); return conn != nil })
	t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) })
	return conn
}

func channelOf(t testing.TB, conn *amqp.Connection) *amqp.Channel {
	t.Helper()
	ch, err := conn.Channel()
	check(t, err)
	check(t, ch.Confirm(false))
	return ch
}

func openChannel(t testing.TB, n *node) *amqp.Channel {
	return channelOf(t, connect(t, n, amqp.Config{}))
}

func declare(t testing.TB, ch *amqp.Channel, queue string, arguments amqp.Table) {
	t.Helper()
	_, err := ch.QueueDeclare(queue, true, false, false, false, arguments)
	check(t, err)
}

func subscribe(t testing.TB, ch *amqp.Channel, queue string) <-chan amqp.Delivery {
	t.Helper()
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	check(t, err)
	return deliveries
}

func next[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value, ok := <-from:
		if ok {
			return value
		}
		t.Fatal("the channel has closed")
	case <-time.After(time.Minute):
		t.Fatal("nothing came")
	}
	panic("unreachable")
}

func messagesIn(n *node, queue string) int {
	q, err := get[struct{ Messages int }](n, "/api/queues/%2F/"+queue)
	if err != nil {
		return -1
	}
	return q.Messages
}

func TestANodeWithoutALeaderSendsItsClientsAway(t *testing.T) {
	t.Parallel()
	f := newFleet(t, binary(t), 3)
	lonely := f.leader()
	conn := connect(t, lonely, amqp.Config{Heartbeat: 2 * time.Second})
	closed, ch := conn.NotifyClose(make(chan *amqp.Error, 1)), channelOf(t, connect(t, lonely, amqp.Config{Heartbeat: time.Minute}))
	var sent atomic.Int64
	began := time.Now()
	f.net.hold(alone(lonely))
	go func() {
		for ch.Publish("", "nowhere", false, false, amqp.Publishing{Body: largeBody()}) == nil {
			sent.Add(int64(len(largeBody())))
		}
	}()
	if err := next(t, closed); err.Code != amqp.ConnectionForced || !strings.Contains(err.Reason, "no leader for 10s") || time.Since(began) < 10*time.Second {
		t.Errorf("closed after %s with %v", time.Since(began), err)
	}
	if sent.Load() > 256<<20 {
		t.Errorf("the node took %d bytes that it could not pass on", sent.Load())
	}
}

func TestALateAckNeverSettlesAnotherConsumersDelivery(t *testing.T) {
	t.Parallel()
	f := newFleet(t, binary(t), 3)
	leader := f.leader()
	away := f.others(leader)[0]
	slow, rival := openChannel(t, away), openChannel(t, leader)
	declare(t, rival, "q", amqp.Table{"x-retry-delays": "1h"}) // so a failed attempt would not come back
	check(t, publishAll(rival, "q", smallBody, "job"))
	first := next(t, subscribe(t, slow, "q"))
	rivals := subscribe(t, rival, "q")

	f.net.hold(alone(away))
	second := next(t, rivals)
	if !second.Redelivered {
		t.Error("what a silent node held came back with no flag")
	}
	check(t, first.Ack(false))
	f.net.heal()
	declare(t, slow, "after-the-ack", nil)
	if count := messagesIn(leader, "q"); count != 1 {
		t.Errorf("after the late ack the queue has %d messages", count)
	}
	check(t, second.Ack(false))
	eventually(t, "the rival's ack to count", func() bool { return messagesIn(leader, "q") == 0 })
}

// A gatedConn stops reading after so many bytes, until it is opened.
type gatedConn struct {
	net.Conn
	left          atomic.Int64
	reached, open chan struct{}
}

func (c *gatedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if left := c.left.Add(-int64(n)); left <= 0 && left+int64(n) > 0 {
		close(c.reached)
		<-c.open
	}
	return n, err
}

func hugeBody(string) []byte { return bytes.Repeat(largeBody(), 40) }

func TestAFollowerSendsALargeBodyFromItsOwnPackAndThroughAnElection(t *testing.T) {
	t.Parallel()
	f := newFleet(t, binary(t), 3)
	leader := f.leader()
	follower, ch := f.others(leader)[0], openChannel(t, leader)
	declare(t, ch, "q", nil)
	check(t, publishAll(ch, "q", hugeBody, "first", "second"))
	eventually(t, "every node to have the packs", func() bool {
		return len(packsOf(follower)) == 2 && len(packsOf(f.others(leader)[1])) == 2 && len(packsOf(leader)) == 2
	})
	size := int64(len(hugeBody("")))
	gate := &gatedConn{reached: make(chan struct{}), open: make(chan struct{})}
	gate.left.Store(size + 1<<20)
	reader := channelOf(t, connect(t, follower, amqp.Config{Heartbeat: time.Minute, Dial: func(network, address string) (_ net.Conn, err error) {
		gate.Conn, err = net.Dial(network, address)
		return gate, err
	}}))
	before := f.net.betweenNodes.Load()
	deliveries := subscribe(t, reader, "q")
	next(t, deliveries)
	if sent := f.net.betweenNodes.Load() - before; sent > size/20 {
		t.Errorf("the nodes sent each other %d bytes for a body of %d", sent, size)
	}
	<-gate.reached
	f.kill(leader)
	f.leader()
	close(gate.open)
	d := next(t, deliveries)
	check(t, judge(d, "second", hugeBody("")))
	check(t, d.Ack(true))
	eventually(t, "the acks to count", func() bool { return messagesIn(follower, "q") == 0 })
}

// A cutConn calls cut once so many bytes have been written.
type cutConn struct {
	net.Conn
	left int
	cut  func()
}

func (c *cutConn) Write(p []byte) (int, error) {
	if c.left > 0 && c.left <= len(p) {
		c.cut()
	}
	c.left -= len(p)
	return c.Conn.Write(p)
}

func TestABodyTooLargeForMemoryIsSentAgainToTheNextLeader(t *testing.T) {
	t.Parallel()
	f := newFleet(t, binary(t), 3)
	leader := f.leader()
	body := func(string) []byte { return bytes.Repeat(largeBody(), 80) }
	ch := channelOf(t, connect(t, f.others(leader)[0], amqp.Config{Heartbeat: time.Minute, Dial: func(network, address string) (net.Conn, error) {
		conn, err := net.Dial(network, address)
		return &cutConn{conn, 90 << 20, func() { f.kill(leader) }}, err
	}}))
	declare(t, ch, "q", nil)
	check(t, publishAll(ch, "q", body, "big"))
	d, _, err := ch.Get("q", true)
	check(t, err)
	check(t, judge(d, "big", body("")))
	if d.MessageCount != 0 {
		t.Errorf("%d more copies are stored", d.MessageCount)
	}
}
