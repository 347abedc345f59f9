package port

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/pires/go-proxyproto"
)

const acceptRetry = 20 * time.Millisecond

// root is the real listener. It remembers the sockets not yet handed out, so that Close can end them.
type root struct {
	net.Listener
	proxies []netip.Prefix

	mu      sync.Mutex
	pending map[*socket]struct{} // nil once closed
}

func newRoot(listener net.Listener, proxies []netip.Prefix) *root {
	return &root{Listener: listener, proxies: proxies, pending: map[*socket]struct{}{}}
}

func (r *root) Accept() (net.Conn, error) {
	for {
		conn, err := r.Listener.Accept()
		r.mu.Lock()
		closed := r.pending == nil
		if err == nil && !closed {
			s := &socket{Conn: conn, root: r, remote: conn.RemoteAddr(), awaitsHeader: r.trusts(conn.RemoteAddr())}
			r.pending[s] = struct{}{}
			r.mu.Unlock()
			return s, nil
		}
		r.mu.Unlock()
		if err == nil {
			_ = conn.Close()
		}
		if closed || errors.Is(err, net.ErrClosed) {
			return nil, net.ErrClosed
		}
		time.Sleep(acceptRetry) // out of file descriptors, most likely; cmux would spin
	}
}

func (r *root) trusts(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return ok && slices.ContainsFunc(r.proxies, func(proxy netip.Prefix) bool {
		return proxy.Contains(tcp.AddrPort().Addr().Unmap())
	})
}

func (r *root) release(s *socket) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.pending, s)
}

func (r *root) Close() error {
	r.mu.Lock()
	pending := r.pending
	r.pending = nil
	r.mu.Unlock()
	if pending == nil {
		return nil
	}
	for s := range pending {
		_ = s.Conn.Close()
	}
	return r.Listener.Close()
}

// A socket is a TCP connection, less any PROXY header. The first Read, which is the port's own,
// settles its remote address.
type socket struct {
	net.Conn
	root         *root
	remote       net.Addr
	awaitsHeader bool
	ahead        []byte // read while looking for the header
	broken       error
}

func (s *socket) Read(p []byte) (int, error) {
	if s.awaitsHeader {
		s.awaitsHeader = false
		s.broken = s.readHeader()
	}
	if s.broken != nil {
		return 0, s.broken
	}
	if len(s.ahead) > 0 {
		n := copy(p, s.ahead)
		s.ahead = s.ahead[n:]
		return n, nil
	}
	return s.Conn.Read(p)
}

// readHeader takes a PROXY header if there is one. A balancer's health checks often have none.
func (s *socket) readHeader() error {
	buffered := bufio.NewReader(s.Conn)
	header, err := proxyproto.Read(buffered)
	if err != nil && !errors.Is(err, proxyproto.ErrNoProxyProtocol) {
		return fmt.Errorf("PROXY header from %s: %w", s.remote, err)
	}
	if err == nil && header.Command.IsProxy() {
		if source, ok := header.SourceAddr.(*net.TCPAddr); ok {
			s.remote = source
		}
	}
	rest, err := buffered.Peek(buffered.Buffered())
	s.ahead = slices.Clone(rest)
	return err
}

func (s *socket) RemoteAddr() net.Addr { return s.remote }

func (s *socket) Close() error {
	s.root.release(s)
	return s.Conn.Close()
}
