package api_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func TestAPolicyGroupsABacklogAndARetryHoldsItsGroupThroughARestart(t *testing.T) {
	c := start(t, brokertest.OnDisk())
	c.create("queues/%2F/q", `{"durable":true,"arguments":{"x-retry-delays":"1h"}}`)
	_, ch := c.dial()
	const long = 1500 // several slices
	for i := range long {
		check(t, ch.Publish("", "q", false, false, amqp.Publishing{CorrelationId: "a", Body: fmt.Append(nil, "a", i), Priority: uint8(i % 3)}))
	}
	check(t, ch.Close())
	c.send("amq.default", "q", "b0", `"correlation_id":"b"`)
	c.create("policies/%2F/p", `{"pattern":"^q$","definition":{"group-by":"correlation-id"}}`)
	equal(t, payloads(c.take("q", "reject_requeue_true", 9)), "a0 b0")
	c.broker.Restart()
	equal(t, payloads(c.take("q", "ack_requeue_false", 9)), "")

	groups := get[view.Groups](c, "queues/%2F/q/groups?limit=1")
	first := groups.HeldBack[0]
	equal(t, groups.Grouping, view.Grouping{GroupBy: "correlation-id", Count: 2, Failing: 2})
	equal(t, []any{first.Key, first.Messages, first.State, first.Attempts, groups.Largest}, []any{"a", int64(long), "deferred", int64(1), groups.HeldBack})
	c.want(http.StatusOK, "GET /metrics", "", `cloakroom_queue_groups_failing{queue="q",vhost="/"} 2`)

	c.want(http.StatusNoContent, "DELETE queues/%2F/q/messages/"+first.Ref, "")
	equal(t, payloads(c.take("q", "ack_requeue_false", 9)), "a1")
	c.broker.Advance(time.Hour)
	equal(t, payloads(c.take("q", "ack_requeue_false", 9)), "a2 b0")
}

func TestAPurgeLeavesTheMessageThatIsOutAtTheHeadOfItsGroup(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", `{"arguments":{"x-group-by":"routing-key"}}`)
	c.send("amq.default", "q", "out", "")
	c.send("amq.default", "q", "purged", "")
	_, ch := c.dial()
	out, _, err := ch.Get("q", false)
	check(t, err)
	c.want(http.StatusNoContent, "DELETE queues/%2F/q/contents", "")
	c.send("amq.default", "q", "next", "")
	equal(t, payloads(c.take("q", "ack_requeue_false", 9)), "")
	check(t, out.Ack(false))
	next, _, err := ch.Get("q", true)
	check(t, err)
	equal(t, string(next.Body), "next")
}

func TestAGroupsFirstWaitsForTheLaterOnesThatWereOutBeforeThePolicy(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", "")
	_, ch := c.dial()
	deliveries := must(ch.Consume("q", "holder", false, false, false, false, nil))(t)
	const long = 2500 // several rounds
	for i := range long {
		check(t, ch.Publish("", "q", false, false, amqp.Publishing{CorrelationId: "a", Body: fmt.Append(nil, "a", i)}))
	}
	for range long {
		<-deliveries
	}
	check(t, ch.Cancel("holder", false))
	c.create("policies/%2F/p", `{"pattern":"^q$","definition":{"group-by":"correlation-id"}}`)
	c.send("amq.default", "q", "b0", `"correlation_id":"b"`)
	check(t, ch.Nack(1, false, true))
	check(t, ch.Ack(long-1, true))
	must(ch.QueueDeclarePassive("q", false, false, false, false, nil))(t) // which waits for those
	equal(t, payloads(c.take("q", "ack_requeue_false", 9)), "b0")
	check(t, ch.Ack(long, false))
	check(t, ch.Close())
	equal(t, payloads(c.take("q", "ack_requeue_false", 9)), "a0")
}
