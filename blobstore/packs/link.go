package packs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

const (
	// maxPeerBacklog bounds the memory that one slow peer can hold.
	maxPeerBacklog = 24 << 20
	// commitCost is what an unanswered commit counts towards that, so that a peer that has stopped
	// answering cannot collect connections without end.
	commitCost   = 256 << 10
	maxIdleConns = 16
	// answerTime is how long a peer has to accept a connection, or begin to answer a read.
	answerTime = 3 * time.Second
	// downTime is how long a peer that failed is passed over.
	downTime = 500 * time.Millisecond
)

// links holds a link for each peer that has been spoken to.
type links struct {
	mu     sync.Mutex
	byPeer map[string]*link
}

func (ls *links) to(m *Manager, peer string) *link {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byPeer == nil {
		ls.byPeer = map[string]*link{}
	}
	if ls.byPeer[peer] == nil {
		ls.byPeer[peer] = &link{m: m, peer: peer, backlog: gauge{limit: maxPeerBacklog}}
	}
	return ls.byPeer[peer]
}

func (ls *links) close() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.byPeer {
		l.closeIdle()
	}
}

// A link makes requests of one peer, each on a connection of its own, which it then keeps for the next.
type link struct {
	m       *Manager
	peer    string
	backlog gauge

	mu       sync.Mutex // guards what follows
	idle     []*peerConn
	failedAt time.Time
}

func (l *link) isDown() bool { return time.Since(l.lastFailure()) < downTime }

func (l *link) lastFailure() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failedAt
}

// failed notes a broken connection. The idle ones are likely to be as dead.
func (l *link) failed() {
	l.mu.Lock()
	l.failedAt = time.Now()
	l.mu.Unlock()
	l.closeIdle()
}

func (l *link) closeIdle() {
	l.mu.Lock()
	idle := l.idle
	l.idle = nil
	l.mu.Unlock()
	for _, c := range idle {
		c.abandon()
	}
}

// A call is one request in progress.
type call struct {
	*peerConn
	link    *link
	unwatch func() bool // nil once the call has ended
}

func (l *link) call(ctx context.Context, req request) (*call, error) {
	var conn *peerConn
	l.mu.Lock()
	if n := len(l.idle); n > 0 {
		conn, l.idle = l.idle[n-1], l.idle[:n-1]
	}
	l.mu.Unlock()
	if conn == nil {
		dialCtx, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		raw, err := l.m.cfg.Peers.Dial(dialCtx, l.peer)
		if err != nil {
			if ctx.Err() == nil {
				l.failed()
			}
			return nil, fmt.Errorf("node %s: %w", l.peer, notWrappedEOF(err))
		}
		conn = newPeerConn(raw, l.m.cfg.Patience)
	}
	c := &call{peerConn: conn, link: l, unwatch: context.AfterFunc(ctx, conn.abandon)}
	if err := c.writeFrame(req.encode()); err != nil {
		return nil, c.end(err)
	}
	return c, nil
}

// end keeps the connection if the exchange on it is complete, and returns err with the peer's name.
func (c *call) end(err error) error {
	if c.unwatch == nil {
		return err
	}
	l, open := c.link, c.unwatch()
	c.unwatch = nil
	var refusal *peerError
	complete := err == nil || errors.As(err, &refusal)
	l.mu.Lock()
	keep := open && complete && len(l.idle) < maxIdleConns && l.m.ctx.Err() == nil
	if keep {
		l.idle = append(l.idle, c.peerConn)
	}
	l.mu.Unlock()
	if !keep {
		c.abandon()
	}
	if open && !complete && !errors.Is(err, errEnded) {
		l.failed()
	}
	if err != nil {
		return fmt.Errorf("node %s: %w", l.peer, err)
	}
	return nil
}

// put begins to send the peer a whole pack.
func (l *link) put(ctx context.Context, id claim.PackID) (blobstore.Writer, error) {
	c, err := l.call(ctx, request{op: opPut, pack: id})
	if err != nil {
		return nil, err
	}
	return putCall{c}, nil
}

type putCall struct{ *call }

func (c putCall) Write(p []byte) (int, error) {
	if err := c.writeFrame(p); err != nil {
		return 0, c.end(err)
	}
	return len(p), nil
}

func (c putCall) Commit() error {
	c.link.backlog.add(commitCost)
	defer c.link.backlog.add(-commitCost)
	if err := c.writeEnd(nil); err != nil {
		return c.end(err)
	}
	return c.end(c.readEnd())
}

func (c putCall) Abort() { _ = c.end(errEnded) }

// get streams a range of the peer's copy of a pack.
func (l *link) get(ctx context.Context, id claim.PackID, offset, length int64) (io.ReadCloser, error) {
	return l.ask(ctx, request{op: opGet, pack: id, offset: offset, length: length}, nil)
}

// has says which of at most maxAsked packs the peer holds.
func (l *link) has(ctx context.Context, ids []claim.PackID) ([]bool, error) {
	return l.askAbout(ctx, opHas, ids)
}

func (l *link) askAbout(ctx context.Context, op byte, ids []claim.PackID) ([]bool, error) {
	var body []byte
	for _, id := range ids {
		body = appendID(body, id)
	}
	src, err := l.ask(ctx, request{op: op}, body)
	if err != nil {
		return nil, err
	}
	defer func() { _ = src.Close() }()
	flags, holds := make([]byte, len(ids)), make([]bool, len(ids))
	_, err = io.ReadFull(src, flags)
	for i, flag := range flags {
		holds[i] = flag == 1
	}
	return holds, err
}

// ask makes a request that changes nothing, and so can be repeated if a kept connection has gone stale.
func (l *link) ask(ctx context.Context, req request, body []byte) (io.ReadCloser, error) {
	l.mu.Lock()
	kept := len(l.idle) > 0
	l.mu.Unlock()
	answer, err := l.askOnce(ctx, req, body)
	if timeout := net.Error(nil); err != nil && kept && (!errors.As(err, &timeout) || !timeout.Timeout()) {
		return l.askOnce(ctx, req, body)
	}
	return answer, err
}

func (l *link) askOnce(ctx context.Context, req request, body []byte) (io.ReadCloser, error) {
	c, err := l.call(ctx, req)
	if err != nil {
		return nil, err
	}
	if err = c.writeFrame(body); err == nil {
		err = c.writeEnd(nil)
	}
	if err == nil {
		err = c.awaitInput(answerTime)
	}
	if err != nil {
		return nil, c.end(err)
	}
	return &answer{call: c}, nil
}

type answer struct {
	*call
	err error
}

func (a *answer) Read(p []byte) (int, error) {
	if a.err != nil {
		return 0, a.err
	}
	n, err := a.peerConn.Read(p)
	switch {
	case errors.Is(err, io.EOF):
		a.err = io.EOF
		_ = a.end(nil)
	case err != nil:
		a.err = a.end(err)
	}
	return n, a.err
}

// Close keeps the connection if nothing but the end of the answer is left on it.
func (a *answer) Close() error {
	if a.err == nil && a.frameLeft == 0 && a.awaitInput(10*time.Millisecond) == nil {
		_, _ = a.Read(make([]byte, 1))
	}
	_ = a.end(errEnded)
	return nil
}

func newPeerConn(conn net.Conn, patience time.Duration) *peerConn {
	return &peerConn{conn: conn, in: bufio.NewReader(conn), out: bufio.NewWriter(conn), patience: patience}
}
