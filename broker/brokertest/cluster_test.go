package brokertest_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

// A plain is an ordinary AMQP client of one node, which fails the test at any error.
type plain struct {
	*amqp.Channel
	t      *testing.T
	closed chan *amqp.Error
}

func dialPlain(t *testing.T, url string) plain {
	t.Helper()
	conn, err := amqp.Dial(url)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	must(t, ch.Confirm(false))
	return plain{ch, t, conn.NotifyClose(make(chan *amqp.Error, 1))}
}

func (p plain) declare(queue string, arguments amqp.Table) {
	p.t.Helper()
	_, err := p.QueueDeclare(queue, true, false, false, false, arguments)
	must(p.t, err)
}

func (p plain) send(queue string, message amqp.Publishing) {
	p.t.Helper()
	confirm, err := p.PublishWithDeferredConfirm("", queue, false, false, message)
	must(p.t, err)
	if !confirm.Wait() {
		p.t.Fatalf("%s was not confirmed", message.MessageId)
	}
}

// expect gets the messages with these ids and finds no more. It returns the last.
func (p plain) expect(queue string, autoAck bool, ids ...string) (last amqp.Delivery) {
	p.t.Helper()
	for _, id := range append(ids, "") {
		d, found, err := p.Get(queue, autoAck)
		if must(p.t, err); d.MessageId != id {
			p.t.Fatalf("%s gave %q, want %q", queue, d.MessageId, id)
		} else if found {
			last = d
		}
	}
	return last
}

func (p plain) expectGoodbye() {
	p.t.Helper()
	if goodbye := <-p.closed; goodbye == nil || goodbye.Code != amqp.ConnectionForced {
		p.t.Errorf("the connection ended with %v, want 320", goodbye)
	}
}

func TestQueuesCarryOnUnderANewLeader(t *testing.T) {
	t.Parallel()
	c := brokertest.NewCluster(t, 3)
	old := c.Leader()
	follower := c.URLs[(old+1)%3]
	p := dialPlain(t, follower)
	p.declare("q", amqp.Table{"x-dedup-window": 24 * 3600_000})
	p.declare("retried", amqp.Table{"x-delivery-limit": 1})
	p.declare("audited", amqp.Table{"x-journal": true})
	_, err := p.QueueDeclare("mine", false, false, true, false, nil)
	must(t, err)
	p.send("q", amqp.Publishing{MessageId: "low"})
	p.send("q", amqp.Publishing{MessageId: "high", Priority: 9})
	p.send("q", amqp.Publishing{MessageId: "expiring", Expiration: "600000"})
	p.send("q", amqp.Publishing{MessageId: "deferred", Headers: amqp.Table{"x-ignore-until": c.Now().Add(time.Hour).UnixMilli()}})
	p.send("retried", amqp.Publishing{MessageId: "failing"})
	must(t, p.expect("retried", false, "failing").Reject(true))
	held := p.expect("retried", false, "failing")
	p.send("audited", amqp.Publishing{MessageId: "seen"})
	p.send("audited", amqp.Publishing{MessageId: "unseen"})
	p.expect("audited", true, "seen", "unseen")
	follow := func(p plain) amqp.Delivery {
		entries, err := p.Consume("audited;journal", "", false, false, false, false, amqp.Table{"x-cursor": "auditor"})
		must(t, err)
		return <-entries
	}
	must(t, follow(p).Ack(false))
	p.declare("barrier", nil) // a synchronous method waits for the ack

	c.Partition(old)
	p.send("q", amqp.Publishing{MessageId: "low"})
	c.WaitReady()
	c.Advance(30 * time.Minute)
	p.expect("q", true, "high", "low")
	c.Advance(30 * time.Minute)
	p.expect("q", true, "deferred")
	p.expect("retried", false)
	must(t, held.Reject(true))
	if parked := c.Receive("retried.error"); parked.ID != "failing" || len(parked.Failures) != 2 {
		t.Errorf("%s was parked, with the failures %v", parked.ID, parked.Failures)
	}
	_, err = p.QueueDeclarePassive("mine", false, false, true, false, nil)
	must(t, err)
	must(t, p.Close())
	if entry := follow(dialPlain(t, follower)); entry.MessageId != "unseen" {
		t.Errorf("the cursor went on from %q", entry.MessageId)
	}
}

