package api

import "github.com/cloakroom-mq/cloakroom/internal/admin"

func showStream(c *Call, s *admin.Session) error {
	shown, err := s.Stream(c.path("queue"))
	return sendOne(c, shown, err)
}
