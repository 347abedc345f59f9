package broker_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
)

func limitedTo(limits string) brokertest.Option {
	return brokertest.WithConfig(func(c *broker.Config) { c.Definitions = []byte(limits) })
}

// raceFor has several goroutines for each node try at once, and returns what they got. The rest must be refused with the text.
func raceFor[T any](t *testing.T, nodes []int, text string, try func(node int) (T, error)) (got []T) {
	var mu sync.Mutex
	var racing sync.WaitGroup
	for i := range 4 * len(nodes) {
		racing.Go(func() {
			won, err := try(nodes[i%len(nodes)])
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				got = append(got, won)
			} else if !errors.Is(err, amqp.ErrVhost) && !strings.Contains(err.Error(), text) { // the library hides why connection.open failed
				t.Errorf("got %v, want %q", err, text)
			}
		})
	}
	racing.Wait()
	return got
}

func TestLimitsAreExactAcrossNodesAndElections(t *testing.T) {
	t.Parallel()
	c := brokertest.NewCluster(t, 3, limitedTo(`{
		"users":[{"name":"guest","password":"guest","tags":["administrator"],"limits":{"max-channels":3}}],
		"vhosts":[{"name":"/","limits":{"max-connections":5}}],
		"permissions":[{"user":"guest","vhost":"/","configure":".*","write":".*","read":".*"}]}`))
	old := c.Leader()
	followers := []int{(old + 1) % 3, (old + 2) % 3}
	dial := func(node int) (*amqp.Connection, error) {
		conn, err := amqp.Dial(c.URLs[node])
		if err == nil {
			t.Cleanup(func() { _ = conn.Close() })
		}
		return conn, err
	}
	wantRoom := func(nodes []int, want int) []*amqp.Connection {
		t.Helper()
		got := raceFor(t, nodes, "connection limit", dial)
		if len(got) != want {
			t.Fatalf("%d connections were let in, want %d", len(got), want)
		}
		return got
	}
	open := wantRoom(followers, 5)
	wantRoom([]int{old}, 0)
	for _, conn := range open[:3] {
		if _, err := conn.Channel(); err != nil {
			t.Fatal(err)
		}
	}

	c.Stop(old)
	c.WaitReady()
	if _, err := open[4].Channel(); err == nil || !strings.Contains(err.Error(), "user limit of (3)") { // which ends its connection
		t.Fatalf("a fourth channel: %v", err)
	}
	if err := open[0].Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := wantRoom(followers, 2)[0].Channel(); err != nil {
		t.Fatal(err)
	}
}

func TestNodesStopWhileTheirPublishersWaitForTheRate(t *testing.T) {
	t.Parallel()
	c := brokertest.NewCluster(t, 3, limitedTo(`{
		"users":[{"name":"guest","password":"guest","tags":["administrator"]}], "vhosts":[{"name":"/","limits":{"max-publish-rate":1}}],
		"permissions":[{"user":"guest","vhost":"/","configure":".*","write":".*","read":".*"}]}`))
	leader := c.Leader()
	for _, node := range []int{(leader + 1) % 3, leader} {
		conn, err := amqp.Dial(c.URLs[node])
		if err != nil {
			t.Fatal(err)
		}
		closed := conn.NotifyClose(make(chan *amqp.Error, 1))
		ch, err := conn.Channel()
		for i := 0; i < 1000 && err == nil; i++ { // a quarter of an hour's worth
			err = ch.Publish("", "none", false, false, amqp.Publishing{})
		}
		if err != nil {
			t.Fatal(err)
		}
		c.Stop(node)
		<-closed
	}
}
