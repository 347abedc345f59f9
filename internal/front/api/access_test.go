package api_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/internal/auth"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func TestTagsOpenOnlyTheirRoutes(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", "")
	c.create("policies/%2F/p", `{"pattern":"z","definition":{"max-length":1}}`)
	const (
		managers = "management policymaker monitoring administrator"
		everyone = "none " + managers
	)
	for tag := range strings.FieldsSeq(everyone) {
		user := c.addUser(tag, tag, ".*")
		for request, allowed := range map[string]string{
			"POST blobs/%2F": everyone, "GET journals/%2F/q": everyone, "GET queues/%2F/q/messages": everyone,
			"GET overview": managers, "GET queues": managers, "PUT queues/%2F/q": managers, "GET cluster": managers, "GET find?id=1": managers,
			"PUT policies/%2F/p": "policymaker administrator", "POST policies/%2F/p/preview": "policymaker administrator",
			"GET nodes": "monitoring administrator", "GET /metrics": "monitoring administrator", "GET history": "monitoring administrator",
			"GET users": "administrator", "GET definitions": "administrator", "PUT vhosts/%2F": "administrator", "GET /debug/pprof/heap": "administrator",
		} {
			want := http.StatusUnauthorized
			if strings.Contains(allowed, tag) {
				want = http.StatusOK
			}
			got := user.try(request, `{"pattern":"z","definition":{"max-length":1}}`).status
			if max(got, 299) != max(want, 299) {
				t.Errorf("%s with the tag %s: got %d, want %d", request, tag, got, want)
			}
			c.as("", "").want(http.StatusUnauthorized, request, "")
		}
	}
	c.as("", "").want(http.StatusOK, "GET /healthz", "")
	c.as("", "").want(http.StatusOK, "GET /readyz", "")
}

func TestPermissionsHoldOverHTTP(t *testing.T) {
	c := start(t)
	c.create("vhosts/other", "")
	c.create("queues/other/hidden", "")
	for _, name := range []string{"mine", "theirs"} {
		c.create("queues/%2F/"+name, `{"arguments":{"x-journal":true,"x-max-length":1}}`)
		c.send("amq.default", name, "discarded", `"message_id":"id"`)
		c.send("amq.default", name, "consumed", `"message_id":"id"`)
		equal(t, payloads(c.take(name, "ack_requeue_false", 1)), "consumed")
		c.send("amq.default", name, "waiting", `"message_id":"id"`)
	}
	ann := c.addUser("ann", "policymaker", "^mine")
	for body, requests := range map[string][]string{
		"": {
			"GET queues/%2F/theirs/messages", "GET journals/%2F/theirs", "DELETE journals/%2F/theirs", "DELETE queues/%2F/theirs",
			"DELETE queues/%2F/theirs/contents", "PUT queues/%2F/new",
			"GET queues/other", "GET queues/other/hidden", "GET routing/other", "GET holes/other", "GET discards/other", "POST blobs/other",
		},
		`{"all":true,"due_at":4073533200000}`:          {"POST queues/%2F/theirs/reschedule"},
		`{"all":true,"to":"theirs"}`:                   {"POST queues/%2F/theirs/redrive", "POST queues/%2F/mine/redrive", "POST journals/%2F/mine/replay"},
		`{"all":true}`:                                 {"POST queues/%2F/theirs/messages/delete"},
		`{"ackmode":"ack_requeue_false"}`:              {"POST queues/%2F/theirs/get"},
		`{"payload_encoding":"string"}`:                {"POST exchanges/%2F/amq.default/publish"},
		`{"pattern":"","definition":{"max-length":1}}`: {"PUT policies/other/p"},
	} {
		for _, request := range requests {
			ann.want(http.StatusUnauthorized, request, body, "not_authorised")
		}
	}
	equal(t, len(get[[]view.Queue](ann, "queues")), 2)
	equal(t, get[view.Overview](ann, "overview").ObjectTotals.Queues, 2)
	found := get[view.Found](ann, "find?id=id")
	equal(t, [3]int{len(found.Queues), len(found.Journals), len(found.Discards)}, [3]int{1, 1, 1})
	equal(t, found.Queues[0].Queue+found.Journals[0].Queue+found.Discards[0].Name, "minemine"+"mine")
	c.addUser("root", "administrator", "").want(http.StatusUnauthorized, "GET queues/%2F/mine/messages", "")
}

