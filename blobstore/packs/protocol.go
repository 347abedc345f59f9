package packs

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

// Peers take turns to send messages. A message is frames of data, each after its length as a u32,
// and then an end: a length of 0, a status byte, and a text after its length as a u8. A request's
// first frame says what it wants.
const (
	protocolVersion = 1
	requestSize     = 2 + 16 + 8 + 8
	maxAsked        = 1024
)

const (
	opPut   = iota + 1 // the rest is a whole pack, to be stored durably
	opGet              // the answer is a range of a pack
	opHas              // the rest is pack ids; the answer has a byte for each, 1 if it is held
	opNeeds            // like opHas, with 1 for a pack that may still be read
)

const (
	statusOK = iota
	statusMissing
	statusDamaged
	statusFailed
)

type request struct {
	op             byte
	pack           claim.PackID
	offset, length int64
}

func (r request) encode() []byte {
	b := appendID([]byte{protocolVersion, r.op}, r.pack)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, uint64(r.offset)), uint64(r.length))
}

func readRequest(src io.Reader) (request, error) {
	var b [requestSize]byte
	if _, err := io.ReadFull(src, b[:]); err != nil {
		return request{}, err
	}
	if b[0] != protocolVersion {
		return request{}, fmt.Errorf("the peer speaks version %d of the pack protocol, and this node %d", b[0], protocolVersion)
	}
	r := request{op: b[1], pack: decodeID(b[2:])}
	r.offset, r.length = int64(binary.BigEndian.Uint64(b[18:])), int64(binary.BigEndian.Uint64(b[26:]))
	if r.offset < 0 || r.length < -1 {
		return request{}, fmt.Errorf("the peer asks for %d bytes at %d", r.length, r.offset)
	}
	return r, nil
}

// A peerError is a failure that the peer reported in good order.
type peerError struct {
	status byte
	text   string
}

func (e *peerError) Error() string { return e.text }

func (e *peerError) Is(target error) bool {
	return target == ErrMissing && e.status == statusMissing || target == ErrDamaged && e.status == statusDamaged
}

// A peerConn frames messages on a connection. It belongs to one goroutine at a time.
type peerConn struct {
	conn      net.Conn
	in        *bufio.Reader
	out       *bufio.Writer
	patience  time.Duration // for each write and each read
	unhurried bool          // reads may wait for ever
	frameLeft int64
}

// abandon closes the connection. It may be called from any goroutine.
func (c *peerConn) abandon() {
	// TLS would otherwise wait to say goodbye to a peer that is not reading.
	if secured, ok := c.conn.(interface{ NetConn() net.Conn }); ok {
		_ = secured.NetConn().Close()
	}
	_ = c.conn.Close()
}

func (c *peerConn) writeFrame(p []byte) error {
	if len(p) == 0 {
		return nil
	}
	_ = c.conn.SetWriteDeadline(time.Now().Add(c.patience)) // a failure shows in the write
	_, _ = c.out.Write(binary.BigEndian.AppendUint32(c.out.AvailableBuffer(), uint32(len(p))))
	_, err := c.out.Write(p) // bufio repeats an earlier error
	return broken(err)
}

// Write sends p as a frame.
func (c *peerConn) Write(p []byte) (int, error) {
	if err := c.writeFrame(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// writeEnd ends a message with its outcome.
func (c *peerConn) writeEnd(outcome error) error {
	status, text := byte(statusOK), ""
	outcome = classify(outcome)
	if outcome != nil {
		status, text = statusFailed, outcome.Error()
		text = text[:min(len(text), 255)]
		if errors.Is(outcome, ErrMissing) {
			status = statusMissing
		} else if errors.Is(outcome, ErrDamaged) {
			status = statusDamaged
		}
	}
	_ = c.conn.SetWriteDeadline(time.Now().Add(c.patience))
	_, _ = c.out.Write(append([]byte{0, 0, 0, 0, status, byte(len(text))}, text...))
	return broken(c.out.Flush())
}

// Read reads the data of a message. At its end it returns io.EOF, or the peer's error.
func (c *peerConn) Read(p []byte) (int, error) {
	deadline := time.Time{}
	if !c.unhurried {
		deadline = time.Now().Add(c.patience)
	}
	_ = c.conn.SetReadDeadline(deadline)
	if c.frameLeft == 0 {
		length, err := c.take(4)
		if err != nil {
			return 0, err
		}
		c.frameLeft = int64(binary.BigEndian.Uint32(length))
		if c.frameLeft == 0 {
			return 0, c.readOutcome()
		}
	}
	n, err := c.in.Read(p[:min(int64(len(p)), c.frameLeft)])
	c.frameLeft -= int64(n)
	return n, broken(err)
}

func (c *peerConn) readOutcome() error {
	head, err := c.take(2)
	if err != nil {
		return err
	}
	status := head[0]
	text, err := c.take(int(head[1]))
	switch {
	case err != nil:
		return err
	case status == statusOK:
		return io.EOF
	}
	return &peerError{status: status, text: string(text)}
}

func (c *peerConn) take(n int) ([]byte, error) {
	b, err := c.in.Peek(n)
	_, _ = c.in.Discard(len(b))
	return b, broken(err)
}

// readEnd reads the end of a message that has no more data.
func (c *peerConn) readEnd() error {
	switch _, err := c.Read(make([]byte, 1)); {
	case err == nil:
		return errors.New("the peer sent data that was not asked for")
	case errors.Is(err, io.EOF):
		return nil
	default:
		return err
	}
}

func (c *peerConn) awaitInput(limit time.Duration) error {
	_ = c.conn.SetReadDeadline(time.Now().Add(limit))
	_, err := c.in.Peek(1)
	return broken(err)
}

// broken keeps the end of a connection from being taken for the end of a message.
func broken(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
