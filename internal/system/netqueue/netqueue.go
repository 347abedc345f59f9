// Package netqueue gives a net.Listener whose connections were accepted somewhere else.
//
// It has no buffer: a connection belongs either to the caller of Offer or to the caller of Accept,
// so closing the listener strands none.
package netqueue

import (
	"net"
	"sync"
)

// A Listener hands the connections given to Offer to the callers of Accept.
type Listener struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// New returns a listener that reports addr as its address.
func New(addr net.Addr) *Listener {
	return &Listener{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

// Offer waits until conn is accepted. It closes conn if the listener is closed first.
func (l *Listener) Offer(conn net.Conn) { l.OfferUntil(nil, conn) }

// OfferUntil is like Offer, but also gives up when done is closed.
func (l *Listener) OfferUntil(done <-chan struct{}, conn net.Conn) {
	select {
	case l.conns <- conn:
	case <-done:
		_ = conn.Close()
	case <-l.closed:
		_ = conn.Close()
	}
}

// Accept returns the next offered connection, or net.ErrClosed.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close ends every Accept and Offer. Accepted connections stay open.
func (l *Listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

// Addr returns the address given to New.
func (l *Listener) Addr() net.Addr { return l.addr }
