package api

import (
	"github.com/cloakroom-mq/cloakroom/internal/engine"
	"github.com/cloakroom-mq/cloakroom/internal/message"
)

// minDueAt is in 1973. A smaller number is surely in seconds, and would release every chosen message at once.
const minDueAt = 100_000_000_000

func rescheduleMessages(c *Call, s *engine.Session) error {
	chosen, given, err := c.chosenMessages(engine.Deferred, engine.Ready)
	if err != nil {
		return err
	}
	if given.DueAt < minDueAt || given.DueAt > message.MaxMillis {
		return badRequest(`the body must have "due_at", a time in Unix milliseconds`)
	}
	return c.counted(s.Reschedule(c.path("queue"), chosen, given.DueAt))
}
