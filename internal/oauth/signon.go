package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/oauth2"
	"golang.org/x/time/rate"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

const (
	// One address may bring this many codes in a row, and then one in each interval.
	signOnBurst         = 20
	signOnInterval      = time.Second
	rememberedAddresses = 10_000
)

// signOnLimits keeps made-up codes from becoming a flood of requests to the issuer.
type signOnLimits struct {
	byAddress *lru.Cache[netip.Addr, *rate.Limiter]
}

func newSignOnLimits() signOnLimits {
	byAddress, _ := lru.New[netip.Addr, *rate.Limiter](rememberedAddresses) // fails only on a size below 1
	return signOnLimits{byAddress}
}

func (l signOnLimits) allow(from netip.Addr) bool {
	l.byAddress.ContainsOrAdd(from, rate.NewLimiter(rate.Every(signOnInterval), signOnBurst))
	limiter, ok := l.byAddress.Get(from)
	return !ok || limiter.Allow()
}

// A SignOn is the start of the authorization code flow, with PKCE. The browser goes to URL, and keeps the rest for its return.
type SignOn struct {
	URL      string `json:"url"`
	State    string `json:"state"`
	Verifier string `json:"verifier"`
}

// A Grant is what the issuer gives for a sign-on. Refresh is empty if it cannot be renewed.
type Grant struct{ Access, Refresh string }

// BeginSignOn returns where to send a browser that is to come back to returnTo.
func (i *Issuer) BeginSignOn(ctx context.Context, returnTo string) (SignOn, error) {
	client, err := i.signOnClient(ctx, returnTo)
	if err != nil {
		return SignOn{}, err
	}
	// The console's page goes there, so it must be nothing like javascript:.
	if page, err := url.Parse(client.Endpoint.AuthURL); err != nil || i.config.checkAddress(page) != nil {
		return SignOn{}, refusal.Errorf(refusal.Unavailable, "the issuer has no authorization_endpoint that uses https")
	}
	s := SignOn{State: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	s.URL = client.AuthCodeURL(s.State, append(i.config.audienceOptions(), oauth2.S256ChallengeOption(s.Verifier))...)
	return s, nil
}

// FinishSignOn trades the code with which a browser has come back.
func (i *Issuer) FinishSignOn(ctx context.Context, returnTo, code, verifier string, from netip.Addr) (Grant, error) {
	if !i.signOns.allow(from) {
		return Grant{}, refusal.Errorf(refusal.Unavailable, "too many sign-ons from this address: wait a few seconds")
	}
	client, err := i.signOnClient(ctx, returnTo)
	if err != nil {
		return Grant{}, err
	}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, i.client)
	return i.grantOf(client.Exchange(ctx, code, append(i.config.audienceOptions(), oauth2.VerifierOption(verifier))...))
}

// RenewSignOn trades a grant's refresh token for the next grant.
func (i *Issuer) RenewSignOn(ctx context.Context, refresh string) (Grant, error) {
	client, err := i.signOnClient(ctx, "")
	if err != nil {
		return Grant{}, err
	}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, i.client)
	return i.grantOf(client.TokenSource(ctx, &oauth2.Token{RefreshToken: refresh}).Token())
}

func (i *Issuer) grantOf(token *oauth2.Token, err error) (Grant, error) {
	if err == nil {
		return Grant{token.AccessToken, token.RefreshToken}, nil
	}
	// The error itself holds the whole answer, in which an issuer may repeat what it was sent.
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.ErrorCode != "" {
		return Grant{}, refusal.Errorf(refusal.Forbidden, "the issuer refused the sign-on with %.60q", refused.ErrorCode)
	}
	return Grant{}, errIssuerDown
}

var errIssuerDown = refusal.Errorf(refusal.Unavailable, "the issuer does not answer: try again, or log in with a password")

func (i *Issuer) signOnClient(ctx context.Context, returnTo string) (*oauth2.Config, error) {
	if i.discovered() == nil {
		i.awaitReading(ctx)
	}
	where, c := i.discovered(), i.config
	if where == nil {
		return nil, errIssuerDown
	}
	// Left to itself, the library would try a code twice to find the style.
	style := oauth2.AuthStyleInParams
	if c.ClientSecret != "" && (len(where.AuthMethods) == 0 || slices.Contains(where.AuthMethods, "client_secret_basic")) {
		style = oauth2.AuthStyleInHeader
	}
	return &oauth2.Config{
		ClientID: cmp.Or(c.ClientID, c.Audience), ClientSecret: c.ClientSecret, RedirectURL: returnTo, Scopes: c.scopesToAskFor(where.Scopes),
		Endpoint: oauth2.Endpoint{AuthURL: where.Authorization, TokenURL: where.Token, AuthStyle: style},
	}, nil
}

func (i *Issuer) discovered() *endpoints {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.endpoints
}

// scopesToAskFor leaves it to the issuer which of them a person gets.
func (c Config) scopesToAskFor(supported []string) []string {
	if len(c.SignOnScopes) > 0 {
		return c.SignOnScopes
	}
	ours := slices.DeleteFunc(slices.Clone(supported), func(scope string) bool { return !strings.HasPrefix(scope, c.Audience+".") })
	if len(ours) == 0 {
		for _, scope := range []string{
			"tag:management", "tag:policymaker", "tag:monitoring", "tag:administrator",
			"configure:*/*", "write:*/*", "read:*/*", "write:*/*/*", "read:*/*/*",
		} {
			ours = append(ours, c.Audience+"."+scope)
		}
	}
	return append([]string{"openid"}, ours...)
}

// audienceOptions names the audience in both of the ways that issuers know. RFC 8707's takes only a URI.
func (c Config) audienceOptions() []oauth2.AuthCodeOption {
	options := []oauth2.AuthCodeOption{oauth2.SetAuthURLParam("audience", c.Audience)}
	if u, err := url.Parse(c.Audience); err == nil && u.IsAbs() {
		options = append(options, oauth2.SetAuthURLParam("resource", c.Audience))
	}
	return options
}
