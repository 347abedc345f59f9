package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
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
	id := identityOfUser(user)
	if !hmac.Equal(seal, id.Seal(key, terms)) || id.passwordHash == "" {
		return Identity{}, ErrBadLogin
	}
	return id, nil
}
