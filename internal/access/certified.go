package access

import (
	"net/netip"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// Certified logs in the user whom a verified client certificate names. The user needs no password.
func (l *Logins) Certified(name string, from netip.Addr) (Identity, error) {
	user := l.state.User(name)
	switch {
	case user == nil:
		return Identity{}, refusal.Errorf(refusal.Forbidden, "Login was refused: the client certificate names no user: there is no '%.200s'", name)
	case name == Guest && !from.Unmap().IsLoopback():
		return Identity{}, ErrRemoteGuest
	}
	return Identity{Name: user.Name, Tags: user.Tags, certified: true}, nil
}
