package oauth

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/cloakroom-mq/cloakroom/internal/oauth/oauthtest"
)

type memoryStore struct {
	mu   sync.Mutex
	text string
}

func (s *memoryStore) Load() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text
}

func (s *memoryStore) Save(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text = text
}

func run(t *testing.T, address string, store Store) *Issuer {
	config := Config{Issuer: address, Audience: oauthtest.Audience, UsernameClaim: "email", ScopeClaim: "realm.roles"}
	i := New(config, store, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	running.Go(func() { i.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return i
}

// expect takes "" for a token that is to pass.
func expect(t *testing.T, i *Issuer, token, refusal string) {
	t.Helper()
	_, err := i.Verify(t.Context(), token)
	if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
		t.Errorf("got %v, want %q", err, refusal)
	}
}

func TestEachClaimIsChecked(t *testing.T) {
	t.Parallel()
	provider := oauthtest.New(t)
	i := run(t, provider.URL, new(memoryStore))
	for _, c := range []struct {
		change  oauthtest.Claims
		refusal string
	}{
		{nil, ""},
		{oauthtest.Claims{"aud": []string{"other", oauthtest.Audience}}, ""},
		{oauthtest.Claims{"nbf": time.Now().Add(20 * time.Second).Unix()}, ""},
		{oauthtest.Claims{"sub": nil, "client_id": "app"}, ""},
		{oauthtest.Claims{"iss": provider.URL + "/"}, "another issuer"},
		{oauthtest.Claims{"iss": nil}, "another issuer"},
		{oauthtest.Claims{"aud": "mq2"}, "not for the audience"},
		{oauthtest.Claims{"aud": nil}, "not for the audience"},
		{oauthtest.Claims{"exp": time.Now().Unix()}, "has expired"},
		{oauthtest.Claims{"exp": nil}, "no expiry"},
		{oauthtest.Claims{"exp": "never"}, "malformed"},
		{oauthtest.Claims{"nbf": time.Now().Add(time.Hour).Unix()}, "not valid yet"},
		{oauthtest.Claims{"sub": nil}, "names no user"},
		{oauthtest.Claims{"sub": "a\nb"}, "control characters"},
		{oauthtest.Claims{"sub": strings.Repeat("a", 256)}, "255 bytes"},
		{oauthtest.Claims{"scope": strings.Repeat("mq.read:a/b ", 501)}, "limit is 500"},
		{oauthtest.Claims{"padding": strings.Repeat("a", maxTokenBytes)}, "limit is 24576"},
	} {
		claims := provider.Claims("ann", time.Hour)
		maps.Copy(claims, c.change)
		maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
		expect(t, i, oauthtest.Sign(t, provider.Key(), claims), c.refusal)
	}
}

func TestOnlyTheIssuersSignaturePasses(t *testing.T) {
	t.Parallel()
	provider := oauthtest.New(t)
	i, claims := run(t, provider.URL, new(memoryStore)), provider.Claims("ann", time.Hour)
	ann, bob := strings.Split(provider.Token("ann", time.Hour), "."), strings.Split(provider.Token("bob", time.Hour), ".")
	expect(t, i, ann[0]+"."+bob[1]+"."+ann[2], "wrong signature")
	expect(t, i, base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))+"."+ann[1]+".", "is no JSON Web Token")

	other := oauthtest.NewKey(t)
	expect(t, i, oauthtest.Sign(t, other, claims), "unknown key")
	other.KeyID = provider.Key().KeyID
	expect(t, i, oauthtest.Sign(t, other, claims), "wrong signature")
	other.Key, other.Algorithm = make([]byte, 32), string(jose.HS256)
	expect(t, i, oauthtest.Sign(t, other, claims), "is no JSON Web Token")

	unnamed := provider.Key()
	unnamed.KeyID = ""
	expect(t, i, oauthtest.Sign(t, unnamed, claims), "")
}

func TestTheNameAndTheScopesComeFromTheConfiguredClaims(t *testing.T) {
	t.Parallel()
	provider := oauthtest.New(t)
	claims := provider.Claims("8f2c", time.Hour)
	claims["email"], claims["scope"] = "ann@example.com", []string{"openid", "mq.read:a/b", "mq2.read:*/*", "read:*/*"}
	claims["realm"] = oauthtest.Claims{"roles": "mq.tag:monitoring other"}
	token, err := run(t, provider.URL, new(memoryStore)).Verify(t.Context(), oauthtest.Sign(t, provider.Key(), claims))
	if err != nil || token.Name != "ann@example.com" || !slices.Equal(token.Scopes, []string{"read:a/b", "tag:monitoring"}) {
		t.Errorf("got %+v, %v", token, err)
	}
}

