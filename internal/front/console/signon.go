package console

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/front/api"
	"github.com/cloakroom-mq/cloakroom/internal/oauth"
)

const (
	// renewalPause is how long a session waits after a renewal that has failed.
	renewalPause       = 5 * time.Second
	rememberedRenewals = 1000
)

// signOn is both steps of single sign-on: without a code the page learns where to go, and with one it gets a session.
// The page keeps the state and the verifier in between, so either step can come to any node.
func (s *sessions) signOn(w http.ResponseWriter, r *http.Request) {
	var step struct {
		ReturnTo       string `json:"return_to"` // which the issuer holds to the addresses that are registered
		Code, Verifier string
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(loginPatience)) // the server lifts it after the response
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxLoginBytes)).Decode(&step)
	switch {
	case s.api.Issuer() == nil:
		refuse(w, http.StatusNotFound, "this broker has no --oauth-issuer")
	case err != nil || step.ReturnTo == "":
		refuse(w, http.StatusBadRequest, `want {"return_to": …}, and on the way back "code" and "verifier" too`)
	case step.Code == "":
		s.beginSignOn(w, r, step.ReturnTo)
	default:
		s.finishSignOn(w, r, step.ReturnTo, step.Code, step.Verifier)
	}
}

func refuseFor(w http.ResponseWriter, err error) {
	status, reason := api.Refusal(err)
	refuse(w, status, reason)
}

func (s *sessions) beginSignOn(w http.ResponseWriter, r *http.Request, returnTo string) {
	begun, err := s.api.Issuer().BeginSignOn(r.Context(), returnTo)
	if err != nil {
		refuseFor(w, err)
		return
	}
	answer(w, http.StatusOK, begun)
}

func (s *sessions) finishSignOn(w http.ResponseWriter, r *http.Request, returnTo, code, verifier string) {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // all that does not parse shares one limit
	grant, err := s.api.Issuer().FinishSignOn(r.Context(), returnTo, code, verifier, from.Addr())
	if err != nil {
		refuseFor(w, err)
		return
	}
	p, err := s.passFor(r, grant, pass{ID: rand.Text(), Expires: time.Now().Add(sessionLife).Unix()})
	switch {
	case err != nil:
		refuseFor(w, err)
	case !p.User.Is(access.Management):
		refuse(w, http.StatusForbidden, "you may not use the console: that takes a scope for the tag management, policymaker, monitoring or administrator")
	default:
		s.openPass(w, r, p)
	}
}

// openPass answers a login by token.
func (s *sessions) openPass(w http.ResponseWriter, r *http.Request, p pass) {
	p.Secure = cookieFor(r).Secure
	if !s.setPass(w, r, p) {
		refuse(w, http.StatusForbidden, "the token has more scopes than the session's cookies can hold: use wildcards in them")
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// passFor returns the session p with a grant's token.
func (s *sessions) passFor(r *http.Request, grant oauth.Grant, p pass) (pass, error) {
	user, err := s.api.LoginByToken(r, grant.Access)
	if err != nil {
		return p, err
	}
	if p.User.Name != "" && p.User.Name != user.Name {
		return p, errors.New("the next token is another user's")
	}
	p.User, p.Refresh, p.RenewAt = user, grant.Refresh, time.Now().Add(user.Token.Left()/2).UnixMilli()
	return p, nil
}

// A renewal is one use of a refresh token. All the requests that come with the same cookie share it, because an
// issuer may take a second use for theft.
type renewal struct {
	mu      sync.Mutex
	next    *pass
	triedAt time.Time
}

type renewalKey struct {
	session string
	dueAt   int64
}

func newRenewals() *lru.Cache[renewalKey, *renewal] {
	cache, _ := lru.New[renewalKey, *renewal](rememberedRenewals) // fails only on a size below 1
	return cache
}

// keepFresh returns the session's login, which it first renews if that is due. Its token may still have ended.
func (s *sessions) keepFresh(w http.ResponseWriter, r *http.Request, p pass) access.Identity {
	if p.Refresh == "" || time.Now().UnixMilli() < p.RenewAt {
		return p.User
	}
	if _, up := s.api.Issuer().Status(); !up && p.User.Token.Left() > 0 { // so that no page waits for it
		return p.User
	}
	if next := s.renew(r, p); next != nil && s.setPass(w, r, *next) {
		return next.User
	}
	return p.User
}

// renew returns nil if it fails.
func (s *sessions) renew(r *http.Request, p pass) *pass {
	shared := new(renewal)
	if earlier, ok, _ := s.renewals.PeekOrAdd(renewalKey{p.ID, p.RenewAt}, shared); ok {
		shared = earlier
	}
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if shared.next != nil || time.Since(shared.triedAt) < renewalPause {
		return shared.next
	}
	defer func() { shared.triedAt = time.Now() }()
	r = r.WithContext(context.WithoutCancel(r.Context())) // the refresh token is spent even if this page has gone
	grant, err := s.api.Issuer().RenewSignOn(r.Context(), p.Refresh)
	if err != nil {
		return nil
	}
	if next, err := s.passFor(r, grant, p); err == nil {
		shared.next = &next
	}
	return shared.next
}
