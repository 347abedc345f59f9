package packs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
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
		ls.byPeer[peer] = newLink(m, peer)
	}
	return ls.byPeer[peer]
}

func (ls *links) close() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.byPeer {
		l.transport.CloseIdleConnections()
	}
}

// A link makes requests of one peer, and remembers when that last failed to answer.
type link struct {
	m         *Manager
	peer      string
	transport *http.Transport
	backlog   gauge

	mu       sync.Mutex // guards what follows
	failedAt time.Time
}

func newLink(m *Manager, peer string) *link {
	l := &link{m: m, peer: peer, backlog: gauge{limit: maxPeerBacklog}}
	l.transport = &http.Transport{DialContext: l.dial, MaxIdleConnsPerHost: maxIdleConns, DisableCompression: true}
	return l
}

// dial runs under the manager's context, since net/http lets a dial outlast its request.
func (l *link) dial(context.Context, string, string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(l.m.ctx, answerTime)
	defer cancel()
	conn, err := l.m.cfg.Peers.Dial(ctx, l.peer)
	if err != nil {
		return nil, err
	}
	return bulkConn{conn, l.m}, nil
}

// A bulkConn takes a request's body in larger writes than the 32 KiB that net/http would make.
type bulkConn struct {
	net.Conn
	m *Manager
}

func (c bulkConn) ReadFrom(src io.Reader) (int64, error) { return c.m.relay(c.Conn, src) }

func (l *link) isDown() bool { return time.Since(l.lastFailure()) < downTime }

func (l *link) lastFailure() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failedAt
}

// blame returns a request's error with the peer's name. Unless the peer reported it, or this node
// gave the request up, the peer counts as down, and its idle connections are likely to be as dead.
func (l *link) blame(ctx context.Context, err error) error {
	cause := context.Cause(ctx)
	if _, reported := errors.AsType[*peerError](err); !reported {
		err = cmp.Or(cause, err)
		if cause == nil || errors.Is(cause, errSilent) {
			l.mu.Lock()
			l.failedAt = time.Now()
			l.mu.Unlock()
			l.transport.CloseIdleConnections()
		}
	}
	return notWrappedEOF(fmt.Errorf("node %s: %w", l.peer, err))
}

var errSilent = errors.New("it did not answer in time")

// A call is one request in progress. Its alarm ends it, and runs only while the peer is waited for.
type call struct {
	link   *link
	ctx    context.Context
	cancel context.CancelCauseFunc
	alarm  *time.Timer
}

func (l *link) call(ctx context.Context) call {
	ctx, cancel := context.WithCancelCause(ctx)
	c := call{link: l, ctx: ctx, cancel: cancel, alarm: time.AfterFunc(answerTime, func() { cancel(errSilent) })}
	c.alarm.Stop()
	return c
}

// send returns an answer whose status is good. size is that of the body, or -1.
func (c call) send(method, path string, body io.Reader, size int64) (*http.Response, error) {
	req, err := http.NewRequestWithContext(c.ctx, method, "http://peer"+path, body)
	if err != nil {
		return nil, err
	}
	req.ContentLength = size
	if method == http.MethodPost {
		req.Header["Idempotency-Key"] = nil // has it sent again if a kept connection has gone stale
	}
	answer, err := c.link.transport.RoundTrip(req)
	if err != nil {
		return nil, c.link.blame(c.ctx, err)
	}
	if err := refusal(answer); err != nil {
		_ = answer.Body.Close()
		return nil, c.link.blame(c.ctx, err)
	}
	return answer, nil
}

// put begins to send the peer a whole pack. If its size is given, and is not -1, the peer stores it
// as soon as it has the last byte, and does not wait for Commit.
func (l *link) put(ctx context.Context, id claim.PackID, size int64) (blobstore.Writer, error) {
	body, pipe := io.Pipe()
	p := &putCall{call: l.call(ctx), pipe: pipe, ended: make(chan struct{})}
	// net/http does not give a request up while it waits for more of the body.
	context.AfterFunc(p.ctx, func() { _ = pipe.CloseWithError(errEnded) })
	started := l.m.spawn(func() {
		defer close(p.ended)
		var answer *http.Response
		answer, p.err = p.send(http.MethodPut, packsPath+l.m.name(id), body, size)
		if p.err == nil {
			_ = answer.Body.Close() // it is empty
		}
		_ = body.Close()
	})
	if !started {
		p.Abort()
		return nil, ErrClosed
	}
	return p, nil
}

type putCall struct {
	call
	pipe  *io.PipeWriter
	ended chan struct{}
	err   error // set before ended is closed
}

func (p *putCall) Write(data []byte) (int, error) {
	p.alarm.Reset(p.link.m.cfg.Patience)
	defer p.alarm.Stop()
	n, err := p.pipe.Write(data)
	if err != nil {
		<-p.ended
		err = cmp.Or(p.err, err)
	}
	return n, err
}

func (p *putCall) Commit() error {
	p.link.backlog.add(commitCost)
	defer p.link.backlog.add(-commitCost)
	p.alarm.Reset(p.link.m.cfg.Patience)
	defer p.alarm.Stop()
	_ = p.pipe.Close()
	<-p.ended
	return p.err
}

func (p *putCall) Abort() { p.cancel(errEnded) }

// get streams a range of the peer's copy of a pack.
func (l *link) get(ctx context.Context, id claim.PackID, offset, length int64) (io.ReadCloser, error) {
	return l.ask(ctx, http.MethodGet, fmt.Sprintf("%s%s?offset=%d&length=%d", packsPath, l.m.name(id), offset, length), nil)
}

// has says which of at most maxAsked packs the peer holds.
func (l *link) has(ctx context.Context, ids []claim.PackID) ([]bool, error) {
	return l.askAbout(ctx, heldPath, ids)
}

func (l *link) askAbout(ctx context.Context, path string, ids []claim.PackID) ([]bool, error) {
	src, err := l.ask(ctx, http.MethodPost, path, encodeIDs(ids))
	if err != nil {
		return nil, err
	}
	defer func() { _ = src.Close() }()
	flags, yes := make([]byte, len(ids)), make([]bool, len(ids))
	_, err = io.ReadFull(src, flags)
	for i, flag := range flags {
		yes[i] = flag == 1
	}
	return yes, err
}

// ask makes a request that changes nothing.
func (l *link) ask(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	c := l.call(ctx)
	c.alarm.Reset(answerTime)
	defer c.alarm.Stop()
	response, err := c.send(method, path, bytes.NewReader(body), int64(len(body)))
	if err != nil {
		c.cancel(errEnded)
		return nil, err
	}
	return &answer{call: c, response: response}, nil
}

// An answer ends in io.EOF only if the peer has sent all of it.
type answer struct {
	call
	response *http.Response
}

func (a *answer) Read(p []byte) (int, error) {
	a.alarm.Reset(a.link.m.cfg.Patience)
	defer a.alarm.Stop()
	n, err := a.response.Body.Read(p)
	if err == io.EOF { //nolint:errorlint // a wrapped io.EOF is a failure
		failure := a.response.Trailer.Get(failureTrailer)
		if failure == "" {
			return n, io.EOF
		}
		err = decodeFailure(failure)
	}
	if err != nil {
		err = a.link.blame(a.ctx, err)
	}
	return n, err
}

// Close keeps the connection if nothing but the end of the answer is left on it.
func (a *answer) Close() error {
	const endTime = 10 * time.Millisecond
	a.alarm.Reset(endTime)
	_, _ = a.response.Body.Read(make([]byte, 1))
	a.alarm.Stop()
	_ = a.response.Body.Close()
	a.cancel(errEnded)
	return nil
}