func TestANewKeyWorksAtOnceAndAWithdrawnOneStops(t *testing.T) {
	t.Parallel()
	provider := oauthtest.New(t)
	i, old := run(t, provider.URL, new(memoryStore)), provider.Token("ann", time.Hour)
	expect(t, i, old, "")
	provider.Rotate()
	expect(t, i, provider.Token("ann", time.Hour), "")
	expect(t, i, old, "unknown key")
}

func TestUnknownKeysReachTheIssuerAtABoundedRate(t *testing.T) {
	t.Parallel()
	provider, began := oauthtest.New(t), time.Now()
	i := run(t, provider.URL, new(memoryStore))
	for range 200 {
		expect(t, i, oauthtest.Sign(t, oauthtest.NewKey(t), provider.Claims("ann", time.Hour)), "unknown key")
	}
	if got, most := provider.Requests.Load(), 2+unknownKeyBurst+int64(time.Since(began)/unknownKeyInterval); got > most {
		t.Errorf("%d requests, want at most %d", got, most)
	}
}

func TestKnownKeysOutlastTheIssuerAndTheNode(t *testing.T) {
	t.Parallel()
	provider, store := oauthtest.New(t), new(memoryStore)
	i, token := run(t, provider.URL, store), provider.Token("ann", time.Hour)
	expect(t, i, token, "")
	provider.Down.Store(true)
	expect(t, i, oauthtest.Sign(t, oauthtest.NewKey(t), provider.Claims("ann", time.Hour)), "cannot be asked")
	expect(t, i, token, "")
	expect(t, run(t, provider.URL, store), token, "")

	next := oauthtest.New(t)
	next.Down.Store(true)
	expect(t, run(t, next.URL, store), oauthtest.Sign(t, provider.Key(), next.Claims("ann", time.Hour)), "unknown key")
}

func TestAnIssuerThatComesUpLateIsFound(t *testing.T) {
	t.Parallel()
	provider := oauthtest.New(t)
	provider.Down.Store(true)
	i, token := run(t, provider.URL, new(memoryStore)), provider.Token("ann", time.Hour)
	expect(t, i, token, "cannot be asked")
	provider.Down.Store(false)
	expect(t, i, token, "")
}

func TestKeysThatAreOfNoUseArePassedOver(t *testing.T) {
	t.Parallel()
	good, forEncryption := oauthtest.NewKey(t), oauthtest.NewKey(t)
	forEncryption.Use = "enc"
	keys := signingKeys([]json.RawMessage{
		[]byte(`{"kty":"future"}`), []byte(`{"kty":"oct","k":"c2VjcmV0"}`), encodeKey(forEncryption.Public()), encodeKey(good),
	})
	if len(keys) != 1 || keys[0].KeyID != good.KeyID || !keys[0].IsPublic() {
		t.Errorf("got %+v", keys)
	}
}

func TestPlainHTTPIsOnlyForLoopback(t *testing.T) {
	t.Parallel()
	for issuer, good := range map[string]bool{
		"https://id.example.com/realm": true, "http://127.0.0.1:9/": true, "http://localhost": true, "http://[::1]:9": true,
		"http://id.example.com": false, "http://localhost.example.com": false, "http://127.0.0.1@id.example.com": false,
		"id.example.com": false, "https://id.example.com?a": false, "": false,
	} {
		if err := (Config{Issuer: issuer, Audience: "mq"}).Check(); (err == nil) != good {
			t.Errorf("%q: %v", issuer, err)
		}
	}
	// Nor can an issuer that uses https point to it, even there.
	provider := oauthtest.New(t)
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, provider.URL+"/keys", nil)
	if _, err := newClient(Config{Issuer: "https://127.0.0.1"}).Do(request); err == nil || provider.Requests.Load() > 0 {
		t.Errorf("it was called: %v", err)
	}
}

func TestMadeUpCodesReachTheIssuerAtABoundedRate(t *testing.T) {
	t.Parallel()
	provider, began := oauthtest.New(t), time.Now()
	i := run(t, provider.URL, new(memoryStore))
	begun, err := i.BeginSignOn(t.Context(), "http://localhost/")
	if u, _ := url.Parse(begun.URL); err != nil || u.Query().Get("code_challenge_method") != "S256" || u.Query().Get("client_id") != "mq" {
		t.Fatalf("got %+v, %v", begun, err)
	}
	for range 100 {
		if _, err := i.FinishSignOn(context.Background(), "http://localhost/", "code", begun.Verifier, netip.IPv6Loopback()); err == nil {
			t.Fatal("a code passed")
		}
	}
	if got, most := provider.Requests.Load(), 2+signOnBurst+int64(time.Since(began)/signOnInterval); got > most {
		t.Errorf("%d requests, want at most %d", got, most)
	}
}
