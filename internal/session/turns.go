package session

import (
	"cmp"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// A publisher that is ahead of its virtual host's rate, or of its share, is not read until its turn comes.

var errGivenUp = refusal.Errorf(refusal.Unavailable, "the connection ended while a publish waited for its turn: connect again")

// GiveUpWhen has a publish fail if it still waits for its turn when done is closed. It is for the calling goroutine.
func (s *Session) GiveUpWhen(done <-chan struct{}) { s.giveUp = done }

// awaitTicket takes nil for no wait.
func (s *Session) awaitTicket(t *leader.Ticket) error {
	if t == nil {
		return nil
	}
	s.ticket = t
	if s.err != nil {
		t.Cancel()
	}
	if !s.l.AwaitTicket(t, s.giveUp) {
		return cmp.Or(s.err, errGivenUp)
	}
	if s.l.Context().Err() != nil {
		return cmp.Or(s.err, leader.ErrStopped)
	}
	return s.err
}

// awaitTurn comes before a publish is proposed. It fails if the channel has ended.
func (ch *Channel) awaitTurn(p *publication) error {
	s := ch.session
	if err := cmp.Or(s.err, ch.err); err != nil || p.stamp.Echo {
		return err
	}
	err := s.awaitTicket(s.vhost.Throttle())
	if t := s.l.TurnInLog(&s.account); t != nil {
		err = cmp.Or(err, s.awaitTicket(t))
		s.account.PassTurn()
	}
	return cmp.Or(err, ch.err)
}

// awaitBodyTurn comes before a body, or its next part, goes to the blob store.
func (s *Session) awaitBodyTurn(b *leader.BodyTurn, size int64) error {
	err := s.awaitTicket(s.vhost.TurnForBody(b))
	b.Begin(s.vhost, size)
	return err
}

// wroteBody takes the lock if the body has had its turn.
func (s *Session) wroteBody(b *leader.BodyTurn, bytes int) error {
	if !b.Wrote(bytes) {
		return nil
	}
	return s.l.Do(func() error { return s.awaitBodyTurn(b, -1) })
}
