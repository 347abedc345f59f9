package accesstest

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/oauth/oauthtest"
	"github.com/cloakroom-mq/cloakroom/internal/testcerts"
)

// A proof is what a client shows.
type proof struct {
	tls    *tls.Config // nil in the clear
	header http.Header
	// console means that the API is reached through the console's path.
	console bool
	// mechanism is empty if there is no such login over AMQP.
	mechanism, response string
	// token is empty unless the login is by one.
	token string
}

// A kind is one way to log in.
type kind struct {
	name string
	// prove reports whether a user in the role can log in so.
	prove func(*scene, role) (proof, bool)
	// impostors have proofs that must give no rights.
	impostors func(*scene) []visitor
}

var mightiest = role{"administrator", everything}

var kinds = []kind{
	{"password", func(_ *scene, r role) (proof, bool) { return byPassword(r.name(), password), true }, func(*scene) []visitor {
		return []visitor{
			{name: "no proof", proof: proof{mechanism: "EXTERNAL"}},
			{name: "a wrong password", proof: byPassword("guessed", "wrong")},
			{name: "an empty password where there is none", proof: byPassword("passwordless", "")},
		}
	}},
	{"certificate", func(s *scene, r role) (proof, bool) { return s.byCertificate(s.authority.For(r.name())), true }, func(s *scene) []visitor {
		expired := x509.Certificate{Subject: pkix.Name{CommonName: mightiest.name()}, NotAfter: time.Now().Add(-time.Minute)}
		claiming := s.byCertificate()
		claiming.response, claiming.header = mightiest.name(), http.Header{"Cloakroom-Origin": {"tls 127.0.0.1:1 " + mightiest.name()}}
		return []visitor{
			{name: "a name and no certificate", proof: claiming},
			{name: "no user's certificate", proof: s.byCertificate(s.authority.For("stranger"))},
			{name: "another authority's", proof: s.byCertificate(testcerts.New(s.t).For(mightiest.name()))},
			{name: "an expired one", proof: s.byCertificate(s.authority.Sign(expired))},
		}
	}},
	{"token", func(s *scene, r role) (proof, bool) { return byBearer(s.tokenFor(r)), true }, func(s *scene) []visitor {
		signed := func(key, value string) proof {
			claims := s.issuer.Claims("a", time.Hour, mightiest.scopes()...)
			claims[key] = value
			return byBearer(oauthtest.Sign(s.t, s.issuer.Key(), claims))
		}
		forger := oauthtest.NewKey(s.t)
		forger.KeyID = s.issuer.Key().KeyID
		return []visitor{
			{name: "an expired token", proof: byBearer(s.issuer.Token("a", -time.Hour, mightiest.scopes()...))},
			{name: "another audience's", proof: signed("aud", "other")},
			{name: "another issuer's", proof: signed("iss", "other")},
			{name: "a forged one", proof: byBearer(oauthtest.Sign(s.t, forger, s.issuer.Claims("a", time.Hour, mightiest.scopes()...)))},
		}
	}},
	// The console's four logins take turns, since they differ only in how a session begins.
	{"console", func(s *scene, r role) (proof, bool) {
		turn := slices.Index(roles, r) % 4
		switch turn {
		case 0:
			return s.bySession(proof{}, passwordOf(r))
		case 1:
			return s.bySession(s.byCertificate(s.authority.For(r.name())), `{"certificate":true}`)
		}
		request, body := "POST /console/session", fmt.Sprintf(`{"password":%q}`, s.tokenFor(r))
		if turn == 3 {
			request, body = signOn, signedOnWith(s.tokenFor(r))
		}
		p, possible := s.bySessionFrom(proof{}, request, body)
		p.token = s.tokenFor(r)
		return p, possible
	}, func(s *scene) []visitor {
		ended, _ := s.bySession(proof{}, passwordOf(mightiest))
		s.must(ended, "DELETE /console/session", "")
		stolen, _ := s.bySession(s.byCertificate(s.authority.For(mightiest.name())), `{"certificate":true}`)
		stolen.tls = s.byCertificate(s.authority.For(role{"management", 0}.name())).tls
		for name, token := range map[string]string{"no tag": s.tokenFor(role{"", everything}), "an end": s.issuer.Token("a", -time.Hour, mightiest.scopes()...)} {
			if _, possible := s.bySessionFrom(proof{}, signOn, signedOnWith(token)); possible {
				s.t.Errorf("a token with %s has signed on", name)
			}
		}
		return []visitor{
			{name: "no session", proof: proof{console: true}}, {name: "an ended session", proof: ended}, {name: "another certificate's session", proof: stolen},
		}
	}},
}

const signOn = "POST /console/sign-on"

// signedOnWith is the way back from the scene's issuer, whose codes are its tokens.
func signedOnWith(token string) string {
	return fmt.Sprintf(`{"return_to":"http://localhost/","verifier":"v","code":%q}`, token)
}

func passwordOf(r role) string { return fmt.Sprintf(`{"name":%q,"password":%q}`, r.name(), password) }

func (r role) scopes() []string {
	scopes := []string{"tag:" + r.tag, "configure:%2F/*", "write:%2F/*/*", "read:%2F/*/*"}
	if r.grants != 0 {
		scopes = append(scopes, "configure:team/absent")
	}
	for name, use := range uses {
		if r.grants&use != 0 {
			scopes = append(scopes, name+":team/*/*")
		}
	}
	return scopes
}

// tokenFor has the name of the broker's mightiest user, which must add nothing to its scopes.
func (s *scene) tokenFor(r role) string {
	return s.issuer.Token(mightiest.name(), time.Hour, r.scopes()...)
}

func byBearer(token string) proof {
	return proof{header: http.Header{"Authorization": {"Bearer " + token}}, mechanism: "PLAIN", response: "\x00\x00" + token, token: token}
}

func byPassword(name, password string) proof {
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+password))
	return proof{header: http.Header{"Authorization": {basic}}, mechanism: "PLAIN", response: "\x00" + name + "\x00" + password}
}

func (s *scene) byCertificate(own ...tls.Certificate) proof {
	config := s.authority.Client(own...)
	config.ServerName = "127.0.0.1"
	return proof{tls: config, mechanism: "EXTERNAL"}
}

func (s *scene) bySession(over proof, credentials string) (proof, bool) {
	return s.bySessionFrom(over, "POST /console/session", credentials)
}

func (s *scene) bySessionFrom(over proof, request, body string) (proof, bool) {
	a := s.ask(over, request, body)
	if a.status != http.StatusNoContent {
		return proof{}, false
	}
	return proof{tls: over.tls, console: true, header: http.Header{"Cookie": {a.cookies[0].Name + "=" + a.cookies[0].Value}}}, true
}
