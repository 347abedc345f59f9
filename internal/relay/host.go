package relay

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// Service is the name under which peers reach [Host.ServePeer].
	Service = "sessions"
	// electionPatience is how long a new client is held while there is no leader. Most elections are over by then.
	electionPatience = 2 * time.Second
	// leaderlessLimit is how long clients are kept with no leader. They are then sent to find the majority.
	leaderlessLimit = 10 * time.Second
	// seekPause paces the search for a leader, which gives no signal when it begins to serve.
	seekPause = 10 * time.Millisecond
)

// The refusals of a node that cannot serve.
var (
	ErrNoLeader = refusal.Errorf(refusal.Unavailable, "no leader is serving: the node is starting, or its cluster is electing one or lacks a majority")
	ErrDraining = refusal.Errorf(refusal.Unavailable, "this node is draining, and takes no new clients: connect to another")

	errLeaderless = refusal.Errorf(refusal.Unavailable, "this node has had no leader for %s: connect to another", leaderlessLimit)
	errLeaseEnded = refusal.Errorf(refusal.Unavailable, "this node was cut off for too long, so the connection's exclusive queues are gone: connect again")
)

// Cluster is the node, as far as its sessions need it.
type Cluster interface {
	ID() string
	Leader() (id string, changed <-chan struct{})
	Dial(ctx context.Context, id, service string) (net.Conn, error)
}

// Config is what a Host works with.
type Config struct {
	Cluster Cluster
	// Alone means that the node can have no peers.
	Alone bool
	// Name returns what operators call the node.
	Name func() string
	// Sessions returns nil unless the node serves as the leader, and Packs nil until it belongs to a cluster.
	Sessions func() *session.Registry
	Packs    func() *packs.Manager
	Logins   *access.Logins
	// SpoolDir is where large bodies wait for their confirms. It is empty for the system's temporary folder.
	SpoolDir string
	Logger   *slog.Logger
}

// A Host has the sessions of one node. It is safe for concurrent use.
type Host struct {
	config  Config
	ctx     context.Context //nolint:containedctx // it is the host's lifetime
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	nudge   chan struct{}
	spool   spool
	slots   slots
	current atomic.Pointer[tenancy] // nil while there is no leader
	// draining is set by Drain, and stopping by Stop. abandoned means that a client is to reclaim its messages elsewhere.
	draining, stopping, abandoned atomic.Bool
	// parting is closed as stopping is set.
	parting chan struct{}
	// drainMu is held from reading draining to telling a seat, so that the latest value is the last that it hears.
	drainMu sync.Mutex

	mu         sync.Mutex
	changed    chan struct{} // closed and replaced when current is
	sessions   map[*Session]struct{}
	lastNumber uint32
	followers  map[string]*follower // by their ids, while this node leads
	giveUp     *time.Timer
}

// Start begins to look for a leader. The caller must Close the host.
func Start(config Config) *Host {
	h := &Host{
		config: config, nudge: make(chan struct{}, 1), spool: spool{dir: config.SpoolDir},
		parting: make(chan struct{}), changed: make(chan struct{}), sessions: map[*Session]struct{}{}, followers: map[string]*follower{},
	}
	h.ctx, h.stop = context.WithCancel(context.Background())
	h.giveUp = time.AfterFunc(leaderlessLimit, h.endLeaderless)
	h.tasks.Go(h.keepSeated)
	return h
}

// Alone reports whether the node can have no peers.
func (h *Host) Alone() bool { return h.config.Alone }

// Nudge says that this node has begun to serve as the leader.
func (h *Host) Nudge() { wakeup.Signal(h.nudge) }

func (h *Host) keepSeated() {
	var lease uint64
	for h.ctx.Err() == nil {
		id, changed := h.config.Cluster.Leader()
		s := h.takeSeat(id, lease)
		if s == nil {
			select {
			case <-changed:
			case <-h.nudge:
			case <-time.After(seekPause):
			case <-h.ctx.Done():
			}
			continue
		}
		lease = s.lease()
		h.drainMu.Lock()
		s.drain(h.draining.Load())
		h.occupy(s)
		h.drainMu.Unlock()
		h.awaitLoss(s, id)
		h.vacate()
		s.close()
	}
}

