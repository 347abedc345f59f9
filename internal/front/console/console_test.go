package console_test

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/internal/auth"
)

// A visitor sends its headers with each request.
type visitor struct {
	t      *testing.T
	base   string
	header http.Header
}

func (v visitor) with(name, value string) visitor {
	header := http.Header{name: {value}}
	for other, values := range v.header {
		if other != name {
			header[other] = values
		}
	}
	return visitor{v.t, v.base, header}
}

func (v visitor) asGuest() visitor { return v.with("Authorization", "Basic Z3Vlc3Q6Z3Vlc3Q=") }

func (v visitor) expect(status int, method, path, body string) (*http.Response, string) {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.t.Context(), method, v.base+path, strings.NewReader(body))
	if err != nil {
		v.t.Fatal(err)
	}
	request.Header, request.Host, request.Close = v.with("Accept", "*/*").header, v.header.Get("Host"), true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		v.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status {
		v.t.Fatalf("%s %s: got %s %s (%v), want %d", method, path, response.Status, text, err, status)
	}
	return response, string(text)
}

func (v visitor) logIn(user string) visitor {
	v.t.Helper()
	response, _ := v.expect(204, "POST", "/console/session", `{"name":"`+user+`","password":"guest"}`)
	cookie := response.Cookies()[0]
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode {
		v.t.Fatalf("the cookie is open to scripts or to other sites: %s", cookie)
	}
	return v.with("Cookie", cookie.Name+"="+cookie.Value)
}

// addUser gives a user the password guest, with a new salt each time.
func (v visitor) addUser(status int, name, tags string) {
	v.t.Helper()
	v.asGuest().expect(status, "PUT", "/api/users/"+name, `{"password_hash":"`+auth.Hash(auth.RabbitSHA256, "guest")+`","tags":"`+tags+`"}`)
}

func newVisitor(t *testing.T) visitor { return visitor{t: t, base: brokertest.New(t).HTTP} }

func TestPageNeedsNothingFromElsewhere(t *testing.T) {
	v := newVisitor(t)
	response, page := v.expect(200, "GET", "/", "")
	policy := response.Header.Get("Content-Security-Policy")
	if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
	files := regexp.MustCompile(`(?:href|src)="([^"]*)"`).FindAllStringSubmatch(page, -1)
	if len(files) < 10 {
		t.Fatalf("the page names only %q", files)
	}
	for _, file := range files {
		v.expect(200, "GET", "/"+file[1], "")
	}
	v.expect(404, "GET", "/console/x/absent.js", "")
	v.expect(405, "POST", "/", "")
}

func TestCookieAndBasicAuthOpenOnlyTheirOwnDoors(t *testing.T) {
	v := newVisitor(t)
	guest := v.logIn("guest")
	guest.expect(200, "GET", "/console/api/whoami", "")
	guest.expect(401, "GET", "/api/whoami", "")
	if response, _ := v.asGuest().expect(401, "GET", "/console/api/whoami", ""); response.Header.Get("WWW-Authenticate") != "" {
		t.Error("the browser would ask for a password itself")
	}
}

func TestLoginsThatAreRefused(t *testing.T) {
	v := newVisitor(t)
	v.addUser(201, "app", "")
	v.expect(403, "POST", "/console/session", `{"name":"app","password":"guest"}`)
	v.expect(400, "POST", "/console/session", `name=guest`)
	v.expect(400, "POST", "/console/session", `{"name":"`+strings.Repeat("x", 20_000)+`"}`)
	v.with("Host", "rebound.example").expect(401, "POST", "/console/session", `{"name":"guest","password":"guest"}`)
	v.expect(401, "POST", "/console/session", `{"name":"nobody","password":""}`)
	v.expect(401, "POST", "/console/session", `{"name":"guest","password":"wrong"}`)
}

func TestOtherSitesChangeNothing(t *testing.T) {
	v := newVisitor(t)
	guest := v.logIn("guest")
	for _, foreign := range []visitor{guest.with("Sec-Fetch-Site", "cross-site"), guest.with("Sec-Fetch-Site", "same-site"), guest.with("Origin", "http://127.0.0.1:1")} {
		foreign.expect(403, "PUT", "/console/api/queues/%2F/planted", "")
		foreign.expect(403, "POST", "/console/session", `{"name":"guest","password":"guest"}`)
		foreign.expect(403, "DELETE", "/console/session", "")
	}
	guest.expect(404, "GET", "/console/api/queues/%2F/planted", "")
	guest.with("Origin", v.base).expect(201, "PUT", "/console/api/queues/%2F/planted", "")
}

