package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

const ticketPrefix = "ticket:"

// Ticket returns a password with which a link logs in as the user, at this process and no other.
// It must never leave the process.
func (l *Logins) Ticket(user string) string {
	mac := hmac.New(sha256.New, l.key)
	_, _ = fmt.Fprintf(mac, "%s%q", ticketPrefix, user)
	return ticketPrefix + hex.EncodeToString(mac.Sum(nil))
}

func (l *Logins) isTicket(user, password string) bool {
	return user != "" && strings.HasPrefix(password, ticketPrefix) && hmac.Equal([]byte(password), []byte(l.Ticket(user)))
}