func TestAnOverlongNameCannotLockOutOtherUsers(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/orders.eu", "")
	const pattern = `(orders|billing)[.][a-z]+$`
	ann, bob := c.addUser("ann", "", pattern), c.addUser("bob", "", pattern)
	for range 10 {
		ann.want(http.StatusUnauthorized, "GET queues/%2F/"+strings.Repeat("ob", 450_000)+"/messages", "")
	}
	bob.want(http.StatusOK, "GET queues/%2F/orders.eu/messages", "")
}

func TestUsersSeeAndCloseOnlyTheirOwnConnections(t *testing.T) {
	c := start(t)
	ann, watcher := c.addUser("ann", "management", ".*"), c.addUser("watcher", "monitoring", "")
	c.dial()
	conn, _ := ann.dial()
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	all := get[[]view.Connection](watcher, "connections")
	equal(t, each(all, func(c view.Connection) string { return c.User }), []string{"guest", "ann"})
	equal(t, len(get[[]view.Connection](ann, "connections"))+len(get[[]view.Channel](ann, "channels")), 2)
	ann.want(http.StatusNotFound, "DELETE connections/"+url.PathEscape(all[0].Name), "")
	watcher.want(http.StatusUnauthorized, "DELETE connections/"+url.PathEscape(all[0].Name), "")
	ann.with("X-Reason", "bye now").want(http.StatusNoContent, "DELETE connections/username/ann", "")
	contains(t, (<-closed).Reason, "bye now")
	equal(t, len(get[[]view.Connection](c, "connections")), 1)
}

func TestRevokingAUserEndsTheirConnections(t *testing.T) {
	c := start(t)
	for name, path := range map[string]string{"ann": "users/ann", "bob": "permissions/%2F/bob"} {
		user := c.addUser(name, "management", ".*")
		conn, _ := user.dial()
		closed := conn.NotifyClose(make(chan *amqp.Error, 1))
		user.want(http.StatusOK, "GET queues/%2F", "")
		c.want(http.StatusNoContent, "DELETE "+path, "")
		equal(t, (<-closed).Code, amqp.ConnectionForced)
		user.want(http.StatusUnauthorized, "GET queues/%2F", "")
	}
}

func TestPasswordsGetTheSlowHash(t *testing.T) {
	c := start(t)
	c.create("users/ann", `{"password":"pä:ss","tags":"management"}`)
	ann := c.as("ann", "pä:ss")
	equal(t, get[view.User](c, "users/ann").HashingAlgorithm, auth.Slow)
	c.want(http.StatusNoContent, "PATCH users/ann", `{"tags":["monitoring"]}`)
	equal(t, get[view.Whoami](ann, "whoami").Tags, view.Tags{"monitoring"})
	c.want(http.StatusNoContent, "PUT users/ann", `{"tags":"monitoring"}`) // which clears the password, as in RabbitMQ
	ann.want(http.StatusUnauthorized, "GET whoami", "", "not_authorized")
	c.as("ann", "").want(http.StatusUnauthorized, "GET whoami", "")
	if strings.Contains(c.log.String(), "pä:ss") {
		t.Fatal("the password is in the log")
	}
}

