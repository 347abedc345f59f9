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

// A lookout ends what waits for a frozen node, if another node answers.
type lookout struct {
	dialer    *Dialer
	ctx       context.Context
	stop      context.CancelFunc
	transport *http.Transport
	running   sync.WaitGroup
	reached   atomic.Bool // some node has shown that it is Cloakroom's, and so speaks HTTP

	mu    sync.Mutex
	nodes []*node
}

// A node is what a lookout knows of one address. The lookout's lock guards all but heard.
type node struct {
	address string
	heard   atomic.Bool // it has sent something since the last tick
	uses    map[*Use]struct{}
	// unheardTicks is the age of its last answer. waitedTicks counts only while it is in use, and
	// starts again too when it refuses a probe, as a frozen node would not.
	unheardTicks, waitedTicks int
	frozen                    bool          // it was left, and has shown no sign of life since
	probe                     chan struct{} // closed when the probe under way ends; nil if there is none
}

// A Use is a connection to a node, or a request. It is nil where there is no lookout, and its methods allow that.
type Use struct {
	lookout *lookout
	node    *node
	cut     func(cause error)
}

// StartLookout watches for frozen nodes until StopLookout, if there are several. Call it before Dial.
func (d *Dialer) StartLookout() {
	if len(d.Addresses) < 2 {
		return
	}
	l := &lookout{dialer: d, transport: &http.Transport{
		DialContext:     func(ctx context.Context, _, address string) (net.Conn, error) { return d.Socket(ctx, address) },
		TLSClientConfig: d.TLS, TLSHandshakeTimeout: probeTimeout, IdleConnTimeout: probeTimeout,
	}}
	l.ctx, l.stop = context.WithCancel(context.Background())
	for _, address := range d.Addresses {
		l.nodes = append(l.nodes, &node{address: address, uses: map[*Use]struct{}{}, unheardTicks: recentTicks})
	}
	d.lookout = l
	l.running.Go(l.run)
}

// StopLookout waits for the lookout's goroutines. It may be called again.
func (d *Dialer) StopLookout() {
	if l := d.lookout; l != nil {
		l.mu.Lock()
		l.stop()
		l.mu.Unlock()
		l.running.Wait()
		l.transport.CloseIdleConnections()
	}
}

// Watch has cut called if the node with this index freezes before the use ends. cut must not block.
func (d *Dialer) Watch(index int, cut func(cause error)) *Use {
	l := d.lookout
	if l == nil {
		return nil
	}
	u := &Use{l, l.nodes[index], cut}
	l.mu.Lock()
	defer l.mu.Unlock()
	u.node.uses[u] = struct{}{}
	return u
}

// Heard notes that the node has sent something.
func (u *Use) Heard() {
	if u != nil {
		u.node.heard.Store(true)
	}
}

// End may be called again.
func (u *Use) End() {
	if u != nil {
		u.lookout.mu.Lock()
		defer u.lookout.mu.Unlock()
		delete(u.node.uses, u)
	}
}

// Avoids reports whether the node with this index gives no sign of life while another does. It spares
// work that has just failed on one node a second wait, at a frozen one.
func (d *Dialer) Avoids(ctx context.Context, index int) bool {
	l := d.lookout
	if l == nil || !l.reached.Load() {
		return false
	}
	n := l.nodes[index]
	l.mu.Lock()
	if len(n.uses) > 0 || n.isAlive() { // a node in use is judged with more patience
		l.mu.Unlock()
		return false
	}
	l.survey()
	probe, known := n.probe, n.frozen && slices.ContainsFunc(l.nodes, (*node).isAlive)
	l.mu.Unlock()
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
	l.mu.Lock()
	defer l.mu.Unlock()
	return !n.isAlive() && slices.ContainsFunc(l.nodes, (*node).isAlive)
}

func (n *node) isAlive() bool { return n.unheardTicks < recentTicks || n.heard.Load() }

func (l *lookout) run() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-ticker.C:
			for _, n := range l.look() {
				l.dialer.Logger.Warn("cloakroom: leaving a node that does not answer", "address", n.address)
			}
		}
	}
}

// look is one tick. It returns the nodes that it has left.
func (l *lookout) look() (left []*node) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range l.nodes {
		n.unheardTicks++
		n.waitedTicks++
		if n.heard.Swap(false) {
			n.unheardTicks, n.waitedTicks, n.frozen = 0, 0, false
		}
		if len(n.uses) == 0 {
			n.waitedTicks = 0
		}
	}
	for _, n := range l.nodes {
		switch {
		case n.waitedTicks >= frozenAfterTicks && slices.ContainsFunc(l.nodes, (*node).isAlive):
			for u := range n.uses {
				u.cut(fmt.Errorf("%s has not answered for %v", n.address, time.Duration(n.waitedTicks)*tick))
			}
			clear(n.uses)
			n.frozen = true
			left = append(left, n)
		case n.waitedTicks >= surveyAfterTicks:
			l.survey()
		case n.waitedTicks >= probeAfterTicks:
			l.startProbe(n)
		}
	}
	return left
}

// survey and startProbe need the lock.
func (l *lookout) survey() {
	for _, n := range l.nodes {
		if n.unheardTicks >= probeAfterTicks {
			l.startProbe(n)
		}
	}
}

func (l *lookout) startProbe(n *node) {
	if n.probe != nil || l.ctx.Err() != nil {
		return
	}
	n.probe = make(chan struct{})
	l.running.Go(func() {
		answered, refused := l.ask(n.address)
		l.mu.Lock()
		defer l.mu.Unlock()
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
func (l *lookout) ask(address string) (answered, refused bool) {
	ctx, cancel := context.WithTimeout(l.ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, l.dialer.BaseURL(address)+"/healthz", nil)
	if err != nil {
		return false, true
	}
	start := time.Now()
	response, err := l.transport.RoundTrip(request)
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
