package broker

import (
	"crypto/x509"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/oauth"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// OAuth names an OpenID provider whose access tokens are logins. Give every node of a cluster the same.
type OAuth struct {
	// Issuer is the provider's URL, exactly as its tokens have it. It must use https, unless it is on loopback.
	// Audience is the name that they must have in aud, and that starts each scope. Both are required.
	Issuer, Audience string
	// RootCAs, if set, are trusted for the provider in place of the system's.
	RootCAs *x509.CertPool
	// UsernameClaim names the user in a token that has it. Otherwise sub does, and then client_id.
	// ScopeClaim holds scopes beside those in scope. In both, dots lead into objects.
	UsernameClaim, ScopeClaim string
	// ClientID is the console's at the provider, for single sign-on. The default is Audience.
	// ClientSecret is empty for a public client.
	ClientID, ClientSecret string
	// SignOnScopes are what the console asks for. The default is openid, and all the scopes for Audience.
	SignOnScopes []string
}

func (o *OAuth) check() error {
	if o == nil {
		return nil
	}
	return oauth.Config(*o).Check()
}

// startIssuer returns nil without OAuth. It does not wait for the issuer.
func (n *node) startIssuer() *oauth.Issuer {
	if n.config.OAuth == nil {
		return nil
	}
	issuer := oauth.New(oauth.Config(*n.config.OAuth), keyStore{n}, n.config.Logger)
	n.tasks.Go(func() { issuer.Run(n.ctx) })
	n.tasks.Go(func() { n.whileLeading(time.Minute, func(*leader.Leader) { issuer.Share() }) })
	return issuer
}

// A keyStore keeps the issuer's keys in the replicated state, for a node that starts or comes to lead while the issuer is down.
type keyStore struct{ n *node }

func (s keyStore) Load() string { return s.n.state.Setting(oauth.KeysSetting) }

func (s keyStore) Save(keys string) {
	if e := s.n.Leader(); e != nil {
		// If this fails, the issuer's next reading or the next leader tries again.
		_ = e.Commit(&state.Define{Settings: []state.Setting{{Name: oauth.KeysSetting, Value: keys}}})
	}
}
