package api_test

import (
	"net/http"
	"testing"
)

func TestAJournalsSecondNameHasThePermissionsOfItsFirst(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", `{"arguments":{"x-journal":true}}`)
	c.journal("secret")
	const get = `{"ackmode":"ack_requeue_true"}`
	for user, pattern := range map[string]string{"generated": `^amq\\.`, "others": `^(?!q$).*`, "queue": `^q$`} {
		reader := c.addUser(user, "management", pattern)
		reader.want(http.StatusUnauthorized, "POST queues/%2F/amq.journal.q/get", get)
		reader.want(http.StatusUnauthorized, "DELETE queues/%2F/amq.journal.q/contents", "")
		_, ch := reader.dial()
		if _, err := ch.Consume("amq.journal.q", "", true, false, false, false, nil); err == nil {
			t.Errorf("the pattern %s reads the journal", pattern)
		}
	}
	c.addUser("auditor", "management", `^q;journal$`).want(http.StatusOK, "POST queues/%2F/amq.journal.q/get", get, "secret")
	c.want(http.StatusUnauthorized, "PUT queues/%2F/amq.journal.q", "{}", "reserved")
}

func TestAQueueThatHasAJournalsSecondNameKeepsIt(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", `{"arguments":{"x-journal":true}}`)
	c.journal("entry")
	c.want(http.StatusNoContent, "POST definitions", `{"product_name":"Cloakroom","queues":[{"vhost":"/","name":"amq.journal.q","durable":true}]}`)
	c.send("amq.default", "amq.journal.q", "message", "")
	equal(t, payloads(c.take("amq.journal.q", "ack_requeue_false", 5)), "message")
	c.want(http.StatusNoContent, "DELETE queues/%2F/amq.journal.q", "")
	equal(t, payloads(c.take("amq.journal.q", "ack_requeue_true", 5)), "entry")
}
