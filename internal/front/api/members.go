package api

import (
	"errors"
	"net/http"

	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/internal/access"
)

// MemberRoutes change a cluster's membership. The node that is asked passes the change to its leader.
func MemberRoutes() []Route {
	return []Route{{"DELETE /api/cluster/members/{member}", access.Administrator, removeMember}}
}

func removeMember(c *Call) error {
	config, member := c.server.config, c.path("member")
	switch err := config.Node.Remove(c.Request.Context(), member); {
	case err == nil:
		config.Logger.Info("a member was removed", "member", member, "user", c.User.Name)
		return c.done(nil)
	case errors.Is(err, cluster.ErrNoSuchMember):
		return notFound("%v", err)
	case errors.Is(err, cluster.ErrNoLeader), errors.Is(err, cluster.ErrClosed):
		return statusf(http.StatusServiceUnavailable, "%v", err)
	default:
		return statusf(http.StatusConflict, "%v", err)
	}
}
