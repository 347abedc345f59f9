package forward

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"
)

// An AMQP stream opens with the client's origin after a byte of length, which the leader answers with
// one byte once it is serving. An empty origin only asks whether it is. The leader's bytes then flow
// as they are. The client's come in chunks, each after four bytes of length, so that the leader can
// tell the loss of the client from the loss of the follower.
const (
	chunkHeadBytes = 4
	stillHere      = 0              // the length of a chunk that shows that the follower is alive
	clientGone     = math.MaxUint32 // the length of the last chunk

	keepAlive    = 2 * time.Second
	securePrefix = "tls "
)

// origin describes a client to the leader.
func origin(address string, secure bool) string {
	if secure {
		return securePrefix + address
	}
	return address
}

func parseOrigin(origin string) (address netip.AddrPort, secure bool, err error) {
	origin, secure = strings.CutPrefix(origin, securePrefix)
	address, err = netip.ParseAddrPort(origin)
	return address, secure, err
}

func (r *Router) openStream(ctx context.Context, leader, origin string) (net.Conn, error) {
	stream, err := r.cluster.Dial(ctx, leader, amqpService)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	if _, err = stream.Write(append([]byte{byte(len(origin))}, origin...)); err == nil {
		_, err = io.ReadFull(stream, make([]byte, 1))
	}
	if !stop() || err != nil {
		return nil, errors.Join(errNoLeader, stream.Close())
	}
	return stream, nil
}

// admitAMQP is the leader's end of openStream.
func (r *Router) admitAMQP(stream net.Conn) {
	ctx, cancel := context.WithTimeout(r.ctx, electionPatience)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	text, err := readOrigin(stream)
	if err != nil || !r.serving() {
		return
	}
	if _, err := stream.Write([]byte{1}); err != nil {
		return
	}
	if address, secure, err := parseOrigin(text); err == nil && stop() {
		conn := &forwarded{Conn: stream, client: net.TCPAddrFromAddrPort(address)}
		conn.heard.Store(new(time.Now()))
		if secure {
			r.local.Offer(forwardedTLS{conn})
		} else {
			r.local.Offer(conn)
		}
	}
}

func readOrigin(stream io.Reader) (string, error) {
	var size [1]byte
	if _, err := io.ReadFull(stream, size[:]); err != nil {
		return "", err
	}
	text := make([]byte, size[0])
	_, err := io.ReadFull(stream, text)
	return string(text), err
}

// forwarded is a follower's client, as the leader sees it. One goroutine reads it.
type forwarded struct {
	net.Conn
	client net.Addr
	head   [chunkHeadBytes]byte
	filled int    // how much of head has come; a timeout may fall within it
	left   uint32 // what is left of the chunk

	gone, broken atomic.Bool
	heard        atomic.Pointer[time.Time]
}

func (f *forwarded) RemoteAddr() net.Addr { return f.client }

// ForwarderLost reports whether it was the follower that went away, and not the client.
func (f *forwarded) ForwarderLost() bool {
	return !f.gone.Load() && (f.broken.Load() || time.Since(*f.heard.Load()) > 2*keepAlive)
}

func (f *forwarded) Read(p []byte) (int, error) {
	for f.left == 0 {
		if f.gone.Load() {
			return 0, io.EOF
		}
		n, err := io.ReadFull(f.Conn, f.head[f.filled:])
		f.filled += n
		if err != nil {
			return 0, f.note(err)
		}
		f.heard.Store(new(time.Now()))
		f.filled, f.left = 0, binary.BigEndian.Uint32(f.head[:])
		if f.left == clientGone {
			f.left = 0
			f.gone.Store(true)
		}
	}
	n, err := f.Conn.Read(p[:min(len(p), int(f.left))])
	f.left -= uint32(n)
	return n, f.note(err)
}

func (f *forwarded) Write(p []byte) (int, error) {
	n, err := f.Conn.Write(p)
	return n, f.note(err)
}

// WriteBuffers joins small buffers, each of which would be a TLS record and a system call.
func (f *forwarded) WriteBuffers(buffers *net.Buffers) (int64, error) {
	size := 0
	for _, buffer := range *buffers {
		size += len(buffer)
	}
	joined := bufio.NewWriterSize(f, min(size, relayBytes))
	n, err := buffers.WriteTo(joined)
	if err == nil {
		err = joined.Flush()
	}
	return n, err
}

// note records an error that comes from the follower's side.
func (f *forwarded) note(err error) error {
	if err != nil && !isTimeout(err) && !errors.Is(err, net.ErrClosed) {
		f.broken.Store(true)
	}
	return err
}

func isTimeout(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout()
}

type secureConn interface{ ConnectionState() tls.ConnectionState }

type forwardedTLS struct{ *forwarded }

// ConnectionState says only that the client used TLS.
func (forwardedTLS) ConnectionState() tls.ConnectionState {
	return tls.ConnectionState{HandshakeComplete: true}
}
