package client_test

import (
	"bytes"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

type direction int

const (
	toBroker direction = iota
	toClient
)

// A proxy passes connections on to a broker, and cuts one at a chosen byte.
type proxy struct {
	url      string
	traffic  [2]atomic.Int64 // bytes passed, by direction
	muted    atomic.Int64    // connections up to this number pass nothing more to the client, and stay open
	opened   atomic.Int64
	cuts     atomic.Int64
	frozen   atomic.Bool   // nothing passes and nothing is closed, as with a stopped process
	stalled  atomic.Bool   // the same for all but health checks, as with a hung disk
	checks   atomic.Int64  // health checks that have passed
	accepted chan struct{} // signalled for each of the first connections

	mu     sync.Mutex
	budget [2]int // bytes until the cut; negative for none
	open   map[net.Conn]bool
	down   bool
}

func startProxy(t *testing.T, brokerURL string) *proxy {
	t.Helper()
	u, err := url.Parse(brokerURL)
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	target := u.Host
	u.Host = listener.Addr().String()
	p := &proxy{url: u.String(), budget: [2]int{-1, -1}, open: map[net.Conn]bool{}, accepted: make(chan struct{}, 8)}
	var running sync.WaitGroup
	running.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			p.admit(near)
			number := p.opened.Add(1)
			running.Go(func() { p.pipe(near, far, toBroker, number) })
			running.Go(func() { p.pipe(far, near, toClient, number) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		p.frozen.Store(false)
		p.stalled.Store(false)
		p.setDown(true)
		running.Wait()
	})
	return p
}

func (p *proxy) admit(conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open[conn] = true; p.down {
		conn.Close()
	}
	select {
	case p.accepted <- struct{}{}:
	default:
	}
}

func (p *proxy) pipe(from, to net.Conn, way direction, number int64) {
	defer from.Close()
	defer to.Close()
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		p.hold(way, buf[:n])
		if way == toClient && number <= p.muted.Load() {
			continue
		}
		n, cut := p.allow(way, n)
		if cut && way == toBroker {
			from.Close() // so that no answer gets back
		}
		if _, err := to.Write(buf[:n]); err != nil || cut {
			return
		}
	}
}

func (p *proxy) hold(way direction, data []byte) {
	isCheck := bytes.HasPrefix(data, []byte("GET /healthz"))
	for p.frozen.Load() || p.stalled.Load() && way == toBroker && !isCheck {
		time.Sleep(5 * time.Millisecond)
	}
	if isCheck {
		p.checks.Add(1)
	}
}

func (p *proxy) allow(way direction, n int) (allowed int, cut bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if left := p.budget[way]; left >= 0 && left <= n {
		n, cut, p.budget[way] = left, true, -1
		p.cuts.Add(1)
	} else if left > 0 {
		p.budget[way] -= n
	}
	p.traffic[way].Add(int64(n))
	return n, cut
}

// cutAfter lets n more bytes pass one way, and then ends the connection that carried the last.
func (p *proxy) cutAfter(way direction, n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.budget = [2]int{-1, -1}
	p.budget[way] = n
}

// setDown ends every connection, and with true also each new one.
func (p *proxy) setDown(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = down
	for conn := range p.open {
		conn.Close()
	}
	clear(p.open)
}

// measure returns how many bytes pass one way while do runs.
func (p *proxy) measure(way direction, do func()) int {
	before := p.traffic[way].Load()
	do()
	return int(p.traffic[way].Load() - before)
}
