// Package oauthtest is a small OpenID provider, for tests that need tokens which no real one would give.
package oauthtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// Audience is that of its tokens.
const Audience = "mq"

// An Issuer serves discovery and one key on loopback, until its test ends. It is safe for concurrent use.
type Issuer struct {
	URL string
	// Mux has no token endpoint. A test can add one at /token.
	Mux *http.ServeMux
	// Down makes it answer with 503. Requests counts them all.
	Down     atomic.Bool
	Requests atomic.Int64

	t   testing.TB
	mu  sync.Mutex
	key jose.JSONWebKey
}

// New starts one.
func New(t testing.TB) *Issuer {
	i := &Issuer{t: t, Mux: http.NewServeMux(), key: NewKey(t)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.Requests.Add(1)
		if i.Down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		i.Mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	i.URL = server.URL
	i.Mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{
			"issuer": i.URL, "jwks_uri": i.URL + "/keys", "authorization_endpoint": i.URL + "/auth", "token_endpoint": i.URL + "/token",
		})
	})
	i.Mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		key := i.Key()
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.Public()}})
	})
	return i
}

// NewKey returns a private key that no issuer publishes.
func NewKey(t testing.TB) jose.JSONWebKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	return jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: string(jose.ES256), Use: "sig"}
}

// Key returns the private key that it signs with.
func (i *Issuer) Key() jose.JSONWebKey {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.key
}

// Rotate withdraws the key, and publishes another.
func (i *Issuer) Rotate() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.key = NewKey(i.t)
}

// Claims are those of a token.
type Claims = map[string]any

// Claims returns those of a good token. It puts the audience before each scope.
func (i *Issuer) Claims(user string, life time.Duration, scopes ...string) Claims {
	var all []string
	for _, scope := range scopes {
		all = append(all, Audience+"."+scope)
	}
	return Claims{"iss": i.URL, "aud": Audience, "sub": user, "exp": time.Now().Add(life).Unix(), "scope": strings.Join(all, " ")}
}

// Token returns a good one.
func (i *Issuer) Token(user string, life time.Duration, scopes ...string) string {
	return Sign(i.t, i.Key(), i.Claims(user, life, scopes...))
}

// Sign makes a token with any key and claims.
func Sign(t testing.TB, key jose.JSONWebKey, claims Claims) (token string) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, nil)
	if err == nil {
		token, err = jwt.Signed(signer).Claims(claims).Serialize()
	}
	if err != nil {
		t.Error(err)
	}
	return token
}
