package modeltest

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// schedule defines many schedules that tick together, a minute from now.
func (c *client) schedule(count int, exchange string) {
	var p message.Properties
	envelope := message.Envelope{Exchange: []byte(exchange), Properties: p.Append(nil)}
	var d state.Define
	for i := range count {
		d.Schedules = append(d.Schedules, state.ScheduleDef{VHost: "/", Name: fmt.Sprint(i), Cron: "@every 1m", User: "guest", Envelope: envelope.Append(nil)})
	}
	c.define(&d)
}

func TestSchedulesWaitForTheDeadLettersOfEarlierTicks(t *testing.T) {
	t.Parallel()
	const queues, schedules = 3200, 3
	c := startNode(t).connect()
	c.declare("dead", nil)
	c.define(&state.Define{Bindings: []state.Binding{{VHost: "/", Source: "amq.fanout", Destination: "dead"}}})
	c.fanOut(queues, deadLettersTo("", "dead", table("x-max-length", field.Int64(0)).Append("x-overflow", field.String("reject-publish-dlx"))))
	c.schedule(schedules, "amq.fanout")
	c.jump(61_000)
	c.requireReady("dead", schedules*(queues+1))
	for i, d := range c.fetch("dead", queues+2, nil) {
		if isTick := !bytes.Contains(d.Properties, []byte("x-death")); isTick != (i%(queues+1) == 0) {
			t.Fatalf("message %d is out of turn", i)
		}
	}
}

func TestOtherHeavyWorkPassesBetweenTheTicksOfManySchedules(t *testing.T) {
	t.Parallel()
	const queues, schedules = 100, 200
	c := startNode(t).connect()
	c.declare("dead", nil)
	c.define(&state.Define{Bindings: []state.Binding{{VHost: "/", Source: "amq.fanout", Destination: "dead"}}})
	c.fanOut(queues, nil)
	c.schedule(schedules, "amq.fanout")
	c.declare("work", deadLettersTo("", "dead", table("x-message-ttl", field.Int64(65_000))))
	c.send("", "work", "expired")
	c.settle()
	c.jump(70_000)
	var bodies []string
	for _, d := range c.fetch("dead", schedules+1, nil) {
		bodies = append(bodies, string(d.Body))
	}
	if at := slices.Index(bodies, "expired"); at < 0 || at > schedules/2 {
		t.Errorf("the dead letter is message %d, among %d ticks", at, schedules)
	}
}
