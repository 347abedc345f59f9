package console

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/front/api"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

const (
	sessionLife   = 12 * time.Hour
	maxLoginBytes = 16 << 10
	loginPatience = 30 * time.Second
	// stretchRounds keeps a cookie from being a cheap way to guess the cluster secret.
	stretchRounds = 100_000
)

var errNoSession = errors.New("the session has ended: log in again")

// A ticket is a session. The browser keeps it, so that any node with the key can go on with it.
type ticket struct {
	User    string `json:"user"`
	ID      string `json:"id"`
	Expires int64  `json:"expires"` // Unix seconds
	Seal    []byte `json:"seal"`
	// Certified means that it began with a client certificate, which each request must have too.
	Certified bool `json:"certified,omitempty"`
	// pass is set in place of Seal for a session from single sign-on.
	pass *pass
}

func (t ticket) terms() string { return fmt.Sprintf("%d %s", t.Expires, t.ID) }

func (t ticket) logout() state.Logout {
	return state.Logout{User: t.User, Session: t.ID, ExpiresAt: time.Unix(t.Expires, 0).UnixMilli()}
}

func (t ticket) encode() string {
	text, _ := json.Marshal(t) // strings and numbers always encode
	return base64.RawURLEncoding.EncodeToString(text)
}

// readTicket checks all but the seal.
func readTicket(value string, now time.Time) (t ticket, ok bool) {
	text, err := base64.RawURLEncoding.DecodeString(value)
	if err != nil || json.Unmarshal(text, &t) != nil {
		return t, false
	}
	return t, now.Unix() < t.Expires
}

// sessions is safe for concurrent use.
type sessions struct {
	api *api.Server
	// keys open sessions, and the first makes them.
	keys     func() [][]byte
	renewals *lru.Cache[renewalKey, *renewal]
}

func newSessions(server *api.Server, secret, oldSecret []byte) *sessions {
	s := &sessions{api: server, renewals: newRenewals()}
	s.keys = sync.OnceValue(func() [][]byte {
		if len(oldSecret) == 0 {
			return [][]byte{keyOf(secret)}
		}
		return [][]byte{keyOf(secret), keyOf(oldSecret)}
	})
	return s
}

func keyOf(secret []byte) []byte {
	key, err := pbkdf2.Key(sha256.New, string(secret), []byte("cloakroom console key 1"), stretchRounds, sha256.Size)
	if len(secret) == 0 || err != nil {
		return []byte(rand.Text())
	}
	return key
}

// cookieFor describes the session's cookie. It has no Path, so the browser confines it to the folder
// of sessionPath, wherever a proxy has mounted that.
func cookieFor(r *http.Request) *http.Cookie {
	// Browsers share cookies between ports, and one host may run several brokers.
	name := strings.TrimSuffix("cloakroom-"+(&url.URL{Host: r.Host}).Port(), "-")
	secure := r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://")
	return &http.Cookie{Name: name, HttpOnly: true, Secure: secure, SameSite: http.SameSiteStrictMode}
}

type credentials struct {
	Name, Password string
	// Certificate asks for the user whom the client certificate names.
	Certificate bool
}

func (s *sessions) check(r *http.Request, c credentials) (access.Identity, error) {
	if c.Certificate {
		return s.api.Certified(r)
	}
	return s.api.Login(r, c.Name, c.Password)
}

func (s *sessions) logIn(w http.ResponseWriter, r *http.Request) {
	var login credentials
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(loginPatience)) // the server lifts it after the response
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxLoginBytes)).Decode(&login); err != nil {
		refuse(w, http.StatusBadRequest, `want {"name": …, "password": …}: `+err.Error())
		return
	}
	user, err := s.check(r, login)
	switch {
	case err != nil:
		status, reason := api.Refusal(err)
		refuse(w, status, reason)
	case user.Require(access.Management) != nil:
		refuse(w, http.StatusForbidden, "this user may not use the console: that takes the tag management, policymaker, monitoring or administrator")
	case user.Token != nil:
		s.openPass(w, r, pass{ID: rand.Text(), Expires: time.Now().Add(sessionLife).Unix(), User: user})
	default:
		t := ticket{User: user.Name, ID: rand.Text(), Expires: time.Now().Add(sessionLife).Unix(), Certified: login.Certificate}
		t.Seal = user.Seal(s.keys()[0], t.terms())
		cookie := cookieFor(r)
		cookie.Value = t.encode()
		http.SetCookie(w, cookie)
		w.WriteHeader(http.StatusNoContent)
	}
}

// open yields the request's sessions that are genuine and have not ended.
func (s *sessions) open(r *http.Request) iter.Seq2[access.Identity, ticket] {
	return func(yield func(access.Identity, ticket) bool) {
		for _, cookie := range r.CookiesNamed(cookieFor(r).Name) {
			user, t, ok := s.read(r, cookie.Value)
			if ok && !s.api.HasEnded(t.logout()) && !yield(user, t) {
				return
			}
		}
	}
}

func (s *sessions) read(r *http.Request, cookie string) (_ access.Identity, _ ticket, genuine bool) {
	if p, ok := s.readPass(r, cookie); ok {
		return p.User, ticket{User: p.User.Name, ID: p.ID, Expires: p.Expires, pass: &p}, true
	}
	t, ok := readTicket(cookie, time.Now())
	if !ok {
		return access.Identity{}, t, false
	}
	for _, key := range s.keys() {
		if user, ok := s.unseal(r, key, t); ok {
			return user, t, true
		}
	}
	return access.Identity{}, t, false
}

func (s *sessions) unseal(r *http.Request, key []byte, t ticket) (_ access.Identity, genuine bool) {
	if t.Certified {
		user, err := s.api.Certified(r)
		return user, err == nil && user.Name == t.User && hmac.Equal(t.Seal, user.Seal(key, t.terms()))
	}
	user, err := s.api.Resume(key, t.User, t.terms(), t.Seal)
	return user, err == nil
}

// resume may set a new cookie. The API refuses a login whose token has ended.
func (s *sessions) resume(w http.ResponseWriter, r *http.Request) (access.Identity, error) {
	for user, t := range s.open(r) {
		if t.pass != nil {
			user = s.keepFresh(w, r, *t.pass)
		}
		if user.Require(access.Management) == nil {
			return user, nil
		}
	}
	return access.Identity{}, errNoSession
}

// end ends the session even of a user who has lost their tag, since they may get it back.
func (s *sessions) end(r *http.Request) error {
	if err := s.api.CheckLeading(); err != nil {
		return err
	}
	for _, t := range s.open(r) {
		if err := s.api.LogOut(t.logout()); err != nil {
			return err
		}
	}
	return nil
}

// logOut leaves the cookie in place if it fails, so that the user can try again.
func (s *sessions) logOut(w http.ResponseWriter, r *http.Request) {
	if err := s.end(r); err != nil {
		status, reason := api.Refusal(err)
		refuse(w, status, reason)
		return
	}
	cookie := cookieFor(r)
	cookie.MaxAge = -1
	http.SetCookie(w, cookie)
	w.WriteHeader(http.StatusNoContent)
}
