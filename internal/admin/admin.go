package admin

import (
	"fmt"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// An Admin is the way in to a node that leads, for one term.
type Admin struct {
	// These never change.
	Leader   *leader.Leader
	Sessions *session.Registry

	// The leader's lock guards the rest.
	history   []view.Sample
	sampledAt time.Time
	// reported has the stuck messages that have been logged, one for each queue and problem.
	reported map[view.Problem]bool
}

// New builds the rooms above a leader that has just started.
func New(l *leader.Leader) *Admin {
	a := &Admin{Leader: l, Sessions: session.NewRegistry(l), sampledAt: time.Now()}
	l.Every(sampleInterval, func() {
		a.sample()
		a.logStuck()
	})
	return a
}

// A Session is one with the actions that only operators have.
type Session struct {
	*session.Session
	l *leader.Leader
}

// Connect opens a session, which the caller must Close.
func (a *Admin) Connect(id access.Identity, vhost string, peer session.Peer, link session.Link) (*Session, error) {
	s, err := a.Sessions.Connect(id, vhost, peer, link)
	if err != nil {
		return nil, err
	}
	return &Session{s, a.Leader}, nil
}

// Explain routes a message as a publish would, with a trace, and publishes nothing.
func (s *Session) Explain(from, routingKey string, headers field.Table) (*exchange.Result, error) {
	return leader.Ask(s.Do, func() (*exchange.Result, error) {
		if _, err := s.PermitExchange(from, access.Look); err != nil {
			return nil, err
		}
		d, err := message.ReadDirections(&message.Properties{Headers: headers})
		if err != nil {
			return nil, fmt.Errorf("headers: %w", err)
		}
		return s.VHost().Trace(from, slices.Concat([]string{routingKey}, d.CC, d.BCC), headers), nil
	})
}
