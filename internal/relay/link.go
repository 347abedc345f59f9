package relay

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// A link is the one connection between a follower and its leader. Each frame is its length in four bytes, its
// kind, the number of its session in four bytes and that of its channel in two, and then its payload.
// What comes with every message has a binary form. The rest is CBOR, so that a later build can add fields.
type kind byte

// From a follower. The kinds up to kindDetach wait their turn in their session, and count against its window.
const (
	kindRequest kind = iota + 1
	kindBegin
	kindBody
	kindEnd
	kindSettle
	kindMark
	kindBlocked
	kindDetach
	kindHangUp   // the client is gone, so what is blocked is dropped
	kindCredit   // the client has taken so much of what it was sent
	kindReceived // the deliveries up to a tag have come
	kindRelease  // a body is no longer being read, or is damaged
	kindHello
	kindPulse
	kindReport
	kindLeave
)

// From the leader.
const (
	kindAnswer kind = iota + 64
	kindTook        // so much of the session's window is free again
	kindDeliver
	kindConfirmed
	kindStored
	kindEvent
	kindStatus
)

const (
	headerBytes   = 4 + 1 + 4 + 2
	maxFrameBytes = 128 << 20
	pulseInterval = 200 * time.Millisecond

	// A session may have windowBytes on their way to the leader or waiting there. Once all of a link's have
	// sharedWindowBytes beyond freeWindowBytes each, it may have only those. A frame counts as frameWeight more than it is.
	windowBytes       = 1 << 20
	freeWindowBytes   = 32 << 10
	sharedWindowBytes = 32 << 20
	frameWeight       = 96
)

type frame struct {
	kind    kind
	session uint32
	channel int
	payload []byte
}

// cutFrame takes the first off whole frames.
func cutFrame(b []byte) (f frame, rest []byte) {
	end := binary.BigEndian.Uint32(b)
	return frame{kind(b[4]), binary.BigEndian.Uint32(b[5:]), int(binary.BigEndian.Uint16(b[9:])), b[headerBytes:end]}, b[end:]
}

// A link's writer never blocks those who post to it: the windows bound what is queued. One goroutine reads it.
type link struct {
	conn    net.Conn
	in      *bufio.Reader
	heardAt time.Time // belongs to the goroutine that reads
	wake    chan struct{}
	done    chan struct{}
	closing sync.Once

	mu     sync.Mutex
	queued []byte
}

func newLink(conn net.Conn) *link {
	l := &link{conn: conn, heardAt: time.Now(), wake: make(chan struct{}, 1), done: make(chan struct{})}
	l.in = bufio.NewReaderSize(l, 256<<10)
	return l
}

// Read gives a silent peer as long as its lease does.
func (l *link) Read(p []byte) (int, error) {
	_ = l.conn.SetReadDeadline(time.Now().Add(leader.LeaseTime)) // a closed connection fails the read too
	n, err := l.conn.Read(p)
	if n > 0 {
		l.heardAt = time.Now()
	}
	return n, err
}

// next returns a whole frame, which is valid until the next call.
func (l *link) next() ([]byte, error) {
	header, err := l.in.Peek(headerBytes)
	if err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(header))
	switch {
	case size < headerBytes || size > maxFrameBytes:
		return nil, fmt.Errorf("a frame of %d bytes", size)
	case size > l.in.Size():
		whole := make([]byte, size)
		_, err = io.ReadFull(l.in, whole)
		return whole, err
	}
	whole, err := l.in.Peek(size)
	if err == nil {
		_, err = l.in.Discard(size)
	}
	return whole, err
}

// isDrained reports whether next may have to wait.
func (l *link) isDrained() bool {
	header, _ := l.in.Peek(min(4, l.in.Buffered()))
	return len(header) < 4 || int(binary.BigEndian.Uint32(header)) > l.in.Buffered()
}

// post queues a frame whose payload fill appends, and returns the frame's size.
func (l *link) post(k kind, session uint32, channel int, fill func([]byte) []byte) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	start := len(l.queued)
	b := binary.BigEndian.AppendUint32(append(l.queued, 0, 0, 0, 0, byte(k)), session)
	b = binary.BigEndian.AppendUint16(b, uint16(channel))
	if fill != nil {
		b = fill(b)
	}
	binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start))
	if !l.isClosed() {
		l.queued = b
	}
	return len(b) - start
}

// push has what is queued written.
func (l *link) push() { wakeup.Signal(l.wake) }

func (l *link) send(k kind, session uint32, channel int, fill func([]byte) []byte) int {
	defer l.push()
	return l.post(k, session, channel, fill)
}

func (l *link) keepWriting() {
	defer l.close()
	var batch []byte
	for {
		select {
		case <-l.wake:
		case <-l.done:
			return
		}
		l.mu.Lock()
		batch, l.queued = l.queued, batch[:0]
		l.mu.Unlock()
		if _, err := l.conn.Write(batch); err != nil {
			return
		}
		if cap(batch) > 4*windowBytes {
			batch = nil
		}
	}
}

func (l *link) isClosed() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

func (l *link) close() {
	l.closing.Do(func() {
		close(l.done)
		_ = l.conn.SetDeadline(time.Unix(1, 0)) // or TLS would wait to say goodbye to a peer that does not read
		_ = l.conn.Close()
	})
}
