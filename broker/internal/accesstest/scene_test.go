package accesstest

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/internal/harness"
	"github.com/cloakroom-mq/cloakroom/internal/auth"
	"github.com/cloakroom-mq/cloakroom/internal/oauth/oauthtest"
	"github.com/cloakroom-mq/cloakroom/internal/testcerts"
)

const (
	password = "secret"
	// private is in the name of all that is in the scene's virtual host, and classified is the body of its messages.
	private    = "private"
	classified = "classified"
)

// objects are those that rows act on. They are imported again after each change.
const objects = `{
	"users": [{"name": "victim"}],
	"vhosts": [{"name": "team"}, {"name": "spare"}],
	"permissions": [
		{"vhost": "team", "user": "guest", "configure": ".*", "write": ".*", "read": ".*"},
		{"vhost": "team", "user": "victim", "configure": ".*", "write": ".*", "read": ".*"}],
	"topic_permissions": [{"vhost": "team", "user": "victim", "exchange": "private-x", "write": "", "read": ""}],
	"policies": [{"vhost": "team", "name": "private-thing", "pattern": "private", "definition": {"max-length": 1000}}],
	"parameters": [
		{"vhost": "team", "component": "shovel", "name": "private-thing", "paused": true, "value": ` + shovel + `},
		{"vhost": "team", "component": "operator_policy", "name": "private-thing", "value": {"pattern": "private", "definition": {"max-length": 1000}}}],
	"queues": [
		{"vhost": "team", "name": "private-q", "durable": true, "arguments": {"x-journal": true}},
		{"vhost": "team", "name": "private-stream", "durable": true, "arguments": {"x-queue-type": "stream"}},
		{"vhost": "team", "name": "private-groups", "durable": true, "arguments": {"x-group-by": "routing-key"}}],
	"exchanges": [
		{"vhost": "team", "name": "private-x", "type": "topic", "durable": true},
		{"vhost": "team", "name": "private-source", "type": "topic", "durable": true}],
	"bindings": [
		{"vhost": "team", "source": "private-source", "destination": "private-q", "destination_type": "queue", "routing_key": "k"},
		{"vhost": "team", "source": "private-source", "destination": "private-x", "destination_type": "exchange", "routing_key": "k"}],
	"schedules": [{"vhost": "team", "name": "private-thing", "user": "guest", "cron": "0 0 29 2 *", "exchange": "private-x"}]
}`

// A scene is a broker with a user in each role, and a virtual host "team" with one of everything.
type scene struct {
	t         *testing.T
	address   string
	routes    []string
	authority *testcerts.Authority
	issuer    *oauthtest.Issuer
	clients   map[*tls.Config]*http.Transport
	// changed means that something has been allowed which may have changed the objects.
	changed bool
	// resident is guest's connection to the virtual host.
	resident *connection
}

var guest = byPassword("guest", "guest")

func newScene(t *testing.T) *scene {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	s := &scene{t: t, address: socket.Addr().String(), authority: testcerts.New(t), clients: map[*tls.Config]*http.Transport{}, changed: true}
	s.issuer = oauthtest.New(t)
	s.issuer.Mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"access_token": r.FormValue("code")}) // the broker reports one that it lacks
	})
	listener := &harness.Listener{Listener: socket}
	b, err := broker.Open(broker.Config{
		Listener: listener, InMemory: true, TLS: s.authority.Server(), TLSOptional: true,
		OAuth: &broker.OAuth{Issuer: s.issuer.URL, Audience: oauthtest.Audience},
	})
	check(t, err)
	t.Cleanup(func() { check(t, b.Close()) })
	check(t, b.WaitReady(t.Context()))
	s.routes = listener.Parts.Routes()
	s.restore()
	s.addUser("guessed", mightiest, password) // so that the throttle hits no one else
	s.addUser("passwordless", mightiest, "")
	for _, r := range roles {
		s.addUser(r.name(), r, password)
	}
	return s
}

func (s *scene) addUser(name string, r role, password string) {
	hash := ""
	if password != "" {
		hash = auth.Hash(auth.RabbitSHA256, password)
	}
	s.must(guest, "PUT /api/users/"+name, fmt.Sprintf(`{"password_hash":%q,"tags":%q}`, hash, r.tag))
	s.must(guest, "PUT /api/permissions/%2F/"+name, allowAll)
	if r.grants == 0 {
		return
	}
	patterns := map[string]string{}
	for name, use := range uses {
		patterns[name] = map[bool]string{true: ".*"}[r.grants&use != 0]
	}
	body, err := json.Marshal(patterns)
	check(s.t, err)
	s.must(guest, "PUT /api/permissions/team/"+name, string(body))
}

const allowAll = `{"configure":".*","write":".*","read":".*"}`

// restore leaves a message in the queue, and one in its journal.
func (s *scene) restore() {
	if !s.changed {
		return
	}
	s.changed = false
	s.must(guest, "DELETE /api/cluster/drain", "")
	s.must(guest, "POST /api/definitions", objects)
	s.must(guest, "POST /api/queues/team/private-q/resume", "")
	for range 2 {
		s.must(guest, "POST /api/exchanges/team/private-source/publish", message)
	}
	s.must(guest, "POST /api/queues/team/private-q/get", `{"count":1,"ackmode":"ack_requeue_false"}`)
	s.keepResident()
}

const message = `{"routing_key":"k","payload":"` + classified + `","payload_encoding":"string","properties":{"message_id":"id"}}`

type answer struct {
	// status is 0 if there was no answer, and then body says why.
	status  int
	body    string
	cookies []*http.Cookie
}

func (a answer) isSuccess() bool { return a.status/100 == 2 }

// ask sends a request such as "GET /api/queues".
func (s *scene) ask(p proof, request, body string) answer {
	method, path, _ := strings.Cut(request, " ")
	if p.console && strings.HasPrefix(path, "/api/") {
		path = "/console" + path
	}
	scheme := map[bool]string{false: "http://", true: "https://"}[p.tls != nil]
	r, err := http.NewRequestWithContext(s.t.Context(), method, scheme+s.address+path, strings.NewReader(body))
	check(s.t, err)
	if p.header != nil {
		r.Header = p.header
	}
	if s.clients[p.tls] == nil {
		s.clients[p.tls] = &http.Transport{TLSClientConfig: p.tls}
		s.t.Cleanup(s.clients[p.tls].CloseIdleConnections)
	}
	response, err := s.clients[p.tls].RoundTrip(r)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(s.t, err)
	return answer{response.StatusCode, string(text), response.Cookies()}
}

func (s *scene) must(p proof, request, body string) string {
	s.t.Helper()
	a := s.ask(p, request, body)
	if !a.isSuccess() {
		s.t.Fatalf("%s: %d %s", request, a.status, a.body)
	}
	return a.body
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