func TestALeaderThatIsCutOffConfirmsNothingAndSaysGoodbye(t *testing.T) {
	t.Parallel()
	c := brokertest.NewCluster(t, 3)
	old := c.Leader()
	p := dialPlain(t, c.URLs[old])
	p.declare("q", nil)
	deliveries, err := p.Consume("q", "", true, false, false, false, nil)
	must(t, err)
	c.Partition(old)
	for _, size := range []int{10, 1 << 20} {
		if confirm, err := p.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{Body: make([]byte, size)}); err == nil && confirm.Wait() {
			t.Errorf("%d bytes were confirmed", size)
		}
	}
	p.expectGoodbye()
	if _, delivered := <-deliveries; delivered {
		t.Error("a message was delivered")
	}
	if c.Leader() == old {
		t.Error("the node still leads")
	}
	c.Heal()
	c.WaitReady()
	dialPlain(t, c.URLs[old]).expect("q", true)
}

func TestTheGoClientSeesOnlyPausesInARollingRestart(t *testing.T) {
	t.Parallel()
	c := brokertest.NewCluster(t, 3)
	app := c.Client()
	must(t, app.Declare(t.Context(), client.Queue{Name: "orders"}))
	bodyOf := func(n int) []byte { return bytes.Repeat([]byte{byte(n)}, 1+n%3*300_000) }
	sent := 0
	send := func() {
		must(t, app.Send(t.Context(), toOrders, bodyOf(sent)))
		sent++
	}
	for node := range 3 {
		c.Stop(node)
		for range 3 { // of which the stopped node must later fetch the packs
			send()
		}
		c.Restart(node)
		send()
		c.WaitReady()
	}
	c.Stop(c.Leader())
	for n := range sent {
		if body, err := c.Receive("orders").Body.Bytes(t.Context()); err != nil || !bytes.Equal(body, bodyOf(n)) {
			t.Fatalf("message %d has %d bytes: %v", n, len(body), err)
		}
	}
	c.ExpectNone("orders")
}

func TestGuestStaysLoopbackOnlyThroughAFollower(t *testing.T) {
	t.Parallel()
	c := brokertest.NewCluster(t, 3, brokertest.WithConfig(func(config *broker.Config) {
		config.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
	}))
	follower := (c.Leader() + 1) % 3
	for from, admitted := range map[string]bool{"127.0.0.2": true, "192.0.2.1": false} {
		// A load balancer's header is how a test on one machine gets a client from far away.
		balancer := func(network, address string) (net.Conn, error) {
			conn, err := net.Dial(network, address)
			if err == nil {
				_, err = fmt.Fprintf(conn, "PROXY TCP4 %s 127.0.0.1 40000 5672\r\n", from)
			}
			return conn, err
		}
		conn, err := amqp.DialConfig(c.URLs[follower], amqp.Config{Dial: balancer})
		if err == nil {
			must(t, conn.Close())
		}
		if (err == nil) != admitted {
			t.Errorf("AMQP from %s: %v", from, err)
		}
		web := http.Client{Transport: &http.Transport{
			DisableKeepAlives: true,
			DialContext:       func(_ context.Context, network, address string) (net.Conn, error) { return balancer(network, address) },
		}}
		for _, path := range []string{"/api/queues", "/api/cluster"} { // the leader's to answer, and the follower's
			response, err := web.Get(strings.Replace(c.HTTP[follower], "//", "//guest:guest@", 1) + path)
			must(t, err)
			must(t, response.Body.Close())
			if want := map[bool]int{true: http.StatusOK, false: http.StatusUnauthorized}[admitted]; response.StatusCode != want {
				t.Errorf("%s from %s: %s", path, from, response.Status)
			}
		}
	}
}

func TestAnUploadOutlastsItsLeader(t *testing.T) {
	t.Parallel()
	c := brokertest.NewCluster(t, 3)
	old := c.Leader()
	app, err := client.Dial(t.Context(), c.URLs[old])
	must(t, err)
	defer app.Close()
	c.Partition(old)
	stored := make(chan error, 1)
	go func() {
		_, err := app.Put(t.Context(), bytes.NewReader(make([]byte, 50_000)), time.Hour)
		stored <- err
	}()
	c.Leader()
	c.Heal()
	must(t, <-stored)
}
