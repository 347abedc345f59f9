package engine

import (
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// Whereabouts is what has become of a queue, an exchange or a binding.
type Whereabouts struct {
	Exists bool
	// DeletedAt is when a user last deleted it, or something that took it along. It is 0 if none is known to have.
	DeletedAt int64
}

// asDeleted returns what to remember of the queue's deletion. One that no client can declare again needs no slot.
func (q *liveQueue) asDeleted() []state.Subject {
	if q.Owner != 0 || strings.HasPrefix(q.Name, reservedPrefix) {
		return nil
	}
	return []state.Subject{state.QueueSubject(q.VHost, q.Name)}
}

// Inquire is about a binding or, if that has no Source, about its destination. A user who may not declare
// the thing learns nothing, and is told why when it tries.
func (s *Session) Inquire(b state.Binding) (w Whereabouts, err error) {
	if err := s.enter(); err != nil {
		return w, err
	}
	defer s.e.leave()
	v, m := s.vhost, s.e.m
	err = s.e.await(func() bool { // for the end of a removal, which may be a user's
		q := v.queue(b.Destination)
		return (q == nil || !q.doomed()) && !m.ExchangeIsGoing(v.Name, b.Destination) && !m.ExchangeIsGoing(v.Name, b.Source)
	})
	if err != nil {
		return w, err
	}
	noun, subject, exists := "queue", state.QueueSubject(v.Name, b.Destination), v.Queues[b.Destination] != nil
	if b.ToExchange {
		noun, subject, exists = "exchange", state.ExchangeSubject(v.Name, b.Destination), v.Exchanges[b.Destination] != nil
	}
	switch {
	case b.Source == "" && s.permit(permitConfigure, noun, b.Destination) == nil:
		w = Whereabouts{exists, m.DeletedAt(state.VHostSubject(v.Name), subject)}
	case b.Source != "" && s.permitBinding(&b) == nil:
		w = Whereabouts{v.Graph.Has(b.Edge()), m.DeletedAt(state.VHostSubject(v.Name), subject, state.ExchangeSubject(v.Name, b.Source), b.Subject())}
	}
	return w, nil
}
