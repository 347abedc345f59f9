package api

import (
	"errors"
	"net/http"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/oauth"
)

// Issuer returns nil unless the node takes tokens.
func (s *Server) Issuer() *oauth.Issuer { return s.config.Logins.Issuer() }

// LoginByToken checks a token that came in r, or that was given for a code in it.
func (s *Server) LoginByToken(r *http.Request, token string) (access.Identity, error) {
	if err := s.mayLogIn(r, ""); err != nil {
		return access.Identity{}, err
	}
	id, err := s.config.Logins.LoginByToken(r.Context(), token)
	if err != nil {
		s.tokenWarnings.Do(func() { s.config.Logger.Warn("HTTP login refused", "client", r.RemoteAddr, "error", err) })
	}
	return id, err
}

func bearerOf(r *http.Request) (token string, ok bool) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.TrimSpace(token), strings.EqualFold(scheme, "Bearer")
}

// challenge says how to log in. To a client with a token it says whether another could help.
func (c *Call) challenge(cause error) {
	const name = "WWW-Authenticate"
	header := c.Writer.Header()
	if errors.Is(cause, access.ErrBadToken) {
		header.Set(name, `Bearer realm="Cloakroom", error="invalid_token"`)
		return
	}
	header.Set(name, `Basic realm="Cloakroom", charset="UTF-8"`)
	if c.server.Issuer() != nil {
		header.Add(name, `Bearer realm="Cloakroom"`)
	}
}

func (p *scrape) measureIssuer(issuer *oauth.Issuer) {
	if issuer == nil {
		return
	}
	keys, up := issuer.Status()
	p.one("oauth_issuer_up", "Whether the OAuth issuer gave its keys when this node last asked.", oneIf(up))
	p.one("oauth_keys", "The OAuth issuer's keys that this node knows.", int64(keys))
}
