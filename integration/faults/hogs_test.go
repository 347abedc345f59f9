//go:build linux && endurance

package faults

import (
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

// A deafConn stops reading when told to, until it is closed.
type deafConn struct {
	net.Conn
	deaf   atomic.Bool
	closed chan struct{}
}

func (c *deafConn) Read(p []byte) (int, error) {
	if c.deaf.Load() {
		<-c.closed
	}
	return c.Conn.Read(p)
}

func dialDeaf(t *testing.T, d *daemon.Daemon) (*deafConn, *amqp.Channel) {
	socket, err := net.Dial("tcp", d.Address)
	check(t, err)
	deaf := &deafConn{Conn: socket, closed: make(chan struct{})}
	t.Cleanup(func() { _ = socket.Close(); close(deaf.closed) })
	conn, err := amqp.DialConfig(d.URL(), amqp.Config{Dial: func(_, _ string) (net.Conn, error) { return deaf, nil }})
	check(t, err)
	ch, err := conn.Channel()
	check(t, err)
	return deaf, ch
}

// expectUnharmed requires that other clients are served, and that the heap is under a bound.
func expectUnharmed(t *testing.T, d *daemon.Daemon, idleMiB, moreMiB float64) {
	t.Helper()
	_, ch := dial(t, d, "bystander")
	l := newLedger()
	l.fill(t, ch, 20, assorted("bystander"))
	l.settle(t, d, "bystander")
	grown := heapMiB(t, d) - idleMiB
	if t.Logf("the heap has grown by %.0f MiB", grown); grown > moreMiB {
		t.Errorf("that is over %.0f MiB", moreMiB)
	}
}

func heapMiB(t *testing.T, d *daemon.Daemon) float64 {
	expectHTTP(t, d, http.StatusOK, http.MethodGet, "/debug/pprof/heap?gc=1", "")
	return figure(t, []byte(expectHTTP(t, d, http.StatusOK, http.MethodGet, "/metrics", "")), "go_memstats_heap_alloc_bytes") / (1 << 20)
}

func TestClientsThatNeverReadHoldLittle(t *testing.T) {
	t.Parallel()
	d := binary(t).Start(t)
	idle := heapMiB(t, d)
	_, ch := dial(t, d, "q", "requests")
	for range 10 {
		deaf, consumer := dialDeaf(t, d)
		_, err := consumer.Consume("q", "", true, false, false, false, nil)
		check(t, err)
		deaf.deaf.Store(true)
	}
	newLedger().fill(t, ch, 40_000, all("q", 4000))

	// Direct replies are not stored, so those for a client that is 32 MiB behind are dropped.
	deaf, asker := dialDeaf(t, d)
	_, err := asker.Consume("amq.rabbitmq.reply-to", "", true, false, false, false, nil)
	check(t, err)
	check(t, asker.Publish("", "requests", false, false, amqp.Publishing{ReplyTo: "amq.rabbitmq.reply-to"}))
	deaf.deaf.Store(true)
	newLedger().fill(t, ch, 20_000, all(get(t, ch, "requests").ReplyTo, 4000))
	contains(t, expectHTTP(t, d, http.StatusOK, http.MethodGet, "/api/discards", ""), "amq.rabbitmq.reply-to")
	expectUnharmed(t, d, idle, 160) // of the 230 MiB that were sent; the log's cache is part of it
}

func TestAClientThatNeverAcksGetsNoMoreThanItsLimit(t *testing.T) {
	t.Parallel()
	const limit = 250_000
	d := binary(t).Start(t)
	idle := heapMiB(t, d)
	_, ch := dial(t, d, "q")
	_, hog := dial(t, d)
	deliveries, err := hog.Consume("q", "", false, false, false, false, nil)
	check(t, err)
	for range limit {
		check(t, ch.Publish("", "q", false, false, amqp.Publishing{}))
	}
	publish(t, ch, "q", amqp.Publishing{MessageId: "one more"})
	for range limit {
		await(t, "a delivery", deliveries)
	}
	if got := get(t, ch, "q"); got.MessageId != "one more" {
		t.Errorf("got %q", got.MessageId)
	}
	expectUnharmed(t, d, idle, 128) // about 500 bytes for each, with the log's cache and what no checkpoint has written
	if _, _, err := hog.Get("q", false); err == nil || !strings.Contains(err.Error(), "250000") {
		t.Errorf("Get = %v", err)
	}
}

func TestClientsThatNeverAckShareOneLimit(t *testing.T) {
	t.Parallel()
	const each, free = 250_000, 1000
	d := binary(t).Start(t)
	_, ch := dial(t, d, "q")
	for _, share := range []int{each, each, free} {
		_, hog := dial(t, d)
		deliveries, err := hog.Consume("q", "", false, false, false, false, nil)
		check(t, err)
		for range share {
			check(t, ch.Publish("", "q", false, false, amqp.Publishing{}))
		}
		for range share {
			await(t, "a delivery", deliveries)
		}
	}
	publish(t, ch, "q", amqp.Publishing{MessageId: "one more"})
	if got := get(t, ch, "q"); got.MessageId != "one more" {
		t.Errorf("got %q", got.MessageId)
	}
}

func TestClientsThatNeverCommitShareOneLimit(t *testing.T) {
	t.Parallel()
	d := binary(t).Start(t)
	idle := heapMiB(t, d)
	dial(t, d, "q")
	var (
		hogs    sync.WaitGroup
		refused atomic.Int32
	)
	for range 10 {
		conn, _ := dial(t, d)
		ch, err := conn.Channel()
		check(t, err)
		check(t, ch.Tx())
		closed := ch.NotifyClose(make(chan *amqp.Error, 1))
		hogs.Go(func() {
			for range 9000 { // about 40 MiB, which is within a connection's own limit
				_ = ch.Publish("", "q", false, false, amqp.Publishing{Body: bodyOf(0, 4000)})
			}
			if ch.Qos(1, 0, false) != nil && strings.Contains((<-closed).Reason, "256 MiB") {
				refused.Add(1)
			}
		})
	}
	if hogs.Wait(); refused.Load() == 0 {
		t.Error("no transaction was refused")
	}
	expectUnharmed(t, d, idle, 400)
}
