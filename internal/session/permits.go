package session

import (
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// Permit refuses a use of a queue, a journal or an exchange that the user may not make. It needs the lock.
func (s *Session) Permit(u access.Use, noun, name string) error {
	return s.l.Patterns.Permit(s.vhost.VHost, s.identity, u, noun, name)
}

// Identity returns the login as it is now. It needs the lock.
func (s *Session) Identity() access.Identity { return s.identity }

// Renew gives the session the scopes and tags of its user's next token. What was sent before keeps the old ones.
func (s *Session) Renew(next access.Identity) error {
	return s.Do(func() error {
		s.identity.Tags, s.identity.Token = next.Tags, next.Token
		s.recheckAccess()
		return s.err
	})
}

// Topics returns the routing keys that the user may write or read on an exchange. It needs the lock.
func (s *Session) Topics(u access.Use, exchange string) *access.Topics {
	return s.l.Patterns.Topics(s.vhost.VHost, s.identity, u, exchange)
}

// recheckAccess ends the session, or some of its consumers, if they have lost their permission.
func (s *Session) recheckAccess() {
	switch {
	case s.vhost.Gone():
		s.End(refusal.Errorf(refusal.Unavailable, "vhost '%s' is deleted", s.vhost.Name))
	case s.identity.Token == nil && s.l.State.Users[s.User()] == nil:
		s.End(refusal.Errorf(refusal.Unavailable, "user '%s' is deleted", s.User()))
	case !s.identity.MayEnter(s.vhost.VHost):
		s.End(refusal.Errorf(refusal.Unavailable, "user '%s' has lost access to vhost '%s'", s.User(), s.vhost.Name))
	}
	for ch := range s.channels {
		ch.writable = nil
		for _, c := range ch.consumers {
			if c != ch.replier && s.Permit(access.Read, "queue", c.source) != nil {
				c.Revoke()
			}
		}
	}
}

// AwaitChange commits a change, and logs who made it. details are names and values. It needs the lock.
func (s *Session) AwaitChange(c state.Command, what string, details ...string) (int64, error) {
	if s.err != nil { // its virtual host may be gone, and another may have the name
		return 0, s.err
	}
	count, err := s.l.AwaitCommit(c)
	if err == nil {
		s.l.Audit(s.User(), s.vhost.Name, what, details...)
	}
	return count, err
}
