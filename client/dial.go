package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"math"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/oauth2"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// A Dialer holds a client's options. The zero value has safe defaults.
type Dialer struct {
	// Name labels the client's connections in the broker's lists.
	Name string
	// TLS configures amqps:// URLs. If nil, the system's roots are trusted. If it has a client certificate and
	// the URL names no user, the certificate is the login.
	TLS *tls.Config
	// TokenSource, if set, gives the OAuth 2 tokens that are the login, in place of any in the URL. The client asks it
	// again when half of what is left of a token has passed, and renews its open connections with each new one.
	TokenSource oauth2.TokenSource
	// NetDial opens every connection, also those for uploads and downloads. TLS is laid over what it
	// returns. The default is TCP. The method DialContext of an embedded broker fits here.
	NetDial func(ctx context.Context, network, address string) (net.Conn, error)
	// Heartbeat is how often each side shows that it is alive; the default is 10 s. A connection that
	// has been silent for twice as long is replaced. With several URLs, a frozen node is left sooner.
	Heartbeat time.Duration
	// Data says which [Data] values go to the blob store, and for how long.
	Data DataOptions
	// Codecs encode the values that they take, the first that does, and decode their content types. All
	// else is JSON.
	Codecs []Codec
	// SendMiddleware wraps every send, the first outermost.
	SendMiddleware []SendMiddleware
	// Logger gets reconnections and failed attempts. The default is [slog.Default].
	Logger *slog.Logger
	// Propagator carries trace context from senders to handlers. The default is W3C Trace Context and Baggage.
	Propagator propagation.TextMapPropagator
	// TracerProvider and MeterProvider get spans and metrics by OpenTelemetry's messaging conventions.
	// The defaults are the global ones.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Now is the clock for SentAt, delays and expiry. The default is [time.Now].
	Now func() time.Time
}

// Dial connects with the default options. See [Dialer.Dial].
func Dial(ctx context.Context, urls ...string) (*Client, error) { return Dialer{}.Dial(ctx, urls...) }

// Dial connects to the first of the URLs that answers, and fails if none does. From then on the client
// reconnects to any of them by itself. ctx covers only the dialling.
//
// A URL has the form amqp://user:password@host:port/vhost, or amqps://… for TLS. What is left out is
// guest, guest, 127.0.0.1, 5672 and the virtual host "/". Several URLs name the nodes of one cluster,
// and may differ only in host and port.
func (d Dialer) Dial(ctx context.Context, urls ...string) (*Client, error) {
	broker, err := d.broker(urls)
	if err != nil {
		return nil, failed("dial", err)
	}
	c := d.client(broker)
	c.consuming, c.stopConsuming = context.WithCancelCause(context.Background())
	c.life, c.end = context.WithCancelCause(context.Background())
	c.http = rest.New(c.life, broker, rest.Spool{Dir: d.Data.TempDir, Off: d.Data.NoTempFile})
	c.withdrawals.slots = make(chan struct{}, maxWithdrawals)
	broker.StartMonitor()
	c.publisher, err = link.StartPublisher(ctx, broker, c.restore)
	if err != nil || !c.publisher.Extended { // another broker's port speaks no HTTP
		broker.StopMonitor()
	}
	if err != nil {
		return nil, failed("dial", err)
	}
	return c, nil
}

// check covers the options that composing a message needs.
func (d Dialer) check() error {
	if slices.Contains(d.Codecs, nil) || slices.ContainsFunc(d.SendMiddleware, func(m SendMiddleware) bool { return m == nil }) {
		return invalid("a codec or a send middleware is nil")
	}
	return d.Data.check()
}

// client returns a client that has all it needs to compose a message, and no connection.
func (d Dialer) client(broker *link.Dialer) *Client {
	if d.Now == nil {
		d.Now = time.Now
	}
	broker.Now = d.Now
	c := &Client{options: d, broker: broker}
	c.options.Data.Threshold = cmp.Or(d.Data.Threshold, defaultThreshold)
	if d.Propagator == nil {
		c.options.Propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	}
	c.options.Codecs = slices.Clone(d.Codecs)
	c.sender, c.telemetry = chainSenders(d.SendMiddleware), newTelemetry(d, broker.Addresses)
	return c
}

func (d Dialer) broker(urls []string) (*link.Dialer, error) {
	if len(urls) == 0 {
		return nil, invalid("no URL given")
	}
	if d.Heartbeat < 0 || d.Heartbeat > math.MaxUint16*time.Second {
		return nil, invalid("a heartbeat of %v is not between 0 and 18 hours", d.Heartbeat)
	}
	if err := d.check(); err != nil {
		return nil, err
	}
	var first login
	addresses := make([]string, len(urls))
	for i, text := range urls {
		l, address, err := parseURL(text)
		if err != nil {
			return nil, err
		}
		if i > 0 && l != first {
			return nil, invalid("the URLs of one cluster may differ only in host and port")
		}
		first, addresses[i] = l, address
	}
	broker := &link.Dialer{
		Addresses: addresses, User: first.user, Password: first.password, VirtualHost: first.virtualHost,
		Product: wire.OwnClient, Name: d.Name, NetDial: d.NetDial,
		Heartbeat: max(cmp.Or(d.Heartbeat, 10*time.Second), time.Second), Logger: cmp.Or(d.Logger, slog.Default()),
	}
	if d.TokenSource != nil {
		broker.Tokens, broker.User, broker.Password = link.NewTokens(d.TokenSource, broker.Logger), "", ""
	}
	if first.secure {
		broker.TLS = cmp.Or(d.TLS.Clone(), new(tls.Config))
		if first.anonymous && (len(broker.TLS.Certificates) > 0 || broker.TLS.GetClientCertificate != nil) {
			broker.Certified, broker.User, broker.Password = true, "", ""
		}
	} else if d.TLS != nil {
		return nil, invalid("TLS is configured, but the URL would send the password in the clear: use amqps://")
	}
	return broker, nil
}

// A login is all that a URL says besides the address.
type login struct {
	user, password, virtualHost string
	secure                      bool
	anonymous                   bool // the URL names no user
}

// parseURL keeps the URL out of its errors, because it holds a password.
func parseURL(text string) (l login, address string, err error) {
	if strings.Count(text, "://") > 1 {
		return l, "", invalid("one string holds several URLs: pass each as an argument of its own")
	}
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Opaque != "" || (u.Scheme != "amqp" && u.Scheme != "amqps") {
		return l, "", invalid("a URL must look like amqp://user:password@host:port/vhost, with special characters percent-encoded")
	}
	if u.RawQuery != "" || u.Fragment != "" {
		return l, "", invalid("a URL takes no ? or # part: percent-encode those in a password, and set options on a Dialer")
	}
	l = login{"guest", "guest", cmp.Or(strings.TrimPrefix(u.Path, "/"), "/"), u.Scheme == "amqps", u.User == nil}
	if u.User != nil {
		l.user = u.User.Username()
		l.password, _ = u.User.Password()
	}
	address = net.JoinHostPort(cmp.Or(u.Hostname(), "127.0.0.1"), cmp.Or(u.Port(), "5672"))
	return l, address, checkNames("user or virtual host", l.user, l.virtualHost)
}
