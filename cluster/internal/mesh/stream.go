package mesh

import (
	"bytes"
	"crypto/tls"
	"net"
	"slices"
	"sync"
)

const (
	// recordBytes is the most that TLS puts in one record, for each of which it makes a system call.
	recordBytes = 16 << 10
	gatherBytes = 8 * recordBytes
)

var gatherBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// A stream is TLS over a socket.
type stream struct {
	*tls.Conn
	socket  *socket
	writing sync.Mutex
}

func newStream(raw net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) *stream {
	s := &socket{Conn: raw}
	return &stream{Conn: side(s, config), socket: s}
}

// Close closes at once. TLS would first spend up to five seconds saying goodbye to a stalled peer.
func (s *stream) Close() error { return s.socket.Close() }

// Write sends several records in each system call.
func (s *stream) Write(p []byte) (written int, _ error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if len(p) <= recordBytes {
		return s.Conn.Write(p)
	}
	for part := range slices.Chunk(p, gatherBytes) {
		s.socket.gather()
		_, err := s.Conn.Write(part)
		if sendErr := s.socket.send(); err == nil {
			err = sendErr
		}
		if err != nil {
			return written, err
		}
		written += len(part)
	}
	return written, nil
}

// A socket keeps what is written between gather and send. It has a lock because TLS also writes as it reads.
type socket struct {
	net.Conn

	mu       sync.Mutex
	gathered *bytes.Buffer // nil unless it is gathering
	failure  error         // of a send, which may have cut a record in two
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.failure != nil:
		return 0, s.failure
	case s.gathered != nil:
		return s.gathered.Write(p)
	}
	return s.Conn.Write(p)
}

func (s *socket) gather() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gathered, _ = gatherBuffers.Get().(*bytes.Buffer)
}

func (s *socket) send() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil {
		_, s.failure = s.Conn.Write(s.gathered.Bytes())
	}
	s.gathered.Reset()
	gatherBuffers.Put(s.gathered)
	s.gathered = nil
	return s.failure
}
