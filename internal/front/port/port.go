package port

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/soheilhy/cmux"

	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/internal/system/netqueue"
	"github.com/cloakroom-mq/cloakroom/internal/system/syserr"
)

const (
	sniffTimeout  = 10 * time.Second
	tlsRecordByte = "\x16"
	tlsRequired   = "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\nThis port requires TLS: use https:// or amqps://.\n"
)

// A Port sorts the connections of one listener.
type Port struct {
	// AMQP, HTTP and Peers yield the sorted connections, with their first bytes unread. Closing one
	// of them leaves the others open, which cmux's own listeners do not. Each connection gives the client's
	// true RemoteAddr, and has these methods besides those of net.Conn:
	//
	//	WriteBuffers(*net.Buffers) (int64, error) // one writev, unless under TLS
	//	CloseWrite() error
	//	ConnectionState() tls.ConnectionState     // under TLS only
	AMQP, HTTP, Peers *netqueue.Listener
	// Local takes connections from within the process, which are sorted like the listener's.
	Local *netqueue.Listener

	root, localRoot *root
	secured         *netqueue.Listener
	tasks           sync.WaitGroup
}

// Listen binds a TCP address.
func Listen(address string) (net.Listener, error) {
	if address == "" {
		return nil, errors.New("no address to listen on; give one such as 127.0.0.1:5672")
	}
	listener, err := net.Listen("tcp", address)
	if syserr.AddressInUse.Has(err) {
		err = fmt.Errorf("%w; stop the program that has the port, or listen on another", err)
	}
	return listener, err
}

// Config says whom a port takes. With its zero value, all clients are in the clear.
type Config struct {
	// TLS, if set, is required of clients, unless TLSOptional is set too.
	TLS         *tls.Config
	TLSOptional bool
	// Proxies are those whose PROXY headers are believed.
	Proxies []netip.Prefix
}

// Serve starts sorting.
func Serve(listener net.Listener, config Config) *Port {
	addr := listener.Addr()
	p := &Port{
		AMQP: netqueue.New(addr), HTTP: netqueue.New(addr), Peers: netqueue.New(addr),
		root: newRoot(listener, config.Proxies), secured: netqueue.New(addr), Local: netqueue.New(addr),
	}
	p.localRoot = newRoot(p.Local, nil)
	p.sort(p.root, config)
	p.sort(p.localRoot, config)
	if config.TLS != nil {
		inner := newMux(p.secured)
		p.routeClients(inner)
		p.tasks.Go(func() { _ = inner.Serve() })
	}
	return p
}

func (p *Port) sort(from *root, config Config) {
	outer := newMux(from)
	p.route(outer.Match(startsWith(cluster.PeerPrefix)), p.handTo(p.Peers))
	secure := refuse("")
	if config.TLS != nil {
		secure = func(conn net.Conn) { p.secured.Offer(tls.Server(conn, config.TLS)) }
	}
	p.route(outer.Match(startsWith(tlsRecordByte)), secure)
	if config.TLS == nil || config.TLSOptional {
		p.routeClients(outer)
	} else {
		p.route(outer.Match(cmux.Any()), refuse(tlsRequired))
	}
	p.tasks.Go(func() { _ = outer.Serve() })
}

func newMux(listener net.Listener) cmux.CMux {
	mux := cmux.New(listener)
	mux.SetReadTimeout(sniffTimeout) // there is none by default
	return mux
}

func (p *Port) routeClients(mux cmux.CMux) {
	http := startsWith("GET ", "HEAD ", "POST ", "PUT ", "PATCH ", "DELETE ", "OPTIONS ", "CONNECT ", "TRACE ")
	p.route(mux.Match(http), p.handTo(p.HTTP))
	p.route(mux.Match(speaks), p.handTo(p.AMQP))
}

// route gives each connection a goroutine until it is handed out, so that a listener that nobody
// serves yet holds up no other.
func (p *Port) route(from net.Listener, handle func(net.Conn)) {
	p.tasks.Go(func() {
		for {
			conn, err := from.Accept()
			if err != nil {
				return
			}
			p.tasks.Go(func() { handle(conn) })
		}
	})
}

func (p *Port) handTo(to *netqueue.Listener) func(net.Conn) {
	return func(sniffed net.Conn) {
		conn, socket := unwrap(sniffed)
		socket.root.release(socket)
		to.Offer(conn)
	}
}

func refuse(answer string) func(net.Conn) {
	return func(conn net.Conn) {
		_ = conn.SetDeadline(time.Now().Add(time.Second))
		if _, err := io.WriteString(conn, answer); err == nil && answer != "" {
			// Closing with input unread would reset the connection before the answer is read.
			_, socket := unwrap(conn)
			_ = closeWrite(socket.Conn)
			_, _ = io.Copy(io.Discard, conn)
		}
		_ = conn.Close()
	}
}

// Close stops listening, and ends the connections that were not yet handed out.
func (p *Port) Close() error {
	err := errors.Join(p.root.Close(), p.localRoot.Close(), p.secured.Close(), p.AMQP.Close(), p.HTTP.Close(), p.Peers.Close())
	p.tasks.Wait()
	return err
}

// startsWith reads no further than it must to decide. cmux's own matchers wait for as many bytes as
// their longest word, which an AMQP client, having sent its eight, never supplies.
func startsWith(words ...string) cmux.Matcher {
	return func(from io.Reader) bool {
		var seen []byte
		for possible := true; possible; {
			var next [1]byte
			// cmux repeats a final error with each buffered byte, so only the count matters.
			if n, _ := from.Read(next[:]); n == 0 {
				return false
			}
			seen, possible = append(seen, next[0]), false
			for _, word := range words {
				if word == string(seen) {
					return true
				}
				possible = possible || strings.HasPrefix(word, string(seen))
			}
		}
		return false
	}
}

// speaks matches a connection that has sent anything at all.
func speaks(from io.Reader) bool {
	n, _ := from.Read(make([]byte, 1))
	return n > 0
}
