package accesstest

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"net/http"
	"time"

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
	{"console", func(s *scene, r role) (proof, bool) { return s.bySession(r.name()) }, func(s *scene) []visitor {
		ended, _ := s.bySession(mightiest.name())
		s.must(ended, "DELETE /console/session", "")
		return []visitor{{name: "no session", proof: proof{console: true}}, {name: "an ended session", proof: ended}}
	}},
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

func (s *scene) bySession(name string) (proof, bool) {
	a := s.ask(proof{}, "POST /console/session", fmt.Sprintf(`{"name":%q,"password":%q}`, name, password))
	if a.status != http.StatusNoContent {
		return proof{}, false
	}
	return proof{console: true, header: http.Header{"Cookie": {a.cookies[0].Name + "=" + a.cookies[0].Value}}}, true
}
