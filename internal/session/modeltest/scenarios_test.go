package modeltest

import (
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/journal"
)

// These are the cases that the model leaves out: it has no waiting consumer, no policy, and a clock
// that only goes forward.

func table(name string, v field.Value) field.Table { return field.Table(nil).Append(name, v) }

func (c *client) jump(millis int64) {
	c.node.now.Add(millis)
	c.settle()
}

func (c *client) requireBodies(got []session.Delivery, want ...string) []session.Delivery {
	c.t.Helper()
	same(c.t, "bodies", each(got, func(d session.Delivery) string { return string(d.Body) }), want)
	return got
}

// startConsumer returns a client that consumes from "work", whose dead letters go to "dead".
func startConsumer(t *testing.T, arguments field.Table) *client {
	t.Parallel()
	c := startNode(t).connect()
	c.declare("dead", nil)
	c.declare("work", arguments.Append("x-dead-letter-exchange", field.String("")).Append("x-dead-letter-routing-key", field.String("dead")))
	check(t, c.channel.Consume(session.ConsumeRequest{Queue: "work"}))
	return c
}

func TestAMessageThatExpiresDuringItsRetryDelayIsNotDelivered(t *testing.T) {
	c := startConsumer(t, table("x-retry-delays", field.String("1h")))
	c.publish("work", message.Properties{Expiration: []byte("5000")}, "m")
	check(t, c.channel.Nack(c.requireBodies(c.received(), "m")[0].Tag, false, true))
	c.settle()
	c.jump(5000)
	c.requireBodies(c.received())
	c.requireBodies(c.get("dead", true), "m")
}

func TestTheClockGoingBackLosesNothing(t *testing.T) {
	c := startConsumer(t, nil)
	deferral := func(by int64) message.Properties {
		return message.Properties{Headers: table(message.HeaderIgnoreUntil, field.Int64(c.node.now.Load()+by))}
	}
	c.publish("work", deferral(2*epoch), "before")
	c.publish("work", deferral(epoch), "due")
	c.jump(epoch)
	c.requireBodies(c.received(), "due")
	c.jump(-1000 * epoch)
	check(t, c.channel.Release(0, true))
	c.requireBodies(c.received(), "due")
	c.publish("work", deferral(epoch), "after")
	c.jump(epoch)
	c.requireBodies(c.received(), "after")
	c.jump(1000*epoch - 1)
	c.requireBodies(c.received())
	c.jump(1)
	c.requireBodies(c.received(), "before")
}

func TestTimesInTheYear9999Work(t *testing.T) {
	c, end := startConsumer(t, nil), time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC).UnixMilli()
	c.publish("work", message.Properties{Headers: table(message.HeaderIgnoreUntil, field.Int64(end))}, "deferred")
	c.publish("work", message.Properties{Headers: table(message.HeaderExpiresAt, field.Int64(end))}, "lasting")
	c.requireBodies(c.received(), "lasting")
	c.jump(end - c.node.now.Load())
	c.requireBodies(c.received(), "deferred")
}

func TestNoPolicyDiscardsAParkedMessage(t *testing.T) {
	t.Parallel()
	c := startNode(t).connect()
	limits := table("message-ttl", field.Int64(epoch)).Append("expires", field.Int64(epoch)).
		Append("max-length", field.Int64(1)).Append("delivery-limit", field.Int64(0))
	check(t, c.node.admin.Leader.Define(func(*state.Machine) (*state.Define, error) {
		return &state.Define{Policies: []state.Policy{{VHost: "/", Name: "all", ApplyTo: "all", Definition: limits}}}, nil
	}))
	c.declare("work", nil)
	for _, body := range []string{"a", "b"} {
		c.publish("work", message.Properties{}, body)
		check(t, c.channel.Nack(c.get("work", false)[0].Tag, false, true))
	}
	c.settle()
	c.jump(2 * epoch)
	_, err := c.session.FindQueue("work")
	same(t, "the policy has expired the queue", []bool{err != nil}, []bool{true})
	c.requireBodies(c.fetch("work.error", 0, nil), "a", "b")
}

func TestAHeldEntryComesBackFlaggedAndIsNotCountedOncePurged(t *testing.T) {
	t.Parallel()
	const journal = "work" + journal.Suffix
	c := startNode(t).connect()
	c.declare("work", table("x-journal", field.Bool(true)))
	pass := func() { c.publish("work", message.Properties{}, "m"); c.get("work", true) }
	pass()
	first := c.get(journal, false)[0]
	check(t, c.channel.Nack(first.Tag, false, true))
	same(t, "redelivered", []bool{first.Redelivered, c.get(journal, false)[0].Redelivered}, []bool{false, true})
	_, err := c.session.Purge(journal)
	check(t, err)
	pass()
	status, err := c.session.FindQueue(journal)
	check(t, err)
	same(t, "entries", []int64{status.Ready}, []int64{1})
}
