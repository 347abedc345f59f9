package state

import (
	"cmp"
	"slices"
)

// tableLogout has a record for each user who has logged out of the console.
const tableLogout = 'l'

// maxLogouts is how many of one user's sessions are remembered singly.
const maxLogouts = 256

// A Logout ends one session of the console before it expires.
type Logout struct {
	User    string `cbor:"1,keyasint"`
	Session string `cbor:"2,keyasint"`
	// ExpiresAt is when the session would end by itself, in Unix milliseconds.
	ExpiresAt int64 `cbor:"3,keyasint"`
}

type endedSession struct {
	_         struct{} `cbor:",toarray"`
	ID        string
	ExpiresAt int64
}

// logouts are one user's. None is ever forgotten: the oldest make way by raising Floor, which at worst
// ends other old sessions of the same user.
type logouts struct {
	// Floor ends every session that expires by then.
	Floor int64 `cbor:"1,keyasint"`
	// Ended is in order of expiry, and never empty.
	Ended []endedSession `cbor:"2,keyasint"`
}

func (l *logouts) cover(session Logout) bool {
	return session.ExpiresAt <= l.Floor || slices.ContainsFunc(l.Ended, func(s endedSession) bool { return s.ID == session.Session })
}

func (l *logouts) lastExpiry() int64 { return l.Ended[len(l.Ended)-1].ExpiresAt }

func (m *Machine) logoutsAt(key []byte) (l logouts, ok bool) {
	value := m.db.Get(key)
	if value == nil {
		return l, false
	}
	l = unmarshal[logouts](m, key, value)
	return l, len(l.Ended) > 0
}

// HasEnded reports whether a session has been logged out of, or may have been if the state cannot be read.
// It takes the lock.
func (m *Machine) HasEnded(session Logout) bool {
	m.Lock()
	defer m.Unlock()
	l, _ := m.logoutsAt(nameKey(tableLogout, session.User))
	return l.cover(session) || m.Err() != nil
}

func (c Logout) apply(m *Machine) {
	key := nameKey(tableLogout, c.User)
	l, _ := m.logoutsAt(key)
	if l.cover(c) {
		return
	}
	l.Ended = append(l.Ended, endedSession{ID: c.Session, ExpiresAt: c.ExpiresAt})
	slices.SortStableFunc(l.Ended, func(a, b endedSession) int { return cmp.Compare(a.ExpiresAt, b.ExpiresAt) })
	if len(l.Ended) > maxLogouts {
		l.Floor, l.Ended = l.Ended[0].ExpiresAt, l.Ended[1:]
	}
	store(m, key, l)
	if m.Users[c.User] == nil {
		m.retireLogouts(c.User)
	}
}

// retireLogouts has a deleted user's record go once its sessions have expired. Until then an import
// could bring the user back with the same password hash, and the sessions with it.
func (m *Machine) retireLogouts(user string) {
	key := nameKey(tableLogout, user)
	if l, ok := m.logoutsAt(key); ok {
		m.setTimer(l.lastExpiry(), key)
	}
}

func (m *Machine) expireLogouts(key []byte) {
	if l, ok := m.logoutsAt(key); ok && l.lastExpiry() <= m.now {
		m.db.Delete(key)
	}
}
