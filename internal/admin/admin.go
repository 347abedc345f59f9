package admin

import (
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// An Admin is the way in to a node that leads, for one term.
type Admin struct {
	// These never change.
	Leader   *leader.Leader
	Sessions *session.Registry
	// Links is set before the first use, if at all.
	Links Linker

	changingLinks sync.Mutex // taken before the leader's lock

	// The leader's lock guards the rest.
	history   []view.Sample
	sampledAt time.Time
	// reported has the stuck messages that have been logged, one for each queue and problem.
	reported map[view.Problem]bool
	// nearBefore has the limits that were near at the last sample.
	nearBefore map[view.Problem]bool
}

// New builds the rooms above a leader that has just started.
func New(l *leader.Leader) *Admin {
	a := &Admin{Leader: l, Sessions: session.NewRegistry(l), sampledAt: time.Now()}
	l.Every(sampleInterval, func() {
		a.sample()
		a.logStuck()
		a.logNearLimits()
	})
	l.Every(time.Second, l.MeasureRates)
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
