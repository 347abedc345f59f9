package api

import "github.com/cloakroom-mq/cloakroom/internal/admin"

func pauseRoutes() []Route {
	set := func(paused bool) func(*Call) error {
		return inVHost(func(c *Call, s *admin.Session) error { return c.done(s.Pause(c.path("queue"), paused)) })
	}
	return []Route{
		{"POST /api/queues/{vhost}/{queue}/pause", anyone, set(true)},
		{"POST /api/queues/{vhost}/{queue}/resume", anyone, set(false)},
	}
}
