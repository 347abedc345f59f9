package api_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/internal/testcerts"
)

func TestAnHTTPClientInTheClearIsLoggedOnce(t *testing.T) {
	authority := testcerts.New(t)
	c := start(t, brokertest.WithConfig(func(c *broker.Config) { c.TLS, c.TLSOptional = authority.Server(), true }))
	c.roots = authority.Pool
	ann := c.addUser("ann", "management", "")
	ann.base = strings.Replace(ann.base, "https", "http", 1)
	for range 2 {
		ann.want(http.StatusOK, "GET overview", "", `"amqp"`, `"amqp/ssl"`)
	}
	c.create("vhosts/last", "")
	c.awaitLog(`still in the clear" client=127.0.0.1 user=ann`, "vhost=last")
	equal(t, strings.Count(c.log.String(), "still in the clear"), 1)
}