// takeSeat returns nil if the node that is thought to lead does not serve.
func (h *Host) takeSeat(leaderID string, lease uint64) seat {
	c := h.config
	if r := c.Sessions(); r != nil {
		s := &localSeat{node: r.JoinAlone(), leader: r.Leader, logins: c.Logins}
		if c.Alone {
			return s
		}
		var err error
		if s.node, err = r.Join(c.Cluster.ID(), lease); err != nil {
			return nil
		}
		return s
	}
	if leaderID == "" || leaderID == c.Cluster.ID() || c.Packs() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(h.ctx, electionPatience)
	defer cancel()
	h.tasks.Go(func() {
		defer cancel()
		h.awaitOtherLeader(leaderID, ctx.Done())
	})
	if s, err := h.dial(ctx, leaderID, lease); err == nil {
		return s
	}
	return nil
}

// awaitLoss does not rely on the seat alone: a leader that is paused or cut off never says that it is over.
func (h *Host) awaitLoss(s seat, leaderID string) {
	if _, local := s.(*localSeat); !local {
		h.awaitOtherLeader(leaderID, s.lost())
		return
	}
	select {
	case <-s.lost():
	case <-h.ctx.Done():
	}
}

func (h *Host) awaitOtherLeader(than string, done <-chan struct{}) {
	for {
		id, changed := h.config.Cluster.Leader()
		if id != "" && id != than {
			return
		}
		select {
		case <-changed:
		case <-done:
			return
		case <-h.ctx.Done():
			return
		}
	}
}

func (h *Host) vacate() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.publish(nil)
	if !h.stopping.Load() {
		h.giveUp.Reset(leaderlessLimit)
	}
}

func (h *Host) publish(t *tenancy) {
	h.current.Store(t)
	close(h.changed)
	h.changed = make(chan struct{})
}

func (h *Host) forget(s *Session) {
	h.mu.Lock()
	delete(h.sessions, s)
	t := h.current.Load()
	h.mu.Unlock()
	if t != nil {
		h.accountFor(s, t)
	}
}

func (h *Host) endLeaderless() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for s := range h.sessions {
		if h.stopping.Load() {
			s.end(leader.ErrStopped)
		} else if h.current.Load() == nil {
			s.end(errLeaderless)
		}
	}
}

// awaitSeat returns a tenancy other than the given one, or nil if ctx ends first.
func (h *Host) awaitSeat(ctx context.Context, other *tenancy) *tenancy {
	for {
		h.mu.Lock()
		t, changed := h.current.Load(), h.changed
		h.mu.Unlock()
		if t != nil && t != other {
			return t
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// Ready reports whether the node takes new clients, and has a leader for them.
func (h *Host) Ready() bool {
	id, _ := h.config.Cluster.Leader()
	return h.current.Load() != nil && id != "" && !h.draining.Load()
}

// Admit refuses a new client if it must. It waits a moment for a leader.
func (h *Host) Admit(ctx context.Context) error {
	if h.draining.Load() {
		return ErrDraining
	}
	ctx, cancel := context.WithTimeout(ctx, electionPatience)
	defer cancel()
	if t := h.awaitSeat(ctx, nil); t != nil {
		return t.admit()
	}
	return ErrNoLeader
}

// Login has the leader check a login, since any other node may lack the latest users.
func (h *Host) Login(ctx context.Context, c Credentials) (access.Identity, error) {
	for t := (*tenancy)(nil); ; {
		patience, cancel := context.WithTimeout(ctx, leaderlessLimit)
		t = h.awaitSeat(patience, t)
		cancel()
		if t == nil {
			return access.Identity{}, ErrNoLeader
		}
		if id, err := t.login(ctx, c); !isLoss(err) {
			return id, err
		}
	}
}

// Stop comes before the front ends close their sessions, which from now on wait only so long for a leader.
func (h *Host) Stop(patience time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.stopping.Swap(true) {
		close(h.parting)
	}
	h.giveUp.Reset(patience)
}

// Close ends the node's lease, unless a client is to reclaim what it held. The sessions must be closed.
func (h *Host) Close() {
	if t := h.current.Load(); t != nil && !h.config.Alone && !h.abandoned.Load() {
		t.leave()
	}
	h.stop()
	h.giveUp.Stop()
	h.tasks.Wait()
}

// slots lends out the node's producers: see state.SlotID. So there are as many as there are channels
// that publish at one time, and not as many as there have been.
type slots struct {
	mu   sync.Mutex
	free []*session.Stamp
}

// take returns a slot, whose Number is the last that it has given.
func (s *slots) take() *session.Stamp {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.free) - 1; last >= 0 {
		slot := s.free[last]
		s.free = s.free[:last]
		return slot
	}
	return &session.Stamp{Producer: state.SlotID([]byte(rand.Text()[:14]))}
}

func (s *slots) give(slot *session.Stamp) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free = append(s.free, slot)
}
