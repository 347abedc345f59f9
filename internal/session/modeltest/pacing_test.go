package modeltest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// One entry is applied in one hold of the lock, so these tests look at how much any entry holds.

func deadLettersTo(exchange, key string, arguments field.Table) field.Table {
	return arguments.Append("x-dead-letter-exchange", field.String(exchange)).Append("x-dead-letter-routing-key", field.String(key))
}

func (c *client) define(d *state.Define) {
	c.t.Helper()
	check(c.t, c.node.admin.Leader.Define(func(*state.Machine) (*state.Define, error) { return d, nil }))
}

// fanOut binds queues named 0, 1 and so on to amq.fanout.
func (c *client) fanOut(queues int, arguments field.Table) {
	var d state.Define
	for i := range queues {
		d.Queues = append(d.Queues, state.QueueDef{VHost: "/", Name: fmt.Sprint(i), Durable: true, Arguments: arguments})
		d.Bindings = append(d.Bindings, state.Binding{VHost: "/", Source: "amq.fanout", Destination: fmt.Sprint(i)})
	}
	c.define(&d)
}

func (c *client) send(exchange, key, body string) {
	c.t.Helper()
	var p message.Properties
	check(c.t, c.channel.BeginPublish(exchange, key, false, uint64(len(body)), p.Append(nil)))
	c.channel.WriteBody([]byte(body))
	check(c.t, c.channel.EndPublish())
}

func (c *client) requireReady(queue string, want int64) {
	c.t.Helper()
	status, err := c.session.FindQueue(queue)
	check(c.t, err)
	if status.Ready != want {
		c.t.Errorf("%s has %d messages, not %d", queue, status.Ready, want)
	}
}

func (c *client) requireEntriesOfAtMost(commands int64, during func()) {
	c.t.Helper()
	c.settle()
	c.node.mostCommands.Store(0)
	during()
	c.settle()
	if most := c.node.mostCommands.Load(); most > commands {
		c.t.Errorf("one entry had %d commands", most)
	}
}

func TestWhatManyFullQueuesRefuseIsDeadLetteredInSlicesAndInOrder(t *testing.T) {
	t.Parallel()
	const queues = 4000
	c := startNode(t).connect()
	c.declare("dead", nil)
	c.fanOut(queues, deadLettersTo("", "dead", table("x-max-length", field.Int64(0)).Append("x-overflow", field.String("reject-publish-dlx"))))
	c.requireEntriesOfAtMost(queues-1, func() {
		c.send("amq.fanout", "", "first")
		c.send("amq.fanout", "", strings.Repeat("large", inlineThreshold))
		c.requireReady("dead", 2*queues)
	})
	for i, d := range c.fetch("dead", queues+1, nil) {
		if first := string(d.Body) == "first"; first != (i < queues) {
			t.Fatalf("dead letter %d is %.10q", i, d.Body)
		}
	}
}

func TestQueuesThatEndTogetherAreRemovedInSlices(t *testing.T) {
	t.Parallel()
	const queues = 300
	c := startNode(t).connect()
	leaving := c.node.connect()
	for i := range queues {
		_, err := c.session.DeclareQueue(state.QueueDef{Name: fmt.Sprint(i), AutoDelete: true}, false)
		check(t, err)
		check(t, leaving.channel.Consume(session.ConsumeRequest{Queue: fmt.Sprint(i)}))
	}
	c.requireEntriesOfAtMost(queues/4, func() {
		leaving.session.Close(false)
		c.node.machine.Lock()
		defer c.node.machine.Unlock()
		if left := len(c.node.machine.Queues); left > 0 {
			t.Errorf("%d queues outlived the close", left)
		}
	})
}

// bindCostly returns a key whose way from amq.topic to the queue takes thousands of steps.
func (c *client) bindCostly(queue string) string {
	c.declare(queue, nil)
	c.define(&state.Define{Bindings: []state.Binding{{VHost: "/", Source: "amq.topic", Destination: queue, Key: strings.Repeat("#.a.", 60) + "#"}}})
	return strings.Repeat("a.", 120)
}

func TestLimitOnTheRoutingOfOneCommit(t *testing.T) {
	t.Parallel()
	c := startNode(t).connect()
	key := c.bindCostly("q")
	c.openChannel(2)
	check(t, c.channel.Transact())
	for range 2000 {
		c.send("amq.topic", key, "m")
	}
	if err := c.channel.Commit(); err == nil || !strings.Contains(err.Error(), "limit of 4000000 steps") {
		t.Errorf("the commit answered %v", err)
	}
	c.requireReady("q", 0)
}

func TestDeadLettersThatAreCostlyToRouteGoInSmallSlices(t *testing.T) {
	const messages = 400
	for name, kill := range map[string]func(*client){
		"expired": func(c *client) { c.jump(5000) },
		"rejected": func(c *client) {
			c.fetch("work", messages, nil)
			check(c.t, c.channel.Nack(0, true, false))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startNode(t).connect()
			c.declare("work", deadLettersTo("amq.topic", c.bindCostly("dead"), table("x-message-ttl", field.Int64(1000))))
			for range messages {
				c.send("", "work", "m")
			}
			c.requireEntriesOfAtMost(messages/2, func() { kill(c) })
			c.requireReady("dead", messages)
		})
	}
}

