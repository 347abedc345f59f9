package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/queue"
)

const (
	// findPatience bounds a search, which reads every message that the user may.
	findPatience = 20 * time.Second
	// Each page is cut from all that was found, since only the whole can be put in order. These bound the whole.
	maxSteps     = 50_000
	maxStepBytes = 64 << 20
)

type search struct {
	filter admin.Filter
	// cause is the query's received_id.
	cause string
	// show reads no blobs. Those are previewed only for the page.
	show  *presenter
	steps []step
	bytes int
}

func find(c *Call, o admin.Operator) error {
	ctx, cancel := context.WithTimeout(c.Request.Context(), findPatience)
	defer cancel()
	q, limit, after := c.query(), min(c.limit(), admin.MaxPage), c.bookmark()
	s := search{show: c.presenter(), cause: q.Get("received_id"), filter: admin.Filter{
		MessageID: cmp.Or(q.Get("id"), q.Get("message_id")), CorrelationID: q.Get("correlation_id"), Abandon: ctx.Done(),
	}}
	s.show.budget = 0
	if s.cause != "" {
		s.filter.Headers = map[string]*string{message.HeaderReceivedID: &s.cause}
	} else if s.filter.MessageID+s.filter.CorrelationID == "" {
		return cmp.Or(c.malformed, badRequest("the query needs id, correlation_id or received_id"))
	}
	unseen, err := o.Unseen(c.path("vhost"))
	if err = cmp.Or(c.malformed, err); err != nil {
		return err
	}
	incomplete, err := s.gather(c, o)
	if err != nil {
		return err
	}
	found := pageOf(inOrder(s.steps), after, limit)
	found.Unseen, found.Incomplete, found.Truncated = unseen, incomplete, incomplete || found.Next != nil
	c.previewBlobs(&found)
	return Send(c, http.StatusOK, found)
}

// gather looks in the order in which messages move, so that one that moves meanwhile is not missed.
func (s *search) gather(c *Call, o admin.Operator) (incomplete bool, err error) {
	vhosts, err := o.VHosts(c.path("vhost"))
	if err != nil {
		return false, err
	}
	for i := 0; i < len(vhosts) && !incomplete; i++ {
		err := s.inVHost(c, vhosts[i].Name)
		incomplete = errors.Is(err, admin.ErrAbandoned)
		if err != nil && !incomplete && (c.path("vhost") != admin.Everywhere || !isOutOfReach(err)) {
			return false, err
		}
	}
	discards, err := o.Discards(c.path("vhost"), s.selects)
	for i := range slices.Backward(discards) {
		s.steps = append(s.steps, discardStep(&discards[i]))
	}
	s.dropMoved(c)
	return incomplete, err
}

// dropMoved is for messages that were seen, moved on, and were seen again. Copies of one message look the same,
// so it asks whether each but the last is still where it was.
func (s *search) dropMoved(c *Call) {
	type identity struct {
		arrival uint64
		id      string
	}
	seenLater, moved := map[identity]bool{}, map[*view.Sighting]bool{}
	sessions := map[string]*admin.Session{}
	for _, st := range slices.Backward(s.steps) {
		at, same := st.sighting, identity{st.rank.arrival, st.id}
		if seenLater[same] && at != nil && at.Message.Ref != "" {
			if sessions[at.VHost] == nil {
				session, err := c.connect(at.VHost)
				if err != nil {
					continue
				}
				defer session.Close(false)
				sessions[at.VHost] = session
			}
			_, err := sessions[at.VHost].Message(at.Queue, admin.Ref(at.Message.Ref))
			moved[at] = err != nil && refusal.From(err).Kind == refusal.NotFound
		}
		seenLater[same] = true
	}
	s.steps = slices.DeleteFunc(s.steps, func(st step) bool { return moved[st.sighting] })
}

// isOutOfReach reports whether an object has gone since it was listed, or is not the user's to read.
func isOutOfReach(err error) bool {
	code := refusal.From(err).Kind
	return code == refusal.NotFound || code == refusal.NotAllowed || code == refusal.Forbidden
}

// selects is the filter for discards.
func (s *search) selects(d *view.Discard) bool {
	f := &s.filter
	return cmp.Or(s.cause, d.ReceivedID) == d.ReceivedID && cmp.Or(f.MessageID, d.MessageID) == d.MessageID && cmp.Or(f.CorrelationID, d.CorrelationID) == d.CorrelationID
}

func (s *search) inVHost(c *Call, vhost string) error {
	session, err := c.connect(vhost)
	if err != nil {
		return err
	}
	defer session.Close(false)
	queues, _, err := session.Searchable()
	if err != nil {
		return err
	}
	for _, name := range queues {
		for _, in := range [...]queue.State{queue.Deferred, queue.Due} {
			if err := s.inQueue(session, vhost, name, in); err != nil && !isOutOfReach(err) {
				return err
			}
		}
	}
	_, journals, err := session.Searchable() // one may have had its first entry meanwhile
	for _, name := range journals {
		if err := s.inJournal(session, vhost, name); err != nil && !isOutOfReach(err) {
			return err
		}
	}
	return err
}

func (s *search) inQueue(session *admin.Session, vhost, name string, in queue.State) error {
	for after := admin.Ref(""); ; {
		found, next, err := session.Browse(name, in, s.filter, after, admin.MaxPage)
		for i := range found {
			s.add(vhost, name, s.show.queued(session, &found[i]), found[i].Arrival)
		}
		if err = cmp.Or(err, s.checkRoom()); err != nil || next == "" {
			return err
		}
		after = next
	}
}

func (s *search) inJournal(session *admin.Session, vhost, name string) error {
	for after := uint64(0); ; {
		found, more, err := session.Peek(name, s.filter, after, admin.MaxPage)
		for i := range found {
			s.add(vhost, name, s.show.entry(session, &found[i]), found[i].Arrival)
			after = found[i].LookupID
		}
		if err = cmp.Or(err, s.checkRoom()); err != nil || !more {
			return err
		}
	}
}

func (s *search) add(vhost, name string, m view.Message, arrival uint64) {
	// These point into the whole envelope, whose body may have been cut short.
	m.Properties.Headers, m.PropertiesBase64 = slices.Clone(m.Properties.Headers), slices.Clone(m.PropertiesBase64)
	s.bytes += len(m.Payload) + len(m.Properties.Headers) + len(m.PropertiesBase64)
	s.steps = append(s.steps, sightingStep(&view.Sighting{VHost: vhost, Queue: name, Message: m}, arrival))
}

func (s *search) checkRoom() error {
	if len(s.steps) > maxSteps || s.bytes > maxStepBytes {
		return admin.ErrAbandoned
	}
	return nil
}

// previewBlobs gives the bodies that are in the blob store their first bytes, as far as those can be had.
func (c *Call) previewBlobs(found *view.Found) {
	show := c.presenter()
	for _, sightings := range [...][]view.Sighting{found.Queues, found.Journals} {
		for i := range sightings {
			m := &sightings[i].Message
			id, err := claim.Parse(m.Claim)
			if err != nil || show.truncate <= 0 {
				continue
			}
			if session, err := c.connect(sightings[i].VHost); err == nil {
				body := show.preview(session, id)
				session.Close(false)
				m.Payload, m.PayloadEncoding = encodePayload(body, int64(len(body)) < m.PayloadBytes, show.encoding == encodingAuto)
			}
		}
	}
}
