package session

import (
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// Whereabouts is what has become of a queue, an exchange or a binding.
type Whereabouts struct {
	Exists bool
	// DeletedAt is when a user last deleted it, or something that took it along. It is 0 if none is known to have.
	DeletedAt int64
}

// Inquire is about a binding or, if that has no Source, about its destination. A user who may not declare
// the thing learns nothing, and is told why when it tries.
func (s *Session) Inquire(b state.Binding) (w Whereabouts, err error) {
	return leader.Ask(s.Do, func() (w Whereabouts, err error) {
		v, m := s.vhost, s.l.State
		err = s.l.Await(func() bool { // for the end of a removal, which may be a user's
			q := v.Queue(b.Destination)
			return (q == nil || !q.Deleting()) && !m.ExchangeIsGoing(v.Name, b.Destination) && !m.ExchangeIsGoing(v.Name, b.Source)
		})
		if err != nil {
			return w, err
		}
		noun, subject, exists := "queue", state.QueueSubject(v.Name, b.Destination), v.Queues[b.Destination] != nil
		if b.ToExchange {
			noun, subject, exists = "exchange", state.ExchangeSubject(v.Name, b.Destination), v.Exchanges[b.Destination] != nil
		}
		switch {
		case b.Source == "" && s.Permit(access.Configure, noun, b.Destination) == nil:
			w = Whereabouts{exists, m.DeletedAt(state.VHostSubject(v.Name), subject)}
		case b.Source != "" && s.awaitBindable(&b) == nil:
			w = Whereabouts{v.Graph.Has(b.Edge()), m.DeletedAt(state.VHostSubject(v.Name), subject, state.ExchangeSubject(v.Name, b.Source), b.Subject())}
		}
		return w, nil
	})
}
