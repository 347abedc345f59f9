package brokertest

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/system/netqueue"
)

// A port stays bound for a whole test, so that no one can take it while its node is stopped.
type port struct {
	socket  net.Listener
	current atomic.Pointer[netqueue.Listener] // of the node's latest run
}

func openPort(t testing.TB) *port {
	t.Helper()
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("brokertest: %v", err)
	}
	p := &port{socket: socket}
	var accepting sync.WaitGroup
	accepting.Go(p.accept)
	t.Cleanup(func() {
		_ = socket.Close() // it has served its purpose
		accepting.Wait()
	})
	return p
}

func (p *port) addr() net.Addr { return p.socket.Addr() }

// listen returns the listener for one run of the node, which closes it.
func (p *port) listen() net.Listener {
	l := netqueue.New(p.addr())
	p.current.Store(l)
	return l
}

func (p *port) accept() {
	for {
		conn, err := p.socket.Accept()
		if err != nil {
			return
		}
		if l := p.current.Load(); l != nil {
			l.Offer(conn) // which hangs up if the node has stopped
		} else {
			_ = conn.Close() // the node has not started yet
		}
	}
}
