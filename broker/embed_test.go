package broker_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/client"
)

// embed returns a broker with the queue q, and a client within the process.
func embed(t *testing.T, config broker.Config, dialer client.Dialer) (*broker.Broker, *client.Client) {
	t.Helper()
	b, err := broker.Open(config)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	dialer.NetDial = b.DialContext
	c, err := dialer.Dial(t.Context(), b.URL())
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	must(t, c.Declare(t.Context(), client.Queue{Name: "q"}))
	return b, c
}

var largeBody = bytes.Repeat([]byte("wool"), 1<<19)

func expectLargeBody(t *testing.T, c *client.Client) {
	t.Helper()
	must(t, c.Receive(t.Context(), "q", func(m *client.Message) error {
		body, err := m.Body.Bytes(t.Context())
		if !bytes.Equal(body, largeBody) {
			t.Errorf("got a body of %d bytes", len(body))
		}
		return err
	}))
}

func TestADataDirectoryOpensWithAndWithoutAPort(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for i, config := range []broker.Config{{NoPort: true}, {Listen: "127.0.0.1:0"}, {NoPort: true}} {
		config.DataDir = dir
		b, c := embed(t, config, client.Dialer{})
		if bound := b.Addr().(*net.TCPAddr).Port != 0; bound == config.NoPort {
			t.Errorf("the address is %v", b.Addr())
		}
		if i > 0 {
			expectLargeBody(t, c)
		}
		must(t, c.Send(t.Context(), client.ToQueue("q"), bytes.NewReader(largeBody)))
		must(t, errors.Join(c.Close(), b.Shutdown(t.Context())))
		if _, err := b.Dial("", ""); err == nil {
			t.Error("a stopped broker took a connection")
		}
	}
}

func TestABlobIsCopiedBetweenTwoBrokersWithNoPort(t *testing.T) {
	t.Parallel()
	_, first := embed(t, broker.Config{NoPort: true, InMemory: true}, client.Dialer{})
	_, second := embed(t, broker.Config{NoPort: true, InMemory: true}, client.Dialer{})
	blob, err := first.Put(t.Context(), bytes.NewReader(largeBody), 0)
	must(t, err)
	must(t, second.Send(t.Context(), client.ToQueue("q"), blob))
	expectLargeBody(t, second)
}

func TestAConnectionInTheProcessUsesThePortsTLSAndLogins(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	donor.Close()
	config := broker.Config{Listen: "127.0.0.1:0", InMemory: true, TLS: &tls.Config{Certificates: donor.TLS.Certificates}}
	dialer := client.Dialer{TLS: donor.Client().Transport.(*http.Transport).TLSClientConfig}
	b, c := embed(t, config, dialer)
	must(t, c.Send(t.Context(), client.ToQueue("q"), bytes.NewReader(largeBody)))
	expectLargeBody(t, c)
	dialer.NetDial = b.DialContext
	if _, err := dialer.Dial(t.Context(), strings.Replace(b.URL(), ":guest@", ":wrong@", 1)); !errors.Is(err, client.ErrAccessRefused) {
		t.Errorf("a wrong password gave %v", err)
	}
}

func TestNoPortRefusesWhatNeedsOne(t *testing.T) {
	t.Parallel()
	for _, config := range []broker.Config{{Listen: "127.0.0.1:0"}, {TLS: new(tls.Config)}, {ClusterSecret: []byte("secret")}} {
		config.NoPort, config.InMemory = true, true
		if _, err := broker.Open(config); err == nil || !strings.Contains(err.Error(), "NoPort") {
			t.Errorf("%+v: %v", config, err)
		}
	}
}

// A deafConn stops reading once the broker has begun to say goodbye.
type deafConn struct {
	net.Conn
	asked, answer chan struct{}
}

func (c deafConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if bytes.Contains(p[:n], []byte("CONNECTION_FORCED")) {
		close(c.asked)
		<-c.answer
	}
	return n, err
}

func TestShutdownReturnsWhenItsContextEndsAndTheStopGoesOn(t *testing.T) {
	t.Parallel()
	b, err := broker.Open(broker.Config{NoPort: true, InMemory: true})
	must(t, err)
	deaf := deafConn{asked: make(chan struct{}), answer: make(chan struct{})}
	deaf.Conn, err = b.Dial("", "")
	must(t, err)
	conn, err := amqp.DialConfig(b.URL(), amqp.Config{Dial: func(string, string) (net.Conn, error) { return deaf, nil }})
	must(t, err)
	defer conn.Close()

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-deaf.asked
		cancel()
	}()
	if err := b.Shutdown(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("Shutdown returned %v", err)
	}
	close(deaf.answer)
	<-b.Done()
	must(t, b.Shutdown(ctx))
}

func gathered(t *testing.T, registry *prometheus.Registry) (names []string) {
	t.Helper()
	families, err := registry.Gather()
	must(t, err)
	for _, family := range families {
		if strings.HasPrefix(family.GetName(), "cloakroom_") {
			names = append(names, family.GetName())
		}
	}
	return names
}

func TestARegistererGetsAllOfTheMetricsPageUntilTheBrokerStops(t *testing.T) {
	t.Parallel()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	named := func(name string) broker.Config {
		return broker.Config{NoPort: true, InMemory: true, Registerer: prometheus.WrapRegistererWith(prometheus.Labels{"broker": name}, registry)}
	}
	first, c := embed(t, named("first"), client.Dialer{})
	second, err := broker.Open(named("second"))
	must(t, err)
	if _, err := broker.Open(named("second")); !errors.As(err, new(prometheus.AlreadyRegisteredError)) {
		t.Errorf("a broker with the same labels gave %v", err)
	}

	web := http.Client{Transport: &http.Transport{DialContext: first.DialContext, DisableKeepAlives: true}}
	response, err := web.Get("http://guest:guest@localhost/metrics")
	must(t, err)
	page, err := io.ReadAll(response.Body)
	must(t, errors.Join(err, response.Body.Close()))
	names, served := gathered(t, registry), regexp.MustCompile(`# TYPE (cloakroom_\w+)`).FindAllSubmatch(page, -1)
	for _, match := range served {
		if !slices.Contains(names, string(match[1])) {
			t.Errorf("the registry lacks %s", match[1])
		}
	}
	if !bytes.Contains(page, []byte(`queue="q"`)) {
		t.Errorf("the page shows no queue: %s", page)
	}

	must(t, errors.Join(c.Close(), first.Close(), second.Close()))
	if names := gathered(t, registry); names != nil {
		t.Errorf("stopped brokers still have %v", names)
	}
	embed(t, named("first"), client.Dialer{})
	if !slices.Contains(gathered(t, registry), "cloakroom_leader") {
		t.Error("a broker that was opened again has no metrics")
	}
}
