package api

import (
	"net/http"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/queue"
)

var allStates = []queue.State{queue.Ready, queue.Deferred, queue.Unacked}

func browseQueue(c *Call, s *admin.Session) error {
	in, filter, limit, show := choice(c, "state", allStates...), c.filter(), c.limit(), c.presenter()
	if c.malformed != nil {
		return c.malformed
	}
	found, next, err := s.Browse(c.path("queue"), in, filter, admin.Ref(c.query().Get("after")), limit)
	if err != nil {
		return err
	}
	page := view.QueuePage{Messages: make([]view.Message, len(found))}
	for i := range found {
		page.Messages[i] = show.queued(s, &found[i])
	}
	if next != "" {
		page.Next = new(string(next))
	}
	return Send(c, http.StatusOK, page)
}

func countMessages(c *Call, s *admin.Session) error {
	in, filter := choice(c, "state", allStates...), c.filter()
	if c.malformed != nil {
		return c.malformed
	}
	tally, err := s.Count(c.path("queue"), in, filter)
	return sendOne(c, tally, err)
}

func showMessage(c *Call, s *admin.Session) error {
	show := c.presenter()
	if c.malformed != nil {
		return c.malformed
	}
	m, err := s.Message(c.path("queue"), admin.Ref(c.path("ref")))
	if err != nil {
		return err
	}
	return Send(c, http.StatusOK, show.queued(s, &m))
}

func deleteMessage(c *Call, s *admin.Session) error {
	count, err := s.Discard(c.path("queue"), []admin.Ref{admin.Ref(c.path("ref"))})
	if err == nil && count == 0 {
		return notFound("message %s is no longer waiting in queue '%s'", c.path("ref"), c.path("queue"))
	}
	return c.done(err)
}

func deleteMessages(c *Call, s *admin.Session) error {
	chosen, _, err := c.chosenMessages(allStates...)
	if err != nil {
		return err
	}
	return c.counted(s.DiscardChosen(c.path("queue"), chosen))
}

func redriveMessages(c *Call, s *admin.Session) error {
	chosen, given, err := c.chosenMessages(allStates...)
	if err != nil {
		return err
	}
	return c.resent(s.Redrive(c.path("queue"), chosen, given.To))
}

// chosenMessages takes the first of the states if the query names none.
func (c *Call) chosenMessages(states ...queue.State) (chosen admin.Choice, given view.Choice, err error) {
	chosen.In, chosen.Filter = choice(c, "state", states...), c.filter()
	chosen.Through = admin.Ref(c.query().Get("through"))
	err = c.readChoice(&given, "refs", func() bool { return given.Refs != nil })
	chosen.All = given.All
	for _, ref := range given.Refs {
		chosen.Refs = append(chosen.Refs, admin.Ref(ref))
	}
	return chosen, given, err
}

// readChoice insists on a list or on "all", so that a missing list cannot pick every message.
func (c *Call) readChoice(chosen *view.Choice, listKey string, listed func() bool) error {
	if err := Read(c, chosen); err != nil {
		return err
	}
	if chosen.All == listed() {
		return badRequest(`the body must have either "%s": […] or "all": true`, listKey)
	}
	for name := range c.query() {
		if listed() && name != "state" { // a ref is of one state anyway
			return badRequest(`the query's %s goes only with "all": true, and the body has "%s"`, name, listKey)
		}
	}
	return c.malformed
}

func (c *Call) counted(count int64, err error) error {
	if err != nil {
		return stoppedAfter(count, err)
	}
	return Send(c, http.StatusOK, view.Count{Count: count})
}

func (c *Call) resent(answer view.Resent, err error) error {
	if err != nil {
		return stoppedAfter(answer.Count, err)
	}
	return Send(c, http.StatusOK, answer)
}

func stoppedAfter(count int64, err error) error {
	if status, reason := statusOf(err); count > 0 {
		return statusf(status, "stopped after %d messages: %s", count, reason)
	}
	return err
}
