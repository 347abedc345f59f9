package api_test

import (
	"net/http"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func TestRescheduleNeedsATimeInMillisecondsAndAChoice(t *testing.T) {
	c := start(t)
	c.fill("q", "", "a b")
	const route = "POST queues/%2F/q/reschedule"
	for _, more := range []string{``, `,"due_at":0`, `,"due_at":null`, `,"due_at":-1`, `,"due_at":1900000000`, `,"due_at":1e30`, `,"due_at":"soon"`, `,"due_at":4073533200000,"to":"q"`} {
		c.want(http.StatusBadRequest, route+"?state=ready", `{"all":true`+more+`}`)
	}
	c.want(http.StatusBadRequest, route+"?state=ready", `{"due_at":4073533200000}`)
	c.want(http.StatusBadRequest, route+"?state=unacked", `{"all":true,"due_at":4073533200000}`)
	c.want(http.StatusOK, route, `{"all":true,"due_at":4073533200000}`, `"count":0`)
	equal(t, c.waiting("q"), "a b")

	ref := get[view.QueuePage](c, "queues/%2F/q/messages").Messages[0].Ref
	for _, count := range []string{`"count":1`, `"count":0`} {
		c.want(http.StatusOK, route, `{"refs":["`+ref+`"],"due_at":4073533200000}`, count)
	}
	equal(t, c.waiting("q"), "b")
	c.want(http.StatusOK, route, `{"all":true,"due_at":1000000000000}`, `"count":1`)
	equal(t, c.waiting("q"), "b a")
}
