package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// findPatience bounds a search, which reads every message that the user may.
const findPatience = 20 * time.Second

type search struct {
	filter admin.Filter
	show   *presenter
	room   int
	found  view.Found
}

func find(c *Call, o admin.Operator) error {
	ctx, cancel := context.WithTimeout(c.Request.Context(), findPatience)
	defer cancel()
	q := c.query()
	s := search{show: c.presenter(), room: min(c.limit(), admin.MaxPage), filter: admin.Filter{
		MessageID: cmp.Or(q.Get("id"), q.Get("message_id")), CorrelationID: q.Get("correlation_id"), Abandon: ctx.Done(),
	}}
	if cause := q.Get("received_id"); cause != "" {
		s.filter.Headers = map[string]*string{message.HeaderReceivedID: &cause}
	} else if s.filter.MessageID+s.filter.CorrelationID == "" {
		return cmp.Or(c.malformed, badRequest("the query needs id, correlation_id or received_id"))
	}
	vhosts, err := o.VHosts(c.path("vhost"))
	discards, also := o.Discards(c.path("vhost"), s.selects)
	if err = cmp.Or(c.malformed, err, also); err != nil {
		return err
	}
	s.found = view.Found{Queues: []view.Sighting{}, Journals: []view.Sighting{}, Discards: orEmpty(discards[:min(len(discards), s.room)]), Truncated: len(discards) > s.room}
	for _, v := range vhosts {
		err := s.inVHost(c, v.Name)
		switch {
		case errors.Is(err, admin.ErrAbandoned):
			s.found.Truncated = true
			return Send(c, http.StatusOK, s.found)
		case err != nil && (c.path("vhost") != admin.Everywhere || !isOutOfReach(err)):
			return err
		}
	}
	return Send(c, http.StatusOK, s.found)
}

// isOutOfReach reports whether an object has gone since it was listed, or is not the user's to read.
func isOutOfReach(err error) bool {
	code := refusal.From(err).Kind
	return code == refusal.NotFound || code == refusal.NotAllowed || code == refusal.Forbidden
}

// selects is the filter for discards, whose records have no headers.
func (s *search) selects(d *view.Discard) bool {
	f := &s.filter
	return f.Headers == nil && cmp.Or(f.MessageID, d.MessageID) == d.MessageID && cmp.Or(f.CorrelationID, d.CorrelationID) == d.CorrelationID
}

func (s *search) inVHost(c *Call, vhost string) error {
	session, err := c.connect(vhost)
	if err != nil {
		return err
	}
	defer session.Close(false)
	queues, journals, err := session.Searchable()
	if err != nil {
		return err
	}
	for _, name := range queues {
		for _, in := range [...]queue.State{queue.Deferred, queue.Ready, queue.Unacked} { // the order in which messages move
			found, next, err := session.Browse(name, in, s.filter, "", s.room)
			for i := range found[:min(len(found), s.room)] {
				s.found.Queues = append(s.found.Queues, view.Sighting{VHost: vhost, Queue: name, Message: s.show.queued(session, &found[i])})
			}
			if err := s.spend(len(found), next != "", err); err != nil {
				return err
			}
		}
	}
	for _, name := range journals {
		found, more, err := session.Peek(name, s.filter, 0, s.room)
		for i := range found[:min(len(found), s.room)] {
			s.found.Journals = append(s.found.Journals, view.Sighting{VHost: vhost, Queue: name, Message: s.show.entry(session, &found[i])})
		}
		if err := s.spend(len(found), more, err); err != nil {
			return err
		}
	}
	return nil
}

// spend takes a page's messages from the room that is left, and says whether the search must end.
func (s *search) spend(count int, more bool, err error) error {
	s.room -= count
	if s.room < 0 || more {
		return admin.ErrAbandoned
	}
	if err != nil && isOutOfReach(err) {
		return nil
	}
	return err
}
