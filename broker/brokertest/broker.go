package brokertest

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/internal/harness"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
)

// An Option changes how a test's broker is set up.
type Option struct{ apply func(*settings) }

type settings struct {
	onDisk  bool
	changes []func(*broker.Config)
}

// OnDisk keeps the data in a temporary directory, with every fsync, so that the broker can be restarted.
func OnDisk() Option { return Option{func(s *settings) { s.onDisk = true }} }

// WithConfig changes the broker's configuration, apart from its port. If change sets TLS, the kit's
// clients connect with the same certificates, and trust RootCAs or else the broker's own certificate.
func WithConfig(change func(*broker.Config)) Option {
	return Option{func(s *settings) { s.changes = append(s.changes, change) }}
}

// configure returns the configuration of one node, without its port.
func (k *kit) configure(options []Option) broker.Config {
	var s settings
	for _, option := range options {
		if option.apply != nil {
			option.apply(&s)
		}
	}
	config := broker.Config{Logger: k.logger}
	if s.onDisk {
		config.DataDir = k.t.TempDir()
	}
	for _, change := range s.changes {
		change(&config)
	}
	config.InMemory = config.InMemory || config.DataDir == ""
	k.tls = trusting(config.TLS)
	return config
}

// A node is one run of a broker.
type node struct {
	*broker.Broker
	harness.Parts
}

func openNode(config broker.Config, p *port, hooks harness.Hooks) (*node, error) {
	listener := &harness.Listener{Listener: p.listen(), Hooks: hooks}
	config.Listener = listener
	b, err := broker.Open(config)
	return &node{b, listener.Parts}, err
}

// A Broker is a lone node that lasts as long as its test.
type Broker struct {
	// URL is for AMQP clients, and holds an administrator's login: guest/guest unless configured.
	URL string
	// HTTP is the base URL of the HTTP routes and the console, with no login and no final slash.
	HTTP string

	kit
	config broker.Config
	port   *port
	node   atomic.Pointer[node] // nil while stopped
}

// New returns a broker that is serving. It keeps its data in memory, unless an option says otherwise.
func New(t testing.TB, options ...Option) *Broker {
	t.Helper()
	b := &Broker{}
	b.init(t, b.leader)
	b.config, b.port = b.configure(options), openPort(t)
	b.start()
	t.Cleanup(b.Stop)
	b.URL = b.node.Load().URL()
	b.HTTP = "http://" + b.port.addr().String()
	if strings.HasPrefix(b.URL, "amqps:") {
		b.HTTP = "https://" + b.port.addr().String()
	}
	b.urls = []string{b.URL}
	return b
}

func (b *Broker) start() {
	b.t.Helper()
	n, err := openNode(b.config, b.port, harness.Hooks{Clock: &b.clock})
	if err != nil {
		b.t.Fatalf("brokertest: start the broker: %v", err)
	}
	b.node.Store(n)
}

// Stop shuts the broker down cleanly, if it runs. The port stays reserved, and hangs up on clients.
func (b *Broker) Stop() {
	b.t.Helper()
	n := b.node.Swap(nil)
	if n == nil {
		return
	}
	if err := n.Err(); err != nil {
		b.t.Errorf("brokertest: the broker had stopped by itself: %v", err)
	}
	if err := n.Close(); err != nil {
		b.t.Errorf("brokertest: stop the broker: %v", err)
	}
}

// Restart stops the broker if it runs, and starts it on the same data and at the same URL. It needs [OnDisk].
func (b *Broker) Restart() {
	b.t.Helper()
	if b.config.InMemory {
		b.t.Fatal("brokertest: a broker in memory has no data to restart on: pass OnDisk() to New")
	}
	b.Stop()
	b.start()
}

// leader returns nil while the broker is stopped.
func (b *Broker) leader() *leader.Leader {
	if n := b.node.Load(); n != nil {
		return n.Leader()
	}
	return nil
}
