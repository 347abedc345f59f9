package relay

import (
	"context"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

var errTokenEnded = refusal.Errorf(refusal.Unavailable, "the token has expired: renew it in time with connection.update-secret, or connect again with a new one")

// endWithToken keeps the time on the client's own node, so that no election can lengthen it. It needs calling.
func (s *Session) endWithToken() {
	if s.expiry != nil {
		s.expiry.Stop()
	}
	if token := s.header.Identity.Token; token != nil {
		s.expiry = time.AfterFunc(token.Left(), func() { s.link.Disconnect(errTokenEnded) })
	}
}

// UpdateSecret replaces the session's token with another of the same user. A session that has none does
// not expire, so there is nothing to renew. An error ends the connection.
func (s *Session) UpdateSecret(ctx context.Context, secret string) error {
	s.enter()
	old := s.header.Identity
	s.leave() // the check may wait for a new leader, which waits for this session to be attached
	if old.Token == nil {
		return nil
	}
	next, err := s.host.Login(ctx, Credentials{Password: secret, OnlyToken: true})
	switch {
	case refusal.Is(err, refusal.Forbidden):
		return refusal.Errorf(refusal.NotAllowed, "New secret was refused: %s", refusal.From(err).Text)
	case err != nil:
		return err
	case next.Name != old.Name:
		return refusal.Errorf(refusal.NotAllowed, "New secret was refused: the token is for another user than '%s'", old.Name)
	}
	s.enter()
	defer s.leave()
	s.header.Identity = next // for the next leader
	s.endWithToken()
	_, err = s.call(&request{Op: opRenew, Identity: &next}, nil)
	return err
}
