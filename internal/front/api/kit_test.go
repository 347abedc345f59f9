package api_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/internal/auth"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// A caller makes requests as one user.
type caller struct {
	t              *testing.T
	broker         *brokertest.Broker
	base           string
	user, password string
	header         http.Header
	roots          *x509.CertPool
	log            *logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func start(t *testing.T, options ...brokertest.Option) caller {
	t.Helper()
	t.Parallel()
	log := &logBuffer{}
	b := brokertest.New(t, append(options, brokertest.WithConfig(func(c *broker.Config) { c.Logger = slog.New(slog.NewTextHandler(log, nil)) }))...)
	return caller{t: t, broker: b, base: b.HTTP, user: "guest", password: "guest", log: log}
}

func (c caller) as(user, password string) caller {
	c.user, c.password = user, password
	return c
}

func (c caller) with(name, value string) caller {
	c.header = http.Header{name: {value}}
	return c
}

type answer struct {
	status int
	header http.Header
	body   string
}

// try sends a request such as "GET queues/%2F". A path with no leading slash is under /api.
func (c caller) try(request, body string) answer {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	if path[0] != '/' {
		path = "/api/" + path
	}
	r, err := http.NewRequestWithContext(c.t.Context(), method, c.base+path, strings.NewReader(body))
	check(c.t, err)
	for name, values := range c.header {
		r.Header[name] = values
	}
	if r.Host, r.Close = c.header.Get("Host"), true; c.user != "" {
		r.SetBasicAuth(c.user, c.password)
	}
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: c.roots}, ExpectContinueTimeout: time.Minute}).RoundTrip(r)
	check(c.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(c.t, err)
	return answer{response.StatusCode, response.Header, string(text)}
}

// want insists on a status, and on each of the texts in the body.
func (c caller) want(status int, request, body string, texts ...string) answer {
	c.t.Helper()
	a := c.try(request, body)
	if a.status != status {
		c.t.Fatalf("%s as %s: got %d, want %d: %.400s", request, c.user, a.status, status, a.body)
	}
	contains(c.t, a.body, texts...)
	return a
}

func (c caller) create(path, body string) {
	c.t.Helper()
	c.want(http.StatusCreated, "PUT "+path, body)
}

func (c caller) bind(source, destination, key string) {
	c.t.Helper()
	c.want(http.StatusCreated, "POST bindings/%2F/e/"+source+"/"+destination, fmt.Sprintf(`{"routing_key":%q}`, key))
}

// send publishes in the virtual host "/". properties is the inside of a JSON object.
func (c caller) send(exchange, key, payload, properties string) {
	c.t.Helper()
	c.want(http.StatusOK, "POST exchanges/%2F/"+exchange+"/publish",
		fmt.Sprintf(`{"routing_key":%q,"payload":%q,"payload_encoding":"string","properties":{%s}}`, key, payload, properties))
}

// take gets up to count messages from a queue in the virtual host "/".
func (c caller) take(queue, ackMode string, count int) []view.Message {
	c.t.Helper()
	return decode[[]view.Message](c, "POST queues/%2F/"+queue+"/get", fmt.Sprintf(`{"count":%d,"ackmode":%q,"encoding":"auto"}`, count, ackMode))
}

// addUser makes one with a quick hash, and a permission in "/" unless pattern is empty.
func (c caller) addUser(name, tags, pattern string) caller {
	c.t.Helper()
	c.create("users/"+name, fmt.Sprintf(`{"password_hash":%q,"tags":%q}`, auth.Hash(auth.RabbitSHA256, "secret"), tags))
	if pattern != "" {
		c.create("permissions/%2F/"+name, fmt.Sprintf(`{"configure":%[1]q,"write":%[1]q,"read":%[1]q}`, pattern))
	}
	return c.as(name, "secret")
}

func (c caller) dial() (*amqp.Connection, *amqp.Channel) {
	c.t.Helper()
	u, err := url.Parse(c.broker.URL)
	check(c.t, err)
	u.User = url.UserPassword(c.user, c.password)
	conn, err := amqp.DialConfig(u.String(), amqp.Config{Properties: amqp.Table{"connection_name": "tester"}})
	check(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	check(c.t, err)
	return conn, ch
}

func decode[T any](c caller, request, body string) (value T) {
	c.t.Helper()
	check(c.t, json.Unmarshal([]byte(c.want(http.StatusOK, request, body).body), &value))
	return value
}

func get[T any](c caller, path string) T {
	c.t.Helper()
	return decode[T](c, "GET "+path, "")
}

func each[T, V any](items []T, of func(T) V) (values []V) {
	for _, item := range items {
		values = append(values, of(item))
	}
	return values
}

func payloads(messages []view.Message) string {
	return strings.Join(each(messages, func(m view.Message) string { return m.Payload }), " ")
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+.600v\nwant %+.600v", fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in %.1500s", part, text)
		}
	}
}

// awaitLog waits for each text, since the broker logs a moment after it answers.
func (c caller) awaitLog(texts ...string) {
	c.t.Helper()
	deadline := time.Now().Add(time.Minute)
	for _, text := range texts {
		for !strings.Contains(c.log.String(), text) && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
	}
	contains(c.t, c.log.String(), texts...)
}
