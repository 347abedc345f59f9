package packs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// stalledTicks is how long a stream may be silent once its pack no longer depends on a publisher.
const stalledTicks = 3

// Serve answers the requests of peers until the manager closes, and then closes the listener. It returns at once.
func (m *Manager) Serve(peers net.Listener) {
	routes := http.NewServeMux()
	routes.HandleFunc("PUT "+packsPath+"{name}", m.packHandler(m.servePut))
	routes.HandleFunc("GET "+packsPath+"{name}", m.packHandler(m.serveGet))
	routes.HandleFunc("POST "+heldPath, m.listHandler(m.holdsOrFetches))
	routes.HandleFunc("POST "+neededPath, m.listHandler(m.needs))
	// No read is timed, since a pack comes as slowly as its publisher sends it. TCP's keep-alive
	// notices a peer that is gone.
	server := &http.Server{ //nolint:gosec // see above; every peer has shown the cluster's secret
		Handler: routes, ErrorLog: slog.NewLogLogger(m.cfg.Logger.Handler(), slog.LevelError),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew: // reported from within Serve, which is a task too
				m.tasks.Add(1)
			case http.StateClosed:
				m.tasks.Done()
			default:
			}
		},
	}
	started := m.spawn(func() {
		context.AfterFunc(m.ctx, func() { _ = server.Close() })
		_ = server.Serve(peers)
	})
	if !started {
		_ = peers.Close()
	}
}

// A reply is the answer to a peer's request. The peer has Config.Patience to take each write.
type reply struct {
	http.ResponseWriter
	control  *http.ResponseController
	patience time.Duration
	begun    bool
}

func (r *reply) Write(p []byte) (int, error) {
	r.begun = true
	_ = r.control.SetWriteDeadline(time.Now().Add(r.patience)) // a failure shows in the write
	return r.ResponseWriter.Write(p)
}

// handler reports serve's error in the status, or in the trailer if it is too late for that.
func (m *Manager) handler(serve func(*reply, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		r := &reply{ResponseWriter: w, control: http.NewResponseController(w), patience: m.cfg.Patience}
		if req.Method == http.MethodGet {
			w.Header().Set("Trailer", failureTrailer)
		}
		switch err := serve(r, req); {
		case err == nil:
		case r.begun:
			w.Header().Set(failureTrailer, encodeFailure(err))
		default:
			if req.Method == http.MethodPut {
				w.Header().Set("Connection", "close") // or the answer would wait for the rest of the pack
			}
			http.Error(r, err.Error(), statusOf(err))
		}
	}
}

func (m *Manager) packHandler(serve func(*reply, *http.Request, claim.PackID) error) http.HandlerFunc {
	return m.handler(func(r *reply, req *http.Request) error {
		id, ok := ParseName(m.cfg.ClusterID, req.PathValue("name"))
		if !ok {
			return fmt.Errorf("%.80q is no pack of this cluster", req.PathValue("name"))
		}
		return serve(r, req, id)
	})
}

// listHandler answers a question about each pack of a list.
func (m *Manager) listHandler(judge func([]claim.PackID) []bool) http.HandlerFunc {
	return m.handler(func(r *reply, req *http.Request) error {
		ids, err := decodeIDs(req.Body)
		if err != nil {
			return err
		}
		flags := make([]byte, len(ids))
		for i, yes := range judge(ids) {
			if yes {
				flags[i] = 1
			}
		}
		_, err = r.Write(flags)
		return err
	})
}

// servePut stores a pack. It does not verify it: the bytes come from the leader's memory, under TLS.
func (m *Manager) servePut(r *reply, req *http.Request, id claim.PackID) error {
	defer m.storing(id)()
	dst, err := m.accept(id, req.ContentLength)
	if err == nil {
		defer dst.Abort()
		if err := m.receive(dst, req.Body, id, func() { _ = r.control.SetReadDeadline(time.Now()) }); err != nil {
			return err
		}
		err = dst.Commit()
	}
	if err != nil {
		m.warn("a peer's pack could not be stored", id, err)
	}
	return err
}

// receive gives up a stream that stalls once its pack is live or retired. The leader then has no
// publisher to wait for, so it has hung or vanished, and the stream would keep this node from fetching the pack.
func (m *Manager) receive(dst io.Writer, body io.Reader, id claim.PackID, giveUp func()) error {
	src := &awaitedReader{src: body}
	ctx, cancel := context.WithCancel(m.ctx)
	var watching sync.WaitGroup
	defer watching.Wait() // giveUp must not reach the connection's next request
	defer cancel()
	watching.Go(func() {
		for seen := int64(0); wakeup.Sleep(ctx, stalledTicks*m.cfg.Tick); {
			before := seen
			seen = src.turns.Load()
			if seen == before && seen%2 == 1 && m.isDecided(id) && ctx.Err() == nil {
				giveUp()
			}
		}
	})
	_, err := m.relay(dst, src)
	return err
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
func (m *Manager) serveGet(r *reply, req *http.Request, id claim.PackID) (err error) {
	query := req.URL.Query()
	offset, offsetErr := strconv.ParseInt(query.Get("offset"), 10, 64)
	length, lengthErr := strconv.ParseInt(query.Get("length"), 10, 64)
	if offsetErr != nil || lengthErr != nil || offset < 0 || length < -1 {
		return fmt.Errorf("%.80q is no range", req.URL.RawQuery)
	}
	defer func() {
		if errors.Is(classify(err), ErrDamaged) {
			m.noteDamage(id, err)
		}
	}()
	src, err := m.readStore(m.ctx, id, offset, length)
	if err != nil {
		return err
	}
	defer func() { _ = src.Close() }()
	if offset == 0 && length < 0 {
		return Verify(io.TeeReader(src, r), id)
	}
	_, err = m.relay(r, src)
	return err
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
func (m *Manager) relay(dst io.Writer, src io.Reader) (copied int64, _ error) {
	buf := m.chunks.get(blockSize / 2)
	defer buf.release()
	for {
		n, readErr := readFull(src, buf.data[:blockSize/2])
		n, err := dst.Write(buf.data[:n])
		copied += int64(n)
		if err != nil || errors.Is(readErr, io.EOF) {
			return copied, err
		}
		if readErr != nil {
			return copied, readErr
		}
	}
}
