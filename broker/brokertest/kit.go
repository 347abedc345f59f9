package brokertest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
)

// patience only ends a test that would otherwise hang.
const patience = 30 * time.Second

// A kit is what a test can do with a lone broker and with a cluster alike.
type kit struct {
	t      testing.TB
	clock  movableClock
	logger *slog.Logger
	tls    *tls.Config           // for clients; nil without TLS
	urls   []string              // set once the nodes have started
	leader func() *leader.Leader // nil while there is none

	changes []func(*client.Dialer)
	own     *client.Client // the helpers', dialled for the first that needs it
}

// init comes before anything else of the kit is started, so that the log is the last thing to close.
func (k *kit) init(t testing.TB, current func() *leader.Leader) {
	log := &testLog{out: t.Output()}
	t.Cleanup(log.close)
	k.t, k.leader = t, current
	k.logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// Dialer returns options that share the broker's clock, trust its certificate and log to the test.
// It is for code that dials by itself.
func (k *kit) Dialer() client.Dialer {
	dialer := client.Dialer{Now: k.clock.Now, Logger: k.logger, TLS: k.tls}
	for _, change := range k.changes {
		change(&dialer)
	}
	return dialer
}

// ConfigureClients changes the options of the clients that the kit makes from now on, also of the one
// with which it receives. [Expect] needs that for a body in a codec's format.
func (k *kit) ConfigureClients(change func(*client.Dialer)) {
	k.changes, k.own = append(k.changes, change), nil
}

// Client returns a new connected client, which the test's cleanup closes.
func (k *kit) Client() *client.Client {
	k.t.Helper()
	var c *client.Client
	k.await("connect", func(ctx context.Context) (err error) {
		c, err = k.Dialer().Dial(ctx, k.urls...)
		return err
	})
	k.t.Cleanup(func() {
		if err := c.Close(); err != nil {
			k.t.Errorf("brokertest: %v", err)
		}
	})
	return c
}

// Consume runs c.Consume in the background, until the test ends or stop is called. stop returns once
// the handlers have. The test fails if the consumer does.
func (k *kit) Consume(c *client.Client, consumer client.Consumer, routes ...client.Route) (stop func()) {
	ctx, cancel := context.WithCancel(k.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := c.Consume(ctx, consumer, routes...); err != nil {
			k.t.Errorf("brokertest: %v", err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	k.t.Cleanup(stop)
	return stop
}

// Now returns the broker's time. It runs at the speed of real time, and [Broker.Advance] adds to it.
func (k *kit) Now() time.Time { return k.clock.Now() }

// Advance moves the clock forward, and returns once all that is due has happened in the broker:
// delayed and retrying messages are ready or delivered, and expired ones, blobs and journal entries are
// gone. It does not wait for handlers, so call WaitIdle first if an attempt has yet to fail.
//
// Only message time moves: heartbeats, network timeouts and elections do not notice.
func (k *kit) Advance(d time.Duration) {
	k.t.Helper()
	if d < 0 || k.clock.ahead.Load()+int64(d) < 0 {
		k.t.Fatalf("brokertest: advance by %v: the clock moves only forward, and by 292 years in all", d)
	}
	// What clients have had accepted must not see the new time, and what is due must see it.
	k.catchUp()
	k.clock.ahead.Add(int64(d))
	k.catchUp()
}

// catchUp does nothing without a leader: the next one starts with all that is due.
func (k *kit) catchUp() {
	for e := k.leader(); e != nil && e.CatchUp() != nil; e = k.leader() {
		<-e.Context().Done()
	}
}

// await calls try until it returns nil, and fails the test with its last error if that takes too long.
func (k *kit) await(doing string, try func(context.Context) error) {
	k.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		err := try(ctx)
		if err == nil {
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			k.t.Fatalf("brokertest: %s: gave up after %v: %v", doing, patience, err)
		}
	}
}

// A movableClock is real time plus what a test has added.
type movableClock struct{ ahead atomic.Int64 }

func (c *movableClock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// A testLog goes quiet when its test ends, since a client that was left open would make the test panic.
type testLog struct {
	mu  sync.Mutex
	out io.Writer
}

func (l *testLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.out.Write(p)
}

func (l *testLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.out = io.Discard
}

// trusting returns the client's side of a server's TLS configuration.
func trusting(server *tls.Config) *tls.Config {
	if server == nil {
		return nil
	}
	config := &tls.Config{Certificates: server.Certificates, RootCAs: server.RootCAs}
	if config.RootCAs == nil {
		config.RootCAs = x509.NewCertPool()
		for _, chain := range server.Certificates {
			if leaf, err := x509.ParseCertificate(chain.Certificate[0]); err == nil { // else the handshake says what is wrong
				config.RootCAs.AddCert(leaf)
			}
		}
	}
	return config
}
