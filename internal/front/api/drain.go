package api

import (
	"context"
	"net/http"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// A Drainer is a node that can be taken out of service while it runs.
type Drainer interface {
	BeginDrain(ctx context.Context)
	Resume()
	DrainProgress() view.Drain
}

// DrainRoutes drain and resume the node that is asked. None of them waits for its consumers.
func DrainRoutes(node Drainer) []Route {
	show := func(c *Call) error { return Send(c, http.StatusOK, node.DrainProgress()) }
	return []Route{
		{"GET /api/cluster/drain", access.Administrator, show},
		{"PUT /api/cluster/drain", access.Administrator, func(c *Call) error {
			c.server.config.Logger.Info("draining", "user", c.User.Name)
			node.BeginDrain(c.Request.Context())
			return show(c)
		}},
		{"DELETE /api/cluster/drain", access.Administrator, func(c *Call) error {
			c.server.config.Logger.Info("resuming", "user", c.User.Name)
			node.Resume()
			return c.done(nil)
		}},
	}
}
