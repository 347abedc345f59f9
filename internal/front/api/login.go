package api

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/definitions"
	"github.com/cloakroom-mq/cloakroom/internal/front/certname"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

type userKey struct{}

// AsUser returns r as a request of someone whom Login has let in, for a front end that keeps
// sessions. It works until the user is deleted or gets another password, and with their present
// tags. Then it gets 401. What the user may not do gets 403.
func AsUser(r *http.Request, id access.Identity) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), userKey{}, id))
}

func sessionOf(r *http.Request) (access.Identity, bool) {
	id, ok := r.Context().Value(userKey{}).(access.Identity)
	return id, ok
}

// Login checks a password that came in r. It fails with access.ErrThrottled after too many failures.
func (s *Server) Login(r *http.Request, name, password string) (access.Identity, error) {
	if s.config.Logins.IsToken(password) {
		return s.LoginByToken(r, password)
	}
	if err := s.mayLogIn(r, name); err != nil {
		return access.Identity{}, err
	}
	id, err := s.config.Logins.Login(r.Context(), name, password, remoteAddr(r))
	if errors.Is(err, access.ErrBadLogin) { // a throttled one is not logged, so guessing cannot flood the log
		const maxLoggedName = 255
		s.config.Logger.Warn("HTTP login refused", "client", r.RemoteAddr, "user", name[:min(len(name), maxLoggedName)])
	}
	return id, err
}

// Certified logs in the user whom the request's client certificate names.
func (s *Server) Certified(r *http.Request) (access.Identity, error) {
	name := certname.From(r)
	if name == "" {
		return access.Identity{}, statusf(http.StatusUnauthorized, "there is no client certificate with a user's name in it")
	}
	if err := s.mayLogIn(r, name); err != nil {
		return access.Identity{}, err
	}
	id, err := s.config.Logins.Certified(name, remoteAddr(r))
	if err != nil {
		return id, statusf(http.StatusUnauthorized, "%v", err)
	}
	return id, nil
}

// mayLogIn makes the checks that come before any proof is looked at.
func (s *Server) mayLogIn(r *http.Request, name string) error {
	switch {
	case s.config.State.IsNew() && s.config.Node.Obstacle() != "":
		return s.noLeader()
	case s.config.State.IsNew():
		return statusf(http.StatusServiceUnavailable, "this node has not yet joined its cluster, so it has no users")
	case name == access.Guest && !isLocal(r):
		return access.ErrRemoteGuest
	}
	return nil
}

// LogOut ends a front end's session on every node, and returns once that is committed.
func (s *Server) LogOut(session state.Logout) error {
	e := s.config.Admin()
	if e == nil {
		return errNoLeader
	}
	return e.Leader.Commit(&state.Define{Logouts: []state.Logout{session}})
}

// HasEnded reports whether LogOut has ended a session.
func (s *Server) HasEnded(session state.Logout) bool { return s.config.State.HasEnded(session) }

// CheckLeading fails unless this node serves as the leader. Any other may lack the latest users and logouts.
func (s *Server) CheckLeading() error {
	if s.config.Admin() == nil {
		return errNoLeader
	}
	return nil
}

func (s *Server) identify(r *http.Request) (access.Identity, error) {
	if id, ok := sessionOf(r); ok {
		if id.OwnUser() == access.Guest && !isLocal(r) {
			return access.Identity{}, access.ErrRemoteGuest
		}
		return s.config.Logins.Renew(id)
	}
	if certname.From(r) != "" && r.Header.Get("Authorization") == "" {
		return s.Certified(r)
	}
	if token, ok := bearerOf(r); ok {
		return s.LoginByToken(r, token)
	}
	name, password, ok := r.BasicAuth()
	if !ok {
		return access.Identity{}, statusf(http.StatusUnauthorized, "log in with basic auth")
	}
	return s.Login(r, name, password)
}

func remoteAddr(r *http.Request) netip.Addr {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // what does not parse is not loopback
	return from.Addr().Unmap()
}

// isLocal tells a program on this machine from another site's page in a browser on this machine,
// which can point its own name at 127.0.0.1 but cannot choose its Host or its Origin.
func isLocal(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, r.Host) {
			return false
		}
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	addr, _ := netip.ParseAddr(host)
	return remoteAddr(r).IsLoopback() && (strings.EqualFold(host, "localhost") || addr.IsLoopback()) && !isRelayed(r.Header)
}

// isRelayed reports whether a reverse proxy on this machine says that its client is on another.
// Anyone can send these headers, so they only ever take trust away.
func isRelayed(header http.Header) bool {
	var clients []string
	for _, line := range slices.Concat(header.Values("X-Forwarded-For"), header.Values("X-Real-Ip")) {
		clients = append(clients, strings.Split(line, ",")...)
	}
	for _, line := range header.Values("Forwarded") {
		for pair := range strings.FieldsFuncSeq(line, func(c rune) bool { return c == ',' || c == ';' }) {
			if key, value, _ := strings.Cut(strings.TrimSpace(pair), "="); strings.EqualFold(key, "for") {
				clients = append(clients, value)
			}
		}
	}
	return slices.ContainsFunc(clients, func(client string) bool {
		client = strings.Trim(client, "\" \t")
		withPort, _ := netip.ParseAddrPort(client)
		bare, _ := netip.ParseAddr(strings.Trim(client, "[]"))
		return !withPort.Addr().Unmap().IsLoopback() && !bare.Unmap().IsLoopback()
	})
}

// OffersGuest reports whether the request's client could log in as guest, with the password that everyone knows.
func (s *Server) OffersGuest(r *http.Request) bool {
	s.config.State.Lock()
	guest := s.config.State.Users[access.Guest] // a User is replaced, never changed
	s.config.State.Unlock()
	return isLocal(r) && definitions.IsDefaultGuest(guest) && access.Identity{Tags: guest.Tags}.Is(access.Management)
}
