package api

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/journal"
)

// lookupID returns 0 if the query gives none.
func (c *Call) lookupID(name string) uint64 {
	id, err := strconv.ParseUint(cmp.Or(c.query().Get(name), "0"), 10, 63)
	if err != nil {
		c.invalid(name, c.query().Get(name), "a lookup id")
	}
	return id
}

func peekJournal(c *Call, s *admin.Session) error {
	filter, after, limit, show := c.filter(), c.lookupID("after"), c.limit(), c.presenter()
	if c.malformed != nil {
		return c.malformed
	}
	newest, err := s.Newest(c.path("queue"))
	if err != nil {
		return err
	}
	found, more, err := s.Peek(c.path("queue"), filter, after, limit)
	if err != nil {
		return err
	}
	page := view.JournalPage{Messages: make([]view.Message, len(found)), Newest: newest}
	for i := range found {
		page.Messages[i] = show.entry(s, &found[i])
	}
	if more {
		page.Next = &found[len(found)-1].LookupID
	}
	return Send(c, http.StatusOK, page)
}

func showEntry(c *Call, s *admin.Session) error {
	show := c.presenter()
	id, err := strconv.ParseUint(c.path("id"), 10, 63)
	if err != nil || c.malformed != nil {
		return cmp.Or(c.malformed, badRequest("%.60q is not a lookup id", c.path("id")))
	}
	found, _, err := s.Peek(c.path("queue"), admin.Filter{}, max(id, 1)-1, 1)
	if err != nil {
		return err
	}
	if len(found) == 0 || found[0].LookupID != id {
		return notFound("no entry %d in the journal of queue '%s'", id, c.path("queue"))
	}
	return Send(c, http.StatusOK, show.entry(s, &found[0]))
}

func purgeJournal(c *Call, s *admin.Session) error {
	return c.counted(s.Purge(c.path("queue") + journal.Suffix))
}

func replayEntries(c *Call, s *admin.Session) error {
	var chosen view.Choice
	filter, from := c.filter(), c.lookupID("from")
	if err := c.readChoice(&chosen, "lookup_ids", func() bool { return chosen.LookupIDs != nil }); err != nil {
		return err
	}
	if chosen.All {
		return c.resent(s.ReplayAll(c.path("queue"), filter, from, chosen.To))
	}
	return c.resent(s.Replay(c.path("queue"), chosen.LookupIDs, chosen.To))
}

func listCursors(c *Call, s *admin.Session) error {
	cursors, err := s.Cursors(c.path("queue"))
	return sendList(c, cursors, err)
}

func deleteCursor(c *Call, s *admin.Session) error {
	return c.done(s.DeleteCursor(c.path("queue"), c.path("cursor")))
}