func TestFailedLoginsAreThrottledForThatUserOnly(t *testing.T) {
	c := start(t)
	c.addUser("ann", "management", "")
	failures := 0
	for ; c.as("ann", "wrong").try("GET whoami", "").status == http.StatusUnauthorized; failures++ {
		if failures > 100 {
			t.Fatal("no throttling")
		}
	}
	if failures < 10 {
		t.Fatalf("throttled after %d failures", failures)
	}
	c.want(http.StatusOK, "GET whoami", "")
}

func TestOtherSitesCannotUseGuestOrARememberedLogin(t *testing.T) {
	c := start(t)
	c.with("Host", "localhost:1").want(http.StatusOK, "GET whoami", "")
	c.with("Host", "[::1]").want(http.StatusOK, "GET whoami", "")
	c.with("Origin", c.base).want(http.StatusCreated, "PUT queues/%2F/q", "")
	for _, host := range []string{"rebound.example", "localhost.example", "127.0.0.1.example"} {
		c.with("Host", host).want(http.StatusUnauthorized, "GET whoami", "", "localhost")
	}
	for _, origin := range []string{"http://other.example", "http://127.0.0.1:1", "null"} {
		c.with("Origin", origin).want(http.StatusUnauthorized, "GET whoami", "")
	}
	for _, relayed := range [][2]string{
		{"X-Forwarded-For", "127.0.0.1, 203.0.113.9"}, {"X-Real-Ip", "2001:db8::1"}, {"Forwarded", `proto=http;For="203.0.113.9:80"`}, {"Forwarded", "for=unknown"},
	} {
		c.with(relayed[0], relayed[1]).want(http.StatusUnauthorized, "GET whoami", "", "localhost")
	}
	c.with("X-Forwarded-For", "127.0.0.1, ::1").want(http.StatusOK, "GET whoami", "")
	c.with("Forwarded", `for="[::1]:80";host=x`).want(http.StatusOK, "GET whoami", "")
	ann := c.addUser("ann", "management", ".*")
	ann.with("Host", "broker.example").want(http.StatusOK, "GET whoami", "")
	ann.with("Origin", "http://other.example").want(http.StatusForbidden, "DELETE queues/%2F/q", "")
	ann.with("Sec-Fetch-Site", "cross-site").want(http.StatusForbidden, "DELETE queues/%2F/q", "")
}

func TestAJournalIsGrantedOnlyWithItsQueueOrByName(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/payroll", `{"arguments":{"x-journal":true}}`)
	c.create("queues/%2F/my-journal", "")
	c.send("amq.default", "payroll", "salary", `"message_id":"id"`)
	c.take("payroll", "ack_requeue_false", 1)
	overAMQP := map[string]func(*amqp.Channel) error{
		"consume": func(ch *amqp.Channel) error {
			_, err := ch.Consume("payroll;journal", "", true, false, false, false, nil)
			return err
		},
		"get": func(ch *amqp.Channel) error {
			_, _, err := ch.Get("payroll;journal", false)
			return err
		},
		"declare": func(ch *amqp.Channel) error {
			_, err := ch.QueueDeclarePassive("payroll;journal", false, false, false, false, nil)
			return err
		},
	}
	for i, pattern := range []string{`^(?!payroll$).*`, `journal`, `^(?!payroll$).*|^orders;journal$`, `^(?!payroll$|x;journal$)`} {
		user := c.addUser(fmt.Sprint("snoop", i), "management", pattern)
		for _, request := range []string{"GET journals/%2F/payroll", "DELETE journals/%2F/payroll"} {
			user.want(http.StatusUnauthorized, request, "", "payroll;journal")
		}
		user.want(http.StatusUnauthorized, "POST journals/%2F/payroll/replay", `{"all":true,"to":"my-journal"}`, "payroll;journal")
		user.want(http.StatusUnauthorized, "POST queues/%2F/payroll;journal/get", `{"count":1,"ackmode":"ack_requeue_true","encoding":"auto"}`)
		user.want(http.StatusUnauthorized, "DELETE queues/%2F/payroll;journal/contents", "")
		equal(t, len(get[view.Found](user, "find?id=id").Journals), 0)
		for name, use := range overAMQP {
			_, ch := user.dial()
			contains(t, fmt.Sprint(name, use(ch)), "ACCESS_REFUSED")
		}
	}
	for i, pattern := range []string{`^payroll`, `;journal$`, `^(?!payroll$).*|^payroll;journal$`} {
		user := c.addUser(fmt.Sprint("auditor", i), "management", pattern)
		user.want(http.StatusOK, "GET journals/%2F/payroll", "", "salary")
		for _, use := range overAMQP {
			_, ch := user.dial()
			check(t, use(ch))
		}
	}
	auditor := c.as("auditor1", "secret")
	auditor.want(http.StatusUnauthorized, "GET queues/%2F/payroll/messages", "")
	_, ch := auditor.dial()
	cancelled := ch.NotifyCancel(make(chan string, 1))
	check(t, overAMQP["consume"](ch))
	c.want(http.StatusNoContent, "PUT permissions/%2F/auditor1", `{"configure":"","write":"","read":"journal$"}`)
	<-cancelled
}

