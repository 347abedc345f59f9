package packs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// stalledTicks is how long a stream may be silent once its pack no longer depends on a publisher.
const stalledTicks = 3

// ServePeer answers a peer's requests until the connection breaks or the manager closes. It closes conn.
func (m *Manager) ServePeer(conn net.Conn) {
	c := newPeerConn(conn, m.cfg.Patience)
	defer c.abandon()
	defer context.AfterFunc(m.ctx, c.abandon)()
	// A pack comes as slowly as its publisher sends it. TCP's keep-alive notices a peer that is gone.
	c.unhurried = true
	ended := make(chan struct{})
	if m.spawn(func() {
		defer close(ended)
		for m.serveRequest(c) == nil {
		}
	}) {
		<-ended
	}
}

// serveRequest returns an error if the connection is of no more use.
func (m *Manager) serveRequest(c *peerConn) error {
	req, err := readRequest(c)
	if err != nil {
		return err
	}
	if req.op == opPut {
		return m.servePut(c, req.pack)
	}
	body, err := io.ReadAll(io.LimitReader(c, 16*maxAsked+1))
	if err != nil {
		return err
	}
	if len(body)%16 != 0 {
		return errors.New("malformed list of packs")
	}
	switch req.op {
	case opGet:
		err = m.serveGet(c, req)
	case opHas:
		err = serveFlags(c, body, m.holdsOrFetches)
	case opNeeds:
		err = serveFlags(c, body, m.needs)
	default:
		err = fmt.Errorf("unknown pack request %d", req.op)
	}
	return c.writeEnd(err)
}

// servePut stores a pack. It does not verify it: the bytes come from the leader's memory, under TLS.
func (m *Manager) servePut(c *peerConn, id claim.PackID) error {
	stored := m.storing(id)
	dst, err := m.accept(id)
	if err != nil {
		stored()
		m.warn("a peer's pack could not be stored", id, err)
		return err
	}
	if err = m.receive(dst, c, id); err != nil {
		dst.Abort()
		stored()
		return err
	}
	if err = dst.Commit(); err != nil {
		dst.Abort()
		m.warn("a peer's pack could not be stored", id, err)
	}
	stored()
	return c.writeEnd(err)
}

// receive gives up a stream that stalls once its pack is live or retired. The leader then has no
// publisher to wait for, so it has hung or vanished, and the stream would keep this node from fetching the pack.
func (m *Manager) receive(dst io.Writer, c *peerConn, id claim.PackID) error {
	src := &awaitedReader{src: c}
	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	m.spawn(func() {
		for seen := int64(0); wakeup.Sleep(ctx, stalledTicks*m.cfg.Tick); {
			before := seen
			seen = src.turns.Load()
			if seen == before && seen%2 == 1 && m.isDecided(id) && ctx.Err() == nil {
				c.abandon()
			}
		}
	})
	return m.relay(dst, src)
}

// An awaitedReader counts the beginnings and ends of reads, so the count is odd during one.
type awaitedReader struct {
	src   io.Reader
	turns atomic.Int64
}

func (r *awaitedReader) Read(p []byte) (int, error) {
	r.turns.Add(1)
	defer r.turns.Add(1)
	return r.src.Read(p)
}

func (m *Manager) isDecided(id claim.PackID) bool {
	if live, _ := m.isLive(id); live {
		return true
	}
	retired, _ := m.cfg.Catalog.Retired([]claim.PackID{id}) // a state that has failed stops the node
	return len(retired) > 0
}

// serveGet verifies a whole pack as it goes. A learner that cannot fetch one gets its vote only if the
// leader knows that it lacks a sound copy too.
func (m *Manager) serveGet(c *peerConn, req request) (err error) {
	defer func() {
		if errors.Is(classify(err), ErrDamaged) {
			m.noteDamage(req.pack, err)
		}
	}()
	src, err := m.readStore(m.ctx, req.pack, req.offset, req.length)
	if err != nil {
		return err
	}
	defer func() { _ = src.Close() }()
	if req.offset == 0 && req.length < 0 {
		return Verify(io.TeeReader(src, c), req.pack)
	}
	return m.relay(c, src)
}

// serveFlags answers a question about each pack of a list.
func serveFlags(c *peerConn, list []byte, judge func([]claim.PackID) []bool) error {
	var ids []claim.PackID
	for ; len(list) > 0; list = list[16:] {
		ids = append(ids, decodeID(list))
	}
	flags := make([]byte, len(ids))
	for i, yes := range judge(ids) {
		if yes {
			flags[i] = 1
		}
	}
	return c.writeFrame(flags)
}

func (m *Manager) holdsOrFetches(ids []claim.PackID) []bool {
	holds := m.holds(m.ctx, ids)
	if slices.Contains(holds, false) {
		wakeup.Signal(m.repairWanted) // a change of voters is waiting
	}
	return holds
}

// needs looks at the state before the pins, since a pack is pinned while the state names it.
func (m *Manager) needs(ids []claim.PackID) []bool {
	needs := make([]bool, len(ids))
	for i, id := range ids {
		live, err := m.isLive(id)
		needs[i] = live || err != nil || m.count(m.pins, id, 0) > 0
	}
	return needs
}

// relay copies in writes of half a block, however the bytes come.
func (m *Manager) relay(dst io.Writer, src io.Reader) error {
	buf := m.chunks.get(blockSize / 2)
	defer buf.release()
	for {
		n, readErr := readFull(src, buf.data[:blockSize/2])
		if _, err := dst.Write(buf.data[:n]); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
}
