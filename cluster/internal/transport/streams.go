package transport

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/internal/system/netqueue"
)

// snapshotIdle is how long a snapshot may make no progress. Raft sets no limit at the receiver,
// whose main loop would wait for ever on a leader that vanished.
const snapshotIdle = 20 * time.Second

// target packs all that a dial needs into the one string that Raft's transport passes on.
func target(service string, id raft.ServerID, address raft.ServerAddress) raft.ServerAddress {
	return raft.ServerAddress(service + " " + string(id) + " " + string(address))
}

// A dialError is a call that never reached its peer.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

// streams is a raft.StreamLayer that knows its connections, and so can close them all.
type streams struct {
	*netqueue.Listener
	ctx    context.Context
	config Config

	mu   sync.Mutex
	open map[*stream]struct{} // nil once closed
}

func newStreams(ctx context.Context, config Config) *streams {
	return &streams{Listener: netqueue.New(config.Calls.Addr()), ctx: ctx, config: config, open: map[*stream]struct{}{}}
}

func (s *streams) accept(from net.Listener, snapshots bool) {
	for {
		conn, err := from.Accept()
		if err != nil {
			return
		}
		s.Offer(s.track(conn, snapshots, snapshots))
	}
}

func (s *streams) Dial(packed raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	service, rest, _ := strings.Cut(string(packed), " ")
	node, address, _ := strings.Cut(rest, " ")
	conn, err := s.config.Dial(s.ctx, node, address, service)
	if err != nil {
		return nil, dialError{err}
	}
	// The sender's one read waits for the whole restore, so only its writes are timed.
	return s.track(conn, false, service == SnapshotService), nil
}

func (s *streams) track(conn net.Conn, timeReads, timeWrites bool) net.Conn {
	tracked := &stream{Conn: conn, owner: s, timeReads: timeReads, timeWrites: timeWrites}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		_ = conn.Close()
	} else {
		s.open[tracked] = struct{}{}
	}
	return tracked
}

func (s *streams) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for tracked := range s.open {
		_ = tracked.Conn.Close()
	}
	s.open = nil
	return errors.Join(s.config.Calls.Close(), s.config.Snapshots.Close(), s.Listener.Close())
}

type stream struct {
	net.Conn
	owner                 *streams
	timeReads, timeWrites bool
}

func (s *stream) Read(p []byte) (int, error) {
	if !s.timeReads {
		return s.Conn.Read(p)
	}
	_ = s.SetReadDeadline(time.Now().Add(snapshotIdle))
	n, err := s.Conn.Read(p)
	if err != nil {
		_ = s.Close() // or Raft would wait as long again to drain it
	}
	return n, err
}

func (s *stream) Write(p []byte) (int, error) {
	if s.timeWrites {
		_ = s.SetWriteDeadline(time.Now().Add(snapshotIdle))
	}
	return s.Conn.Write(p)
}

func (s *stream) Close() error {
	s.owner.mu.Lock()
	delete(s.owner.open, s)
	s.owner.mu.Unlock()
	return s.Conn.Close()
}