func TestWhatEndsASession(t *testing.T) {
	v := newVisitor(t)
	for name, end := range map[string]func(session visitor){
		"logout":   func(session visitor) { session.expect(204, "DELETE", "/console/session", "") },
		"password": func(visitor) { v.addUser(204, "password", "management") },
		"deleted":  func(visitor) { v.asGuest().expect(204, "DELETE", "/api/users/deleted", "") },
		"untagged": func(visitor) { v.asGuest().expect(204, "PATCH", "/api/users/untagged", `{"tags":[]}`) },
	} {
		v.addUser(201, name, "management")
		session := v.logIn(name)
		session.expect(200, "GET", "/console/api/overview", "")
		session.expect(403, "GET", "/console/api/users", "")
		end(session)
		session.expect(401, "GET", "/console/api/overview", "")
	}
}

func TestSessionIsGoodOnEveryNodeAndUnderANewLeader(t *testing.T) {
	c := brokertest.NewCluster(t, 3)
	leader := c.Leader()
	// As behind one load balancer.
	session := visitor{t: t, base: c.HTTP[(leader+1)%3]}.with("Host", "localhost").logIn("guest")
	c.Stop(leader)
	session.base = c.HTTP[c.Leader()]
	session.expect(200, "GET", "/console/api/overview", "")

	session.base = brokertest.New(t).HTTP
	session.expect(401, "GET", "/console/api/overview", "")
}

func TestALogoutHoldsThroughElectionsAndRestarts(t *testing.T) {
	c := brokertest.NewCluster(t, 3)
	leader := c.Leader()
	v := visitor{t: t, base: c.HTTP[(leader+1)%3]}.with("Host", "localhost")
	ended, other := v.logIn("guest"), v.logIn("guest")
	ended.expect(204, "DELETE", "/console/session", "")
	check := func(node int) {
		t.Helper()
		ended.base, other.base = c.HTTP[node], c.HTTP[node]
		ended.expect(401, "GET", "/console/api/whoami", "")
		other.expect(200, "GET", "/console/api/whoami", "")
	}
	c.Stop(leader)
	check(c.Leader())
	for node := range 3 {
		c.Stop(node)
	}
	for node := range 3 {
		c.Restart(node)
	}
	c.WaitReady()
	for node := range 3 {
		check(node)
	}
}

func TestALogoutHoldsWhenTheUserComesBack(t *testing.T) {
	v := newVisitor(t)
	ann := `{"password_hash":"` + auth.Hash(auth.RabbitSHA256, "guest") + `","tags":"management"}`
	v.asGuest().expect(201, "PUT", "/api/users/ann", ann)
	session := v.logIn("ann")
	v.asGuest().expect(204, "PATCH", "/api/users/ann", `{"tags":[]}`)
	session.expect(204, "DELETE", "/console/session", "")
	v.asGuest().expect(204, "DELETE", "/api/users/ann", "")
	v.asGuest().expect(201, "PUT", "/api/users/ann", ann)
	session.expect(401, "GET", "/console/api/whoami", "")
	v.logIn("ann").expect(200, "GET", "/console/api/whoami", "")
}

func TestTheLoginSuggestsGuestOnlyWhereThatWorks(t *testing.T) {
	v := newVisitor(t)
	check := func(v visitor, want string) {
		t.Helper()
		if _, got := v.expect(200, "GET", "/console/session", ""); strings.TrimSpace(got) != `{"certificate":false,"guest":`+want+`,"sign_on":false}` {
			t.Fatalf("got %s, want guest to be %s", got, want)
		}
	}
	check(v, "true")
	check(v.with("X-Forwarded-For", "192.0.2.1"), "false")
	v.asGuest().expect(204, "PATCH", "/api/users/guest", `{"password_hash":"`+auth.Hash(auth.RabbitSHA256, "other")+`"}`)
	check(v, "false")
}
