package port

import (
	"crypto/tls"
	"errors"
	"net"

	"github.com/soheilhy/cmux"
)

// unwrap restores what cmux's wrapper hides. Reads still go through the wrapper, which holds the
// sniffed bytes.
func unwrap(sniffed net.Conn) (net.Conn, *socket) {
	var secure *tls.Conn
	for layer := sniffed; ; {
		switch conn := layer.(type) {
		case *cmux.MuxConn:
			layer = conn.Conn
		case *tls.Conn:
			secure, layer = conn, conn.NetConn()
		case *socket:
			if secure != nil {
				return &secureConn{Conn: sniffed, secure: secure}, conn
			}
			return &plainConn{Conn: sniffed, raw: conn.Conn}, conn
		default:
			panic("port: a connection that the root listener did not accept")
		}
	}
}

type plainConn struct {
	net.Conn
	raw net.Conn
}

// WriteBuffers writes with one writev.
func (c *plainConn) WriteBuffers(buffers *net.Buffers) (int64, error) { return buffers.WriteTo(c.raw) }

// CloseWrite ends the sending half.
func (c *plainConn) CloseWrite() error { return closeWrite(c.raw) }

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

type secureConn struct {
	net.Conn
	secure *tls.Conn
}

// WriteBuffers writes the buffers in turn.
func (c *secureConn) WriteBuffers(buffers *net.Buffers) (int64, error) {
	return buffers.WriteTo(c.secure)
}

// CloseWrite ends the sending half.
func (c *secureConn) CloseWrite() error { return c.secure.CloseWrite() }

// ConnectionState is what net/http needs to fill in Request.TLS.
func (c *secureConn) ConnectionState() tls.ConnectionState { return c.secure.ConnectionState() }
