package oauth

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const (
	// maxTokenBytes leaves room in the frame of an AMQP login for the client's properties.
	maxTokenBytes = 24 << 10
	maxNameBytes  = 255
	maxScopes     = 500
	// clockSkew is how far the issuer's clock may be ahead. A token's end gets no such grace.
	clockSkew = time.Minute
)

// algorithms has none with a shared secret, for which a public key could be passed off as the secret.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// A Token is what a token that has passed every check says.
type Token struct {
	Name      string
	ExpiresAt time.Time
	// Scopes are those for the audience, without that prefix.
	Scopes []string
	Claims Claims
}

// Claims are the members of a token, or of an object in one.
type Claims map[string]json.RawMessage

// find takes a name as it is, or else as a path with dots.
func (c Claims) find(name string) json.RawMessage {
	outer, rest, nested := strings.Cut(name, ".")
	if value, ok := c[name]; ok || !nested {
		return value
	}
	var inner Claims
	_ = json.Unmarshal(c[outer], &inner) // what is no object has no members
	return inner.find(rest)
}

// Text returns "" unless the claim is a string.
func (c Claims) Text(name string) (text string) {
	_ = json.Unmarshal(c.find(name), &text)
	return text
}

// words reads a list of strings, or one string with spaces.
func (c Claims) words(name string) (list []string) {
	if json.Unmarshal(c.find(name), &list) == nil {
		return list
	}
	return strings.Fields(c.Text(name))
}

// LooksLikeToken tells a JSON Web Token, good or bad, from a password.
func LooksLikeToken(secret string) bool {
	if strings.Count(secret, ".") != 2 {
		return false
	}
	first, _, _ := strings.Cut(secret, ".")
	text, err := base64.RawURLEncoding.DecodeString(first)
	var header struct{ Alg string }
	return err == nil && json.Unmarshal(text, &header) == nil && header.Alg != ""
}

// Verify checks a token's issuer, audience, times and signature. Its error completes "the token ...".
func (i *Issuer) Verify(ctx context.Context, text string) (*Token, error) {
	if len(text) > maxTokenBytes {
		return nil, fmt.Errorf("has %d bytes, and the limit is %d", len(text), maxTokenBytes)
	}
	signed, err := jose.ParseSignedCompact(text, algorithms)
	if err != nil {
		return nil, errors.New("is no JSON Web Token that is signed with RSA, ECDSA or Ed25519")
	}
	// The claims come first, so that a token which is of no use anyway is no reason to call the issuer.
	token, err := i.config.read(signed.UnsafePayloadWithoutVerification(), time.Now())
	if err != nil {
		return nil, err
	}
	if err := i.checkSignature(ctx, signed); err != nil {
		return nil, err
	}
	return token, nil
}

func (i *Issuer) checkSignature(ctx context.Context, signed *jose.JSONWebSignature) error {
	keys, _ := i.current()
	if genuine, _ := keys.check(signed); genuine {
		return nil
	}
	i.awaitReading(ctx) // also for a known id, which some issuers give to the next key too
	keys, _ = i.current()
	genuine, known := keys.check(signed)
	_, up := i.Status()
	switch {
	case genuine:
		return nil
	case known:
		return errors.New("has a wrong signature")
	case !up:
		return errors.New("is signed with an unknown key, and the issuer cannot be asked for its keys just now")
	}
	return errors.New("is signed with an unknown key")
}

func (c Config) read(payload []byte, now time.Time) (*Token, error) {
	var registered jwt.Claims
	var all Claims
	if cmp.Or(json.Unmarshal(payload, &registered), json.Unmarshal(payload, &all)) != nil {
		return nil, errors.New("has malformed claims")
	}
	if err := c.checkClaims(registered, now); err != nil {
		return nil, err
	}
	token := &Token{Name: cmp.Or(registered.Subject, all.Text("client_id")), ExpiresAt: registered.Expiry.Time(), Scopes: c.scopesIn(all), Claims: all}
	if c.UsernameClaim != "" {
		token.Name = cmp.Or(all.Text(c.UsernameClaim), token.Name)
	}
	switch {
	case token.Name == "":
		return nil, errors.New("names no user: it has neither sub nor client_id")
	case len(token.Name) > maxNameBytes || strings.ContainsFunc(token.Name, unicode.IsControl):
		return nil, fmt.Errorf("names a user with control characters, or of more than %d bytes", maxNameBytes)
	case len(token.Scopes) > maxScopes:
		return nil, fmt.Errorf("has %d scopes for this broker, and the limit is %d", len(token.Scopes), maxScopes)
	}
	return token, nil
}

func (c Config) checkClaims(claims jwt.Claims, now time.Time) error {
	err := claims.ValidateWithLeeway(jwt.Expected{Issuer: c.Issuer, AnyAudience: jwt.Audience{c.Audience}, Time: now}, clockSkew)
	switch {
	case errors.Is(err, jwt.ErrInvalidIssuer):
		return errors.New("is from another issuer")
	case errors.Is(err, jwt.ErrInvalidAudience):
		return fmt.Errorf("is not for the audience '%s'", c.Audience)
	case claims.Expiry == nil: // which the library lets pass
		return errors.New("has no expiry")
	case !now.Before(claims.Expiry.Time()):
		return errors.New("has expired")
	case err != nil:
		return errors.New("is not valid yet: compare the clocks of the issuer and the broker")
	}
	return nil
}

func (c Config) scopesIn(claims Claims) (scopes []string) {
	all := claims.words("scope")
	if c.ScopeClaim != "" {
		all = append(all, claims.words(c.ScopeClaim)...)
	}
	for _, scope := range all {
		if rest, ours := strings.CutPrefix(scope, c.Audience+"."); ours {
			scopes = append(scopes, rest)
		}
	}
	return scopes
}