func TestGetAnswersWhileTheDiskHasNoRoomForADeadLetter(t *testing.T) {
	t.Parallel()
	c := startNode(t).connect()
	c.declare("dead", nil)
	c.fanOut(2, deadLettersTo("", "dead", table("x-message-ttl", field.Int64(1000))))
	c.send("amq.fanout", "", "m")
	c.node.diskIsLow.Store(true)
	c.settle()
	c.jump(5000)
	c.requireBodies(c.get("0", true))
	c.requireReady("dead", 0)
	c.node.diskIsLow.Store(false)
	c.jump(5000)
	c.requireReady("dead", 2)
}

func TestSpiesThatOneTurnDoesNotReachAreServedLater(t *testing.T) {
	t.Parallel()
	const spies = 100
	c := startNode(t).connect()
	c.declare("work", table("x-journal", field.Bool(true)))
	var tags []field.Value
	for tag := range int64(256) {
		tags = append(tags, field.Int64(tag))
	}
	for range spies {
		check(t, c.channel.Consume(session.ConsumeRequest{Queue: "work;journal", NoAck: true, Arguments: table("x-app-specific", field.Array(tags...))}))
	}
	c.publish("work", message.Properties{}, "m")
	got := len(c.get("work", true)) - 1
	for range spies {
		got += len(c.received())
	}
	if got != spies {
		t.Errorf("%d of %d spies got the entry", got, spies)
	}
}

func TestTheReadersOfManyStreamsAreServedInSlices(t *testing.T) {
	t.Parallel()
	const streams = 60
	c := startNode(t).connect()
	c.fanOut(streams, table("x-queue-type", field.String("stream")))
	var values []field.Value
	for value := range 256 {
		values = append(values, field.String(fmt.Sprint(value)))
	}
	arguments := table("x-stream-filter", field.Array(values...)).Append("x-stream-match-unfiltered", field.Bool(true))
	check(t, c.channel.Prefetch(1, false))
	for i := range streams {
		check(t, c.channel.Consume(session.ConsumeRequest{Queue: fmt.Sprint(i), Arguments: arguments}))
	}
	c.send("amq.fanout", "", "m")
	if got := len(c.received()); got != streams || c.beforeAnswer > streams/2 {
		t.Errorf("%d of %d readers got the message, %d of them in one flush", got, streams, c.beforeAnswer)
	}
}

func TestALeaderThatIsCutOffWhileItTakesOverGivesUp(t *testing.T) {
	t.Parallel()
	c := startNode(t).connect()
	_, err := c.session.DeclareQueue(state.QueueDef{Name: "for the next leader to remove"}, true)
	check(t, err)
	c.node.admin.Leader.Close()
	cutOff := &spell{term: c.node.term + 1, committed: make(chan [][]byte, 1024), done: make(chan struct{})}
	go func() {
		<-cutOff.committed
		cutOff.end()
	}()
	if _, err := leader.Start(c.node.config(), cutOff); !errors.Is(err, leader.ErrStopped) {
		t.Errorf("the start ended with %v", err)
	}
}

func TestAConsumerGetsNoMoreWhileItsAcksAreFarAheadOfTheLog(t *testing.T) {
	t.Parallel()
	const queues, each = 8, 3000
	c := startNode(t).connect()
	c.fanOut(queues, table("x-journal", field.Bool(true)))
	for range each {
		c.send("amq.fanout", "", "m")
	}
	check(t, c.channel.Prefetch(100, false))
	for i := range queues {
		check(t, c.channel.Consume(session.ConsumeRequest{Queue: fmt.Sprint(i)}))
	}
	c.settle()
	ackAll := func() (delivered int) {
		check(t, c.channel.Ack(0, true))
		c.session.Flush()
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.inbox)
	}
	c.node.slow.Lock()
	var delivered int
	for range each / 100 {
		delivered = ackAll()
	}
	c.node.slow.Unlock()
	if delivered > queues*each*2/3 {
		t.Errorf("%d were delivered while no ack was applied", delivered)
	}
	for range each / 100 {
		c.settle()
		delivered = ackAll()
	}
	if delivered != queues*each {
		t.Errorf("%d were delivered in the end", delivered)
	}
}

func TestBindingsThatMatchCountTowardsTheRoutingOfOneCommit(t *testing.T) {
	t.Parallel()
	c := startNode(t).connect()
	c.declare("q", nil)
	var d state.Define
	for i := range 2000 {
		d.Bindings = append(d.Bindings, state.Binding{VHost: "/", Source: "amq.fanout", Destination: "q", Key: fmt.Sprint(i)})
	}
	c.define(&d)
	c.openChannel(2)
	check(t, c.channel.Transact())
	for range 2100 {
		c.send("amq.fanout", "", "m")
	}
	if err := c.channel.Commit(); err == nil || !strings.Contains(err.Error(), "limit of 4000000 steps") {
		t.Errorf("the commit answered %v", err)
	}
}
