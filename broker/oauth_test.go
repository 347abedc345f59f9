package broker_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/oauth2"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/oauth/oauthtest"
)

// shortLife lets a test see a token end. A token's end is rounded down to a second.
const shortLife = 3 * time.Second

var allScopes = []string{"configure:*/*", "write:*/*/*", "read:*/*/*"}

func trusting(issuer *oauthtest.Issuer) brokertest.Option {
	return brokertest.WithConfig(func(c *broker.Config) { c.OAuth = &broker.OAuth{Issuer: issuer.URL, Audience: oauthtest.Audience} })
}

func dialToken(t *testing.T, address, token string) (*amqp.Connection, error) {
	conn, err := amqp.DialConfig(address, amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "ignored", Password: token}}})
	if err == nil {
		t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

func declareAs(conn *amqp.Connection, queue string) error {
	ch, err := conn.Channel()
	if err == nil {
		_, err = ch.QueueDeclare(queue, true, false, false, false, nil)
	}
	return err
}

func wantCode(t *testing.T, err error, code int, text string) {
	t.Helper()
	if e, ok := errors.AsType[*amqp.Error](err); !ok || e == nil || e.Code != code || !strings.Contains(e.Reason, text) {
		t.Fatalf("got %v, want %d with %q", err, code, text)
	}
}

// A bearer makes HTTP requests with a token, or with the cookies of its client.
type bearer struct {
	t           *testing.T
	base, token string
	client      http.Client
}

func (b bearer) try(request, body string) (int, string) {
	b.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(b.t.Context(), method, b.base+path, strings.NewReader(body))
	must(b.t, err)
	r.Close = true
	if b.token != "" {
		r.Header.Set("Authorization", "Bearer "+b.token)
	}
	response, err := b.client.Do(r)
	must(b.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(b.t, err)
	return response.StatusCode, string(text)
}

func (b bearer) expect(request, body string, status int, text string) {
	b.t.Helper()
	if got, answer := b.try(request, body); got != status || !strings.Contains(answer, text) {
		b.t.Fatalf("%s: got %d %.500s, want %d with %q", request, got, answer, status, text)
	}
}

func TestATokenHasItsScopesAndNothingOfAUserWithItsName(t *testing.T) {
	t.Parallel()
	issuer := oauthtest.New(t)
	b := brokertest.New(t, trusting(issuer))
	token := issuer.Token("guest", time.Hour, "configure:%2F/app.*", "write:*/*", "tag:management")
	conn, err := dialToken(t, b.URL, token)
	must(t, err)
	must(t, declareAs(conn, "app.jobs"))
	wantCode(t, declareAs(conn, "jobs"), amqp.AccessRefused, "configure access to queue 'jobs'")
	_, err = dialToken(t, b.URL, issuer.Token("guest", time.Hour, "read:other/*"))
	wantCode(t, err, amqp.NotAllowed, "access to vhost '/' refused")
	_, err = dialToken(t, b.URL, issuer.Token("guest", -time.Second, allScopes...))
	wantCode(t, err, amqp.AccessRefused, "the token has expired")

	web := bearer{t: t, base: b.HTTP, token: token}
	web.expect("GET /api/whoami", "", 200, `{"name":"guest","tags":["management"],"by_token":true}`)
	web.expect("GET /api/connections", "", 200, `"token_expires_at":`)
	web.expect("GET /api/users", "", 401, "Not administrator")
	web.expect("PUT /api/queues/%2F/app.more", "{}", 201, "")
	web.expect("POST /api/queues/%2F/app.more/get", `{"count":1,"ackmode":"ack_requeue_true","encoding":"auto"}`, 401, "read access")
	bearer{t: t, base: b.HTTP, token: "guest"}.expect("GET /api/whoami", "", 401, "is no JSON Web Token")

	const schedule = `{"cron":"@daily","routing_key":"app.jobs"`
	web.expect("PUT /api/schedules/%2F/s", schedule+`,"user":"guest"}`, 401, "outlasts a token")
	admin := bearer{t: t, base: b.HTTP, token: issuer.Token("guest", time.Hour, "write:*/*", "tag:administrator")}
	admin.expect("PUT /api/schedules/%2F/s", schedule+`}`, 400, "needs a user")
	admin.expect("PUT /api/schedules/%2F/s", schedule+`,"user":"nobody"}`, 401, "refused for user 'nobody'")
	admin.expect("PUT /api/schedules/%2F/s", schedule+`,"user":"guest"}`, 201, "")
	web.expect("POST /api/schedules/%2F/s/pause", "", 204, "")

	other, err := dialToken(t, b.URL, issuer.Token("ann", time.Hour, allScopes...))
	must(t, err)
	admin.expect("PUT /api/vhosts/more", "{}", 201, "") // which has every session's access checked again
	must(t, declareAs(other, "jobs"))
}

func TestATokenThatAddsAVirtualHostGivesNoUserAPermissionInIt(t *testing.T) {
	t.Parallel()
	issuer := oauthtest.New(t)
	b := brokertest.New(t, trusting(issuer))
	for _, name := range []string{"guest", "stranger"} {
		admin := bearer{t: t, base: b.HTTP, token: issuer.Token(name, time.Hour, "tag:administrator")}
		admin.expect("PUT /api/vhosts/"+name, "{}", 201, "")
		admin.expect("GET /api/vhosts/"+name+"/permissions", "", 200, "[]")
	}
}

func TestAScopeHoldsATokenToItsRoutingKeys(t *testing.T) {
	t.Parallel()
	issuer := oauthtest.New(t)
	b := brokertest.New(t, trusting(issuer))
	token := issuer.Token("eu", time.Hour, "configure:*/q", "write:*/q", "write:*/amq.*/{sub}.*", "read:*/amq.topic/eu.*", "tag:management")
	conn, err := dialToken(t, b.URL, token)
	must(t, err)
	must(t, declareAs(conn, "q"))
	channel := func() *amqp.Channel {
		ch, err := conn.Channel()
		must(t, err)
		return ch
	}
	publish := func(ch *amqp.Channel, exchange, key string, cc ...any) error {
		closed := ch.NotifyClose(make(chan *amqp.Error, 1))
		must(t, ch.Publish(exchange, key, false, false, amqp.Publishing{Headers: amqp.Table{"CC": cc}}))
		if ch.Qos(1, 0, false) != nil {
			return <-closed
		}
		return nil
	}
	must(t, channel().QueueBind("q", "eu.#", "amq.topic", false, nil))
	wantCode(t, channel().QueueBind("q", "#", "amq.topic", false, nil), amqp.AccessRefused, "read access to topic '#'")
	must(t, publish(channel(), "amq.direct", "us.paid"))
	wantCode(t, publish(channel(), "amq.topic", "us.paid"), amqp.AccessRefused, "write access to topic 'us.paid'")
	wantCode(t, publish(channel(), "amq.topic", "eu.paid", "us.paid"), amqp.AccessRefused, "write access to topic 'us.paid'")
	bearer{t: t, base: b.HTTP, token: token}.expect("POST /api/exchanges/%2F/amq.topic/publish",
		`{"routing_key":"us.paid","payload":"","payload_encoding":"string","properties":{}}`, 401, "topic 'us.paid'")

	ch := channel()
	must(t, publish(ch, "amq.topic", "eu.paid"))
	must(t, conn.UpdateSecret(issuer.Token("eu", time.Hour, "write:*/*"), ""))
	wantCode(t, publish(ch, "amq.topic", "eu.paid"), amqp.AccessRefused, "needs a scope write:VHOST/EXCHANGE/KEY")
}

func TestLimitsOnConnectionsHoldForTokens(t *testing.T) {
	t.Parallel()
	issuer := oauthtest.New(t)
	b := brokertest.New(t, trusting(issuer))
	admin := bearer{t: t, base: b.HTTP, token: issuer.Token("ops", time.Hour, "tag:administrator")}
	admin.expect("PUT /api/users/ann", `{"password_hash":"","tags":""}`, 201, "")
	admin.expect("PUT /api/user-limits/ann/max-connections", `{"value":1}`, 204, "")
	admin.expect("PUT /api/vhost-limits/%2F/max-connections", `{"value":2}`, 204, "")
	dial := func(user string) error {
		return second(dialToken(t, b.URL, issuer.Token(user, time.Hour, allScopes...)))
	}
	must(t, dial("ann"))
	wantCode(t, dial("ann"), amqp.NotAllowed, "user connection limit (1)")
	must(t, dial("bob"))
	wantCode(t, dial("bob"), amqp.NotAllowed, "connection limit (2)")
}

func TestARenewalReplacesTheScopesAndMustBeOfTheSameUser(t *testing.T) {
	t.Parallel()
	issuer := oauthtest.New(t)
	b := brokertest.New(t, trusting(issuer))
	dial := func() (*amqp.Connection, chan *amqp.Error) {
		conn, err := dialToken(t, b.URL, issuer.Token("ann", time.Hour, "configure:*/a", "read:*/a"))
		must(t, err)
		return conn, conn.NotifyClose(make(chan *amqp.Error, 1))
	}
	conn, _ := dial()
	must(t, declareAs(conn, "a"))
	ch, err := conn.Channel()
	must(t, err)
	cancelled := ch.NotifyCancel(make(chan string, 1))
	_, err = ch.Consume("a", "", false, false, false, false, nil)
	must(t, err)
	must(t, conn.UpdateSecret(issuer.Token("ann", time.Hour, "configure:*/b"), ""))
	<-cancelled
	must(t, declareAs(conn, "b"))
	wantCode(t, declareAs(conn, "a"), amqp.AccessRefused, "")

	for secret, why := range map[string]string{
		issuer.Token("bob", time.Hour, allScopes...): "another user", issuer.Token("ann", -time.Hour, allScopes...): "has expired", "guest": "no JSON Web Token",
	} {
		conn, closed := dial()
		_ = conn.UpdateSecret(secret, "") // the close has the reason
		wantCode(t, <-closed, amqp.NotAllowed, why)
	}
}

func TestTokensWorkThroughAFollowerAndAnElectionWhileTheIssuerIsDown(t *testing.T) {
	t.Parallel()
	issuer := oauthtest.New(t)
	c := brokertest.NewCluster(t, 3, trusting(issuer))
	first := c.Leader()
	follower := (first + 1) % 3
	must(t, second(dialToken(t, c.URLs[follower], issuer.Token("ann", time.Hour, allScopes...))))
	issuer.Rotate() // so only the leader reads the key that counts
	must(t, second(dialToken(t, c.URLs[follower], issuer.Token("ann", time.Hour, allScopes...))))
	issuer.Down.Store(true)

	renewed, err := dialToken(t, c.URLs[follower], issuer.Token("ann", shortLife, "read:*/*"))
	must(t, err)
	must(t, renewed.UpdateSecret(issuer.Token("ann", time.Hour, allScopes...), ""))
	ending, err := dialToken(t, c.URLs[follower], issuer.Token("ann", shortLife, allScopes...))
	must(t, err)
	ended := ending.NotifyClose(make(chan *amqp.Error, 1))

	c.Stop(first)
	wantCode(t, <-ended, amqp.ConnectionForced, "the token has expired")
	must(t, declareAs(renewed, "jobs"))
	must(t, second(dialToken(t, c.URLs[follower], issuer.Token("bob", time.Hour, allScopes...))))
	c.Restart(first)
	c.WaitReady()
	for _, base := range c.HTTP {
		web := bearer{t: t, base: base, token: issuer.Token("ann", time.Hour, "tag:monitoring")}
		web.expect("GET /api/queues", "", 200, `"jobs"`)
		web.expect("GET /metrics", "", 200, "cloakroom_oauth_keys 1")
	}
}

func second[T any](_ T, err error) error { return err }

// askOverHTTP has the client fetch a blob that does not exist, which only a login is told.
func askOverHTTP(t *testing.T, app *client.Client) {
	t.Helper()
	if _, err := app.Blob(claim.New(time.Now()).String()).Bytes(t.Context()); !errors.Is(err, client.ErrNotFound) {
		t.Fatalf("got %v", err)
	}
}

type tokenFunc func() (string, error)

func (f tokenFunc) Token() (*oauth2.Token, error) {
	token, err := f()
	return &oauth2.Token{AccessToken: token}, err
}

func TestTheGoClientRenewsItsConnectionsAndRequests(t *testing.T) {
	t.Parallel()
	issuer := oauthtest.New(t)
	b := brokertest.New(t, trusting(issuer))
	var asked atomic.Int32
	b.ConfigureClients(func(d *client.Dialer) {
		d.TokenSource = tokenFunc(func() (string, error) {
			switch asked.Add(1) {
			case 1:
				return issuer.Token("app", shortLife, allScopes...), nil
			case 2:
				return "", errors.New("the issuer is down")
			}
			return issuer.Token("app", time.Hour, allScopes...), nil
		})
	})
	app := b.Client()
	must(t, app.Declare(t.Context(), client.Queue{Name: "jobs"}))
	got := make(chan string, 1)
	b.Consume(app, client.Consumer{Queue: "jobs"}, client.HandleAny(func(_ context.Context, m *client.Message) error {
		got <- m.User
		return nil
	}))
	roundTrip := func() {
		must(t, app.Send(t.Context(), client.ToQueue("jobs"), "x"))
		if user := <-got; user != "app" {
			t.Errorf("the sender is %q", user)
		}
	}
	roundTrip()
	watcher := bearer{t: t, base: b.HTTP, token: issuer.Token("ops", time.Hour, "tag:monitoring")}
	_, before := watcher.try("GET /api/connections?columns=name&sort=name", "")

	witness, err := dialToken(t, b.URL, issuer.Token("app", shortLife, allScopes...))
	must(t, err)
	<-witness.NotifyClose(make(chan *amqp.Error, 1)) // by then the client's first token has ended too
	roundTrip()
	if _, after := watcher.try("GET /api/connections?columns=name&sort=name", ""); after != before {
		t.Errorf("it has other connections:\n%s%s", before, after)
	}
	askOverHTTP(t, app)
}

func TestTheGoClientTakesAnotherTokenAfterARefusal(t *testing.T) {
	t.Parallel()
	issuer := oauthtest.New(t)
	b := brokertest.New(t, trusting(issuer))
	dialer := b.Dialer()
	dialer.TokenSource = tokenFunc(func() (string, error) { return issuer.Token("app", -time.Hour, allScopes...), nil })
	if _, err := dialer.Dial(t.Context(), b.URL); !errors.Is(err, client.ErrAccessRefused) {
		t.Fatalf("with only bad tokens: %v", err)
	}
	b.ConfigureClients(func(d *client.Dialer) {
		d.TokenSource = tokenFunc(func() (string, error) { return issuer.Token("app", time.Hour, allScopes...), nil })
	})
	app := b.Client()
	withdrawKey := func() {
		issuer.Rotate()
		must(t, second(dialToken(t, b.URL, issuer.Token("app", time.Hour, allScopes...))))
	}
	withdrawKey()
	askOverHTTP(t, app)
	withdrawKey()
	must(t, app.Declare(t.Context(), client.Queue{Name: "jobs"})) // on a new connection
}

func TestAConsoleSessionIsRenewedOnceAndEndsWithItsLastToken(t *testing.T) {
	t.Parallel()
	issuer := oauthtest.New(t)
	scopes := []string{"tag:management"}
	for i := range 100 { // enough for the second cookie
		scopes = append(scopes, fmt.Sprintf("read:*/a-queue-with-a-long-name-%d", i))
	}
	var renewals atomic.Int32
	issuer.Mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		life, refresh := shortLife, r.FormValue("code")
		if r.FormValue("refresh_token") == "lasting" {
			life = time.Hour
			renewals.Add(1)
		} else if refresh == "" {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"refresh_token":%q}`, issuer.Token("ann", life, scopes...), refresh)
	})
	b := brokertest.New(t, trusting(issuer))
	signOn := func(code string) bearer {
		browser := bearer{t: t, base: b.HTTP}
		browser.client.Jar, _ = cookiejar.New(nil)
		browser.expect("POST /console/sign-on", `{"return_to":"http://localhost/","verifier":"v","code":"`+code+`"}`, 204, "")
		return browser
	}
	lasting, revoked := signOn("lasting"), signOn("revoked")
	stale := lasting
	stale.client.Jar = frozenJar{lasting.client.Jar}
	for status := 200; status == 200; time.Sleep(50 * time.Millisecond) {
		status, _ = revoked.try("GET /console/api/whoami", "")
	}
	revoked.expect("GET /console/api/whoami", "", 401, "has expired")
	stale.expect("GET /console/api/whoami", "", 200, `"ann"`)
	lasting.expect("GET /console/api/whoami", "", 200, `"ann"`)
	if renewals.Load() != 1 {
		t.Errorf("the refresh token was used %d times", renewals.Load())
	}
	stale.expect("DELETE /console/session", "", 204, "")
	lasting.expect("GET /console/api/whoami", "", 401, "has ended")
}

// A frozenJar sends the cookies of another, and takes none.
type frozenJar struct{ http.CookieJar }

func (frozenJar) SetCookies(*url.URL, []*http.Cookie) {}
