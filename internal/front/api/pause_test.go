package api_test

import (
	"net/http"
	"testing"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func TestAPauseOutlastsARestartAndKeepsItsConsumers(t *testing.T) {
	c := start(t, brokertest.OnDisk())
	c.create("queues/%2F/q", "")
	c.addUser("other", "", "^other").want(http.StatusUnauthorized, "POST queues/%2F/q/pause", "")
	c.want(http.StatusBadRequest, "POST queues/%2F/q/pause", `{"paused":false}`)
	c.want(http.StatusNoContent, "POST queues/%2F/q/pause", "")
	c.broker.Restart()

	_, ch := c.dial()
	deliveries, err := ch.Consume("q", "", true, false, false, false, nil)
	check(t, err)
	c.send("amq.default", "q", "waits", "")
	equal(t, payloads(c.take("q", "ack_requeue_false", 1)), "")
	q := get[view.Queue](c, "queues/%2F/q")
	equal(t, []any{q.State, q.Paused, q.MessagesReady, q.Consumers}, []any{"paused", true, int64(1), 1})
	c.want(http.StatusOK, "GET /metrics", "", `cloakroom_queue_paused{queue="q",vhost="/"} 1`, "cloakroom_topology_holes 0")

	c.want(http.StatusNoContent, "POST queues/%2F/q/resume", "")
	equal(t, string((<-deliveries).Body), "waits")
}

func TestAPauseTravelsInDefinitionsWhichNeverResume(t *testing.T) {
	c := start(t)
	for _, name := range []string{"new", "old"} {
		c.create("queues/%2F/"+name, `{"durable":true}`)
	}
	running := c.try("GET definitions", "").body
	for _, name := range []string{"new", "old"} {
		c.want(http.StatusNoContent, "POST queues/%2F/"+name+"/pause", "")
	}
	paused := c.want(http.StatusOK, "GET definitions", "", `"paused":true`).body
	c.want(http.StatusNoContent, "DELETE queues/%2F/new", "")
	c.want(http.StatusNoContent, "POST queues/%2F/old/resume", "")
	c.limit("vhost-limits/%2F/max-queues", 2)

	report := decode[view.ImportReport](c, "POST definitions?report=true", paused)
	equal(t, [2]int{report.Created["queues"], report.Updated["queues"]}, [2]int{1, 1})
	c.want(http.StatusNoContent, "POST definitions", running)
	for _, name := range []string{"new", "old"} {
		c.send("", name, "waits", "")
		equal(t, payloads(c.take(name, "ack_requeue_false", 1)), "")
		c.want(http.StatusNoContent, "POST queues/%2F/"+name+"/resume", "")
	}
	c.want(http.StatusNoContent, "DELETE vhost-limits/%2F/max-queues", "")
	equal(t, c.try("GET definitions", "").body, running)
}
