package link

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A node that is frozen keeps its connections open, and looks just like one that is slow or holds
// publishers back. What tells them apart is /healthz, which every node answers by itself and at once.
//
// Time is counted in ticks, so that a pause of this process is not taken for a node's silence.
const (
	tick = 250 * time.Millisecond
	// A node in use is probed after a second of silence, and the others after two.
	probeAfterTicks, surveyAfterTicks = 4, 8
	// frozenAfterTicks leaves 1.5 s of the 5 within which work goes on elsewhere.
	frozenAfterTicks = 14
	// An answer shows for this long that a node is alive.
	recentTicks = 8
	// checkPatience is how long a node that is not in use gets to answer, before another is tried first.
	checkPatience = 400 * time.Millisecond
	probeTimeout  = 10 * time.Second
)

// A monitor ends the connections and requests that wait for a frozen node, if another node answers. At each
// tick it counts how long a node in use has been silent: after a second it probes that node, after two
// all the others, and after 3.5 it cuts every Watch of the node. mu guards the nodes.
type monitor struct {
	dialer    *Dialer
	ctx       context.Context
	stop      context.CancelFunc
	transport *http.Transport
	running   sync.WaitGroup
	reached   atomic.Bool // some node has shown that it is Cloakroom's, and so speaks HTTP

	mu    sync.Mutex
	nodes []*node
}

// A node is what a monitor knows of one address. The monitor's lock guards all but heard.
type node struct {
	address string
	heard   atomic.Bool // it has sent something since the last tick
	watches map[*Watch]struct{}
	// unheardTicks is the age of its last answer. waitedTicks counts only while it is in use, and
	// starts again too when it refuses a probe, as a frozen node would not.
	unheardTicks, waitedTicks int
	frozen                    bool          // it was left, and has shown no sign of life since
	probe                     chan struct{} // closed when the probe under way ends; nil if there is none
}

// A Watch is the monitor's record of one connection or request. It is nil where there is no monitor, and its methods allow that.
type Watch struct {
	monitor *monitor
	node    *node
	cut     func(cause error)
}

// StartMonitor watches for frozen nodes until StopMonitor, if there are several. Call it before Dial.
func (d *Dialer) StartMonitor() {
	if len(d.Addresses) < 2 {
		return
	}
	m := &monitor{dialer: d, transport: &http.Transport{
		DialContext:     func(ctx context.Context, _, address string) (net.Conn, error) { return d.Socket(ctx, address) },
		TLSClientConfig: d.TLS, TLSHandshakeTimeout: probeTimeout, IdleConnTimeout: probeTimeout,
	}}
	m.ctx, m.stop = context.WithCancel(context.Background())
	for _, address := range d.Addresses {
		m.nodes = append(m.nodes, &node{address: address, watches: map[*Watch]struct{}{}, unheardTicks: recentTicks})
	}
	d.monitor = m
	m.running.Go(m.run)
}

// StopMonitor waits for the monitor's goroutines. It may be called again.
func (d *Dialer) StopMonitor() {
	if m := d.monitor; m != nil {
		m.mu.Lock()
		m.stop()
		m.mu.Unlock()
		m.running.Wait()
		m.transport.CloseIdleConnections()
	}
}

// Watch has cut called if the node with this index freezes before the watch ends. cut must not block.
func (d *Dialer) Watch(index int, cut func(cause error)) *Watch {
	m := d.monitor
	if m == nil {
		return nil
	}
	w := &Watch{m, m.nodes[index], cut}
	m.mu.Lock()
	defer m.mu.Unlock()
	w.node.watches[w] = struct{}{}
	return w
}

// Heard notes that the node has sent something.
func (w *Watch) Heard() {
	if w != nil {
		w.node.heard.Store(true)
	}
}

// End may be called again.
func (w *Watch) End() {
	if w != nil {
		w.monitor.mu.Lock()
		defer w.monitor.mu.Unlock()
		delete(w.node.watches, w)
	}
}

// Avoids reports whether the node with this index gives no sign of life while another does. It spares
// work that has just failed on one node a second wait, at a frozen one.
func (d *Dialer) Avoids(ctx context.Context, index int) bool {
	m := d.monitor
	if m == nil || !m.reached.Load() {
		return false
	}
	n := m.nodes[index]
	m.mu.Lock()
	if len(n.watches) > 0 || n.isAlive() { // a node in use is judged with more patience
		m.mu.Unlock()
		return false
	}
	m.survey()
	probe, known := n.probe, n.frozen && slices.ContainsFunc(m.nodes, (*node).isAlive)
	m.mu.Unlock()
	if known || probe == nil {
		return known
	}
	select {
	case <-probe:
		return false
	case <-ctx.Done():
		return false
	case <-time.After(checkPatience):
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return !n.isAlive() && slices.ContainsFunc(m.nodes, (*node).isAlive)
}

func (n *node) isAlive() bool { return n.unheardTicks < recentTicks || n.heard.Load() }

func (m *monitor) run() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-ticker.C:
			for _, n := range m.look() {
				m.dialer.Logger.Warn("cloakroom: leaving a node that does not answer", "address", n.address)
			}
		}
	}
}

// look is one tick. It returns the nodes that it has left.
func (m *monitor) look() (left []*node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, n := range m.nodes {
		n.unheardTicks++
		n.waitedTicks++
		if n.heard.Swap(false) {
			n.unheardTicks, n.waitedTicks, n.frozen = 0, 0, false
		}
		if len(n.watches) == 0 {
			n.waitedTicks = 0
		}
	}
	for _, n := range m.nodes {
		switch {
		case n.waitedTicks >= frozenAfterTicks && slices.ContainsFunc(m.nodes, (*node).isAlive):
			for w := range n.watches {
				w.cut(fmt.Errorf("%s has not answered for %v", n.address, time.Duration(n.waitedTicks)*tick))
			}
			clear(n.watches)
			n.frozen = true
			left = append(left, n)
		case n.waitedTicks >= surveyAfterTicks:
			m.survey()
		case n.waitedTicks >= probeAfterTicks:
			m.startProbe(n)
		}
	}
	return left
}

// survey and startProbe need the lock.
func (m *monitor) survey() {
	for _, n := range m.nodes {
		if n.unheardTicks >= probeAfterTicks {
			m.startProbe(n)
		}
	}
}

func (m *monitor) startProbe(n *node) {
	if n.probe != nil || m.ctx.Err() != nil {
		return
	}
	n.probe = make(chan struct{})
	m.running.Go(func() {
		answered, refused := m.ask(n.address)
		m.mu.Lock()
		defer m.mu.Unlock()
		if answered {
			n.heard.Store(true)
		} else if refused {
			n.waitedTicks, n.frozen = 0, false
		}
		close(n.probe)
		n.probe = nil
	})
}

// ask takes any status for an answer, and sends no login.
func (m *monitor) ask(address string) (answered, refused bool) {
	ctx, cancel := context.WithTimeout(m.ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, m.dialer.BaseURL(address)+"/healthz", nil)
	if err != nil {
		return false, true
	}
	start := time.Now()
	response, err := m.transport.RoundTrip(request)
	if err != nil {
		return false, time.Since(start) < frozenAfterTicks*tick // a later error is some timeout
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // so that the connection is kept
	return true, false
}

// BaseURL returns what leads the URL of each HTTP route at an address.
func (d *Dialer) BaseURL(address string) string {
	if d.TLS != nil {
		return "https://" + address
	}
	return "http://" + address
}
