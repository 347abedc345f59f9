package api

import (
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// minDueAt is in 1973. A smaller number is surely in seconds, and would release every chosen message at once.
const minDueAt = 100_000_000_000

func rescheduleMessages(c *Call, s *admin.Session) error {
	chosen, given, err := c.chosenMessages(queue.Deferred, queue.Ready)
	if err != nil {
		return err
	}
	if given.DueAt < minDueAt || given.DueAt > message.MaxMillis {
		return badRequest(`the body must have "due_at", a time in Unix milliseconds`)
	}
	return c.counted(s.Reschedule(c.path("queue"), chosen, given.DueAt))
}
