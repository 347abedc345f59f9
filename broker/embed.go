package broker

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cloakroom-mq/cloakroom/broker/internal/mempipe"
	"github.com/cloakroom-mq/cloakroom/internal/system/netqueue"
)

// nowhere is the address of a node with no port, and of its end of a connection within the process.
// Nothing can listen on port 0, so a client that dials it by mistake reaches no other server.
var nowhere = netip.MustParseAddrPort("127.0.0.1:0")

func (c Config) checkNoPort() error {
	switch {
	case !c.NoPort:
	case c.Listen != "" || c.Listener != nil || c.TLS != nil || len(c.TrustedProxies) > 0:
		return errors.New("a broker with NoPort takes no Listen, Listener, TLS or TrustedProxies")
	case len(c.Peers) > 0 || c.Join != "" || c.Advertise != "" || len(c.ClusterSecret) > 0:
		return errors.New("a broker with NoPort cannot be in a cluster, whose peers need a port")
	}
	return nil
}

// noListener accepts nothing.
func noListener() net.Listener { return netqueue.New(net.TCPAddrFromAddrPort(nowhere)) }

// newNowhere returns a host for the URL of a node with no port. It differs from node to node, because
// the Go client takes two brokers at one address to share their blobs. It is of loopback, as guest needs.
func newNowhere() string {
	return fmt.Sprintf("127.%d.%d.%d:0", 1+rand.N(254), rand.N(256), 1+rand.N(254))
}

// Dial returns a connection to the node that uses no socket.
func (n *node) Dial(ctx context.Context) (net.Conn, error) {
	if n.ctx.Err() != nil {
		return nil, fmt.Errorf("dial the broker in this process: %w", context.Cause(n.ctx))
	}
	near, far := n.pipe()
	n.port.Local.OfferUntil(ctx.Done(), far)
	if ctx.Err() != nil {
		return nil, errors.Join(context.Cause(ctx), near.Close())
	}
	return near, nil
}

// pipe gives each connection addresses of its own, by which it is known. They are of loopback, since the client is local.
func (n *node) pipe() (near, far net.Conn) {
	count := n.dialled.Add(1)
	from := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 255, byte(count >> 24), byte(count >> 16)}), uint16(count))
	return mempipe.New(net.TCPAddrFromAddrPort(from), net.TCPAddrFromAddrPort(nowhere))
}

// Shutdown stops the node, and waits for it until ctx ends.
func (n *node) Shutdown(ctx context.Context) error {
	n.stop(errClosed)
	select {
	case <-n.done:
	case <-ctx.Done():
	}
	select {
	case <-n.done:
		return n.closeErr
	default:
		return fmt.Errorf("the broker is still stopping: %w", context.Cause(ctx))
	}
}

// A registration is a node's metrics in the program's registry. Which series there are depends on the
// moment, so it describes none, and a registry cannot remove such a collector. It goes silent instead.
type registration struct {
	mu      sync.RWMutex // held for reading during a scrape, which needs the node's parts open
	collect func(chan<- prometheus.Metric)
}

func (*registration) Describe(chan<- *prometheus.Desc) {}

func (r *registration) Collect(into chan<- prometheus.Metric) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.collect != nil {
		r.collect(into)
	}
}

func (r *registration) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.collect = nil
}

// registerMetrics gives the node's metrics to the configured registerer, if there is one.
func (n *node) registerMetrics() error {
	registerer := n.config.Registerer
	if registerer == nil {
		return nil
	}
	// The histogram does describe itself, so it is what keeps a second broker with the same labels out.
	if err := registerer.Register(n.commits.Collector()); err != nil {
		return fmt.Errorf("register the metrics (each broker in one registry needs labels of its own, from prometheus.WrapRegistererWith): %w", err)
	}
	r := &registration{collect: func(into chan<- prometheus.Metric) { n.api.Collect(n.ctx, into) }}
	n.unregister = func() {
		r.end()
		registerer.Unregister(n.commits.Collector())
	}
	return registerer.Register(r)
}