func TestTheLastAdministratorStays(t *testing.T) {
	c := start(t)
	c.create("users/locked", `{"tags":"administrator"}`) // who has no password, and so is no way back
	hash := auth.Hash(auth.RabbitSHA256, "guest")
	demoted := `{"name":"guest","tags":"monitoring","password_hash":"` + hash + `"}`
	for _, attempt := range [][2]string{
		{"DELETE users/guest", ""},
		{"POST users/bulk-delete", `{"users":["locked","guest"]}`},
		{"PUT users/guest", demoted},
		{"PUT users/guest", `{"tags":"administrator"}`},
		{"PATCH users/guest", `{"tags":[]}`},
		{"PATCH users/guest", `{"password_hash":""}`},
		{"POST definitions", `{"users":[` + demoted + `]}`},
		{"POST definitions?dry_run=true", `{"users":[` + demoted + `]}`},
	} {
		c.want(http.StatusBadRequest, attempt[0], attempt[1], "'guest' is the last administrator")
	}
	equal(t, len(get[[]view.User](c, "users")), 2)
	c.want(http.StatusNoContent, "POST definitions", `{"users":[`+demoted+`,{"name":"heir","tags":"administrator","password_hash":"`+hash+`"}]}`)
	c.as("heir", "guest").want(http.StatusNoContent, "DELETE users/guest", "")
}

func TestUploadsGoWithTheirVirtualHost(t *testing.T) {
	c := start(t)
	c.create("vhosts/gone", "")
	c.want(http.StatusCreated, "POST blobs/%2F?ttl=30d", "kept")
	c.want(http.StatusCreated, "POST blobs/gone?ttl=30d", "doomed")

	body, feed := io.Pipe()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, c.base+"/api/blobs/gone?ttl=30d", body)
	check(t, err)
	request.SetBasicAuth(c.user, c.password)
	request.Header.Set("Expect", "100-continue")
	request.Close = true
	answered := make(chan error, 1)
	go func() {
		response, err := (&http.Transport{ExpectContinueTimeout: time.Minute}).RoundTrip(request)
		if err == nil {
			err = response.Body.Close()
		}
		answered <- err
	}()
	for range 2 { // the transport reads past the first only once the broker has asked for the body
		_, err = io.WriteString(feed, "in flight")
		check(t, err)
	}
	c.want(http.StatusNoContent, "DELETE vhosts/gone", "")
	c.create("vhosts/gone", "")
	fresh := c.want(http.StatusCreated, "POST blobs/gone?ttl=30d", "new").header.Get("Location")
	check(t, feed.Close())
	check(t, <-answered)

	c.broker.Advance(0)
	equal(t, get[view.BlobUsage](c, "blobs").Bytes, int64(len("kept"+"new")))
	c.want(http.StatusOK, "GET "+fresh, "", "new")
}
