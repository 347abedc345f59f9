package api_test

import (
	"net/http"
	"testing"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func TestDiscardsAreStillThereUnderTheNextLeader(t *testing.T) {
	t.Parallel()
	nodes := brokertest.NewCluster(t, 3)
	leader := nodes.Leader()
	c := caller{t: t, base: nodes.HTTP[(leader+1)%3], user: "guest", password: "guest"}
	c.create("queues/%2F/q", "")
	c.send("amq.default", "q", "m", `"message_id":"rejected"`)
	c.take("q", "reject_requeue_false", 1)
	c.send("amq.direct", "lost-key", "m", "")
	records := get[[]view.Discard](c, "discards")
	equal(t, each(records, func(d view.Discard) string { return d.MessageID }), []string{"rejected"})

	nodes.Stop(leader)
	nodes.WaitReady()
	equal(t, get[[]view.Discard](c, "discards"), records)
	equal(t, get[view.Queue](c, "queues/%2F/q").Discards["rejected"], 1)
	equal(t, get[view.Overview](c, "overview").Discards["rejected"], 1)
	c.want(http.StatusOK, "GET attention", "", "lost-key")
}
