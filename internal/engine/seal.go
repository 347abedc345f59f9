package engine

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"

	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// Seal returns a proof that this login happened, for a front end to hand to its client. The proof is
// tied to the terms, such as an expiry, and to the user's password, of which it reveals nothing.
func (id Identity) Seal(key []byte, terms string) []byte {
	mac := hmac.New(sha256.New, key)
	_, _ = fmt.Fprintf(mac, "%q%q%q", id.Name, id.passwordHash, terms)
	return mac.Sum(nil)
}

// Unseal turns a proof back into a login, on any node that has the key. It fails once the user is
// deleted or has another password.
func (l *Logins) Unseal(key []byte, name, terms string, seal []byte) (Identity, error) {
	user := l.user(name)
	id := Identity{user.Name, user.Tags, user.PasswordHash}
	if !hmac.Equal(seal, id.Seal(key, terms)) || id.passwordHash == "" {
		return Identity{}, ErrBadLogin
	}
	return id, nil
}

// LogOut ends a sealed login for good, on every node.
func (e *Engine) LogOut(session state.Logout) error {
	e.m.Lock()
	defer e.leave()
	_, err := e.execute(&state.Define{Logouts: []state.Logout{session}})
	return err
}

// HasEnded reports whether LogOut has ended a sealed login.
func (l *Logins) HasEnded(session state.Logout) bool {
	l.m.Lock()
	defer l.m.Unlock()
	return l.m.HasEnded(session)
}
