package access

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/oauth"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A Token is what a login has from an OAuth 2 token. It alone says what the login may use: the permissions of a
// user with the same name count for nothing. It never changes.
type Token struct {
	ExpiresAt int64 // Unix seconds
	Scopes    []Scope
}

// Left returns how long the token still lasts.
func (t *Token) Left() time.Duration { return time.Until(time.Unix(t.ExpiresAt, 0)) }

// ErrBadToken is in every refusal of a token.
var ErrBadToken = errors.New("bad token")

type tokenRefusal struct{ error }

func (e tokenRefusal) Unwrap() []error { return []error{e.error, ErrBadToken} }

func badToken(why string) error {
	return tokenRefusal{refusal.Errorf(refusal.Forbidden, "Login was refused: the token %s", why)}
}

// TrustIssuer lets in the tokens of an issuer, which may be nil. It must come before any login.
func (l *Logins) TrustIssuer(issuer *oauth.Issuer) { l.issuer = issuer }

// Issuer returns nil unless the node takes tokens.
func (l *Logins) Issuer() *oauth.Issuer { return l.issuer }

// IsToken reports whether a password is to be checked as a token. The user name beside it then means nothing.
func (l *Logins) IsToken(password string) bool {
	return l.issuer != nil && oauth.LooksLikeToken(password)
}

// LoginByToken checks a token. ctx bounds the wait for a key that is not yet known.
func (l *Logins) LoginByToken(ctx context.Context, text string) (Identity, error) {
	if l.issuer == nil {
		return Identity{}, badToken("cannot be checked, because this broker has no --oauth-issuer")
	}
	token, err := l.issuer.Verify(ctx, text)
	if err != nil {
		return Identity{}, badToken(err.Error())
	}
	return identityOf(token), nil
}

// identityOf passes over a scope that it does not understand, as RabbitMQ does.
func identityOf(token *oauth.Token) Identity {
	id := Identity{Name: token.Name, Token: &Token{ExpiresAt: token.ExpiresAt.Unix()}}
	for _, text := range slices.Compact(slices.Sorted(slices.Values(token.Scopes))) {
		if tag, ok := strings.CutPrefix(text, "tag:"); ok && tag != "" {
			id.Tags = append(id.Tags, tag)
		} else if scope, ok := parseScope(text, token.Claims.Text); ok {
			id.Token.Scopes = append(id.Token.Scopes, scope)
		}
	}
	return id
}

// has reports whether some scope for the use, in the virtual host, passes the test.
func (t *Token) has(vhost string, u Use, test func(Scope) bool) bool {
	return slices.ContainsFunc(t.Scopes, func(s Scope) bool {
		return (s.Use == u || u == Look) && s.VHost.matches(vhost, vhost) && test(s)
	})
}

func (t *Token) grants(vhost string, u Use, noun, name string) bool {
	return t.has(vhost, u, func(s Scope) bool { return s.covers(vhost, noun, name) })
}

// tokenTopics is Patterns.Topics for a token. As in RabbitMQ, only a scope with a part for keys allows any at a topic
// exchange. A token with no such scope may still name an exchange that does not exist yet, as for its dead letters.
func (id Identity) tokenTopics(v *state.VHost, u Use, exchangeName string) *Topics {
	x := v.Exchanges[exchangeName]
	if exchangeName == "" || x != nil && x.Kind() != exchange.Topic {
		return nil
	}
	var keys []wildcard
	for _, s := range id.Token.Scopes {
		if s.Use == u && s.Key != nil && s.VHost.matches(v.Name, v.Name) && s.Name.matches(exchangeName, v.Name) {
			keys = append(keys, *s.Key)
		}
	}
	if slices.Contains(keys, "*") || x == nil && len(keys) == 0 {
		return nil
	}
	return &Topics{keys: keys, use: u, vhost: v.Name, user: id.Name, exchange: exchangeName}
}

// maxKeyMatches bounds the routing keys of one message, times the scopes that each may have to be matched with.
const maxKeyMatches = 20_000

func (t *Topics) permitByScopes(keys []string) error {
	if len(keys)*len(t.keys) > maxKeyMatches {
		return refusal.Errorf(refusal.Forbidden, "the token has %d scopes for this exchange, so a message may have %d routing keys and not %d",
			len(t.keys), maxKeyMatches/len(t.keys), len(keys))
	}
	for _, key := range keys {
		if !slices.ContainsFunc(t.keys, func(w wildcard) bool { return w.matches(key, t.vhost) }) {
			return refusal.Errorf(refusal.Forbidden, "%s access to topic '%.255s' in exchange '%s' in vhost '%s' refused for user '%s': the token needs a scope %[1]s:VHOST/EXCHANGE/KEY",
				t.use, key, t.exchange, t.vhost, t.user)
		}
	}
	return nil
}

// StandIn returns the user with whose permissions something is to go on working after this login has ended, as a
// schedule does. That is the login's own user. A token's permissions end with it, so it must name a user of the
// broker's. That takes an administrator, who could make themselves that user anyway.
func (id Identity) StandIn(noun, named string) (string, error) {
	switch {
	case id.Token == nil:
		return id.Name, nil
	case !id.Is(Administrator):
		return "", refusal.Errorf(refusal.Forbidden, "a %s outlasts a token, so a token needs the tag administrator to set one: or log in as a user of the broker's", noun)
	case named == "":
		return "", refusal.Errorf(refusal.Invalid, "a %s outlasts a token, so it needs a user: name one of the broker's, whose permissions it is to have", noun)
	}
	return named, nil
}

// OwnUser returns the name of the broker's user that has logged in, or "" for a token.
func (id Identity) OwnUser() string {
	if id.Token != nil {
		return ""
	}
	return id.Name
}
