// Package mempipe gives a connection whose two ends are in one process.
//
// Unlike net.Pipe it has a buffer each way and can be half closed, as a socket can. AMQP and HTTP need
// that: both sides may write at once, and an idle client reads no heartbeats.
package mempipe

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// bufferBytes is how much may be written and not yet read, each way.
const bufferBytes = 256 << 10

// New returns the two ends of a connection, with the given local addresses.
func New(a, b net.Addr) (net.Conn, net.Conn) {
	toA, toB := newStream(), newStream()
	return &conn{in: toA, out: toB, local: a, remote: b}, &conn{in: toB, out: toA, local: b, remote: a}
}

// A stream is one direction.
type stream struct {
	writing sync.Mutex // keeps the bytes of two writes apart

	mu             sync.Mutex
	changed        sync.Cond
	buffer         bytes.Buffer
	reader, writer end
}

// An end is the reading or the writing side of a stream, whose lock guards it.
type end struct {
	closed   bool
	deadline time.Time
	timer    *time.Timer // wakes those that wait, at the deadline
}

func newStream() *stream {
	s := new(stream)
	s.changed.L = &s.mu
	return s
}

// err returns why the end can do no more.
func (e *end) err() error {
	switch {
	case e.closed:
		return net.ErrClosed
	case !e.deadline.IsZero() && time.Until(e.deadline) <= 0:
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (s *stream) read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch err := s.reader.err(); {
		case err != nil || len(p) == 0:
			return 0, err
		case s.buffer.Len() > 0:
			s.changed.Broadcast()
			return s.buffer.Read(p)
		case s.writer.closed:
			return 0, io.EOF
		}
		s.changed.Wait()
	}
}

func (s *stream) write(p []byte) (written int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		if err := s.writer.err(); err != nil {
			return written, err
		}
		if s.reader.closed {
			return written, io.ErrClosedPipe
		}
		n := min(len(p)-written, bufferBytes-s.buffer.Len())
		if n > 0 {
			s.buffer.Write(p[written : written+n])
			written += n
			s.changed.Broadcast()
		}
		if written == len(p) {
			return written, nil
		}
		s.changed.Wait()
	}
}

func (s *stream) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed.Broadcast()
}

func (s *stream) setDeadline(e *end, t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.closed {
		return net.ErrClosed
	}
	e.deadline = t
	switch {
	case t.IsZero(): // a timer that still runs only wakes them in vain
	case e.timer == nil:
		e.timer = time.AfterFunc(time.Until(t), s.wake)
	default:
		e.timer.Reset(time.Until(t))
	}
	return nil
}

func (s *stream) close(e *end) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.closed = true
	if e.timer != nil {
		e.timer.Stop()
	}
	s.changed.Broadcast()
}

type conn struct {
	in, out       *stream
	local, remote net.Addr
}

func (c *conn) Read(p []byte) (int, error)         { return c.in.read(p) }
func (c *conn) Write(p []byte) (int, error)        { return c.out.write(p) }
func (c *conn) LocalAddr() net.Addr                { return c.local }
func (c *conn) RemoteAddr() net.Addr               { return c.remote }
func (c *conn) SetReadDeadline(t time.Time) error  { return c.in.setDeadline(&c.in.reader, t) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.out.setDeadline(&c.out.writer, t) }

func (c *conn) SetDeadline(t time.Time) error {
	_ = c.SetWriteDeadline(t) // it fails after CloseWrite, when reads still need theirs
	return c.SetReadDeadline(t)
}

// CloseWrite lets the other end read what is left, and then io.EOF.
func (c *conn) CloseWrite() error {
	c.out.close(&c.out.writer)
	return nil
}

func (c *conn) Close() error {
	c.in.close(&c.in.reader)
	return c.CloseWrite()
}
