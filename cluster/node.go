package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/mesh"
	"github.com/cloakroom-mq/cloakroom/cluster/internal/raftlog"
	"github.com/cloakroom-mq/cloakroom/cluster/internal/transport"
	"github.com/cloakroom-mq/cloakroom/internal/system/remedy"
)

// PeerPrefix opens every connection between nodes, so that they can share a port with other protocols.
const PeerPrefix = mesh.Prefix

// Errors that callers can test for with errors.Is.
var (
	ErrClosed       = errors.New("the node is closed")
	ErrNoLeader     = errors.New("the cluster has no leader")
	ErrNoSuchMember = errors.New("no such member")
	ErrRemoved      = errors.New("this node was removed from its cluster. To bring it back, " + remedy.Replace)
	ErrDiverged     = errors.New("this node's data is not its cluster's")
	ErrOldBuild     = errors.New("this build is too old for its cluster")
	ErrNoContacts   = errors.New("a node with a cluster secret and no data needs --peers or --join")
	ErrLocked       = raftlog.ErrLocked
	ErrDamaged      = raftlog.ErrDamaged
	ErrOtherNode    = mesh.ErrOtherNode
	ErrTwin         = mesh.ErrTwin
)

// A Node is one member of a cluster. Its methods may be called from any goroutine.
type Node struct {
	config Config
	logger *slog.Logger
	id     string
	log    *raftlog.Store
	mesh   *mesh.Mesh

	// These are nil until Raft runs.
	raft      atomic.Pointer[raft.Raft]
	transport atomic.Pointer[transport.Transport]
	applier   atomic.Pointer[applier]

	ctx    context.Context // ends when the node fails or is closed
	cancel context.CancelCauseFunc
	// tasks holds every goroutine that waits on one of Raft's futures. They end before Raft does,
	// because a future that is pending at shutdown may never be answered.
	tasks    sync.WaitGroup
	formed   chan struct{}
	failed   chan struct{}
	changing chan struct{} // held while the membership changes
	close    func() error

	failedPromotions int // in a row; guarded by changing

	// expected has the index and the terms of the snapshot that the leader last began to send.
	expected atomic.Pointer[raftlog.Snapshot]

	compared atomic.Uint64 // the last entry after which the state was found to be the cluster's
	disputed atomic.Bool   // a later comparison found a difference, and no majority
	draining atomic.Bool

	mu         sync.Mutex
	changed    chan struct{} // closed and replaced when the leader or the Leadership changes
	leadership *Leadership
	guard      Guard
	started    bool
	retired    bool
	failure    error
	// When a peer of the first release was last refused, and when that was last logged.
	firstReleaseMet, firstReleaseLogged time.Time
}

// Open opens the log and starts to accept peers. It does not wait for any.
func Open(config Config) (_ *Node, err error) {
	config, err = config.complete()
	if err == nil && !hasLog(config.Dir) { // before anything is made, so that a backup can still be restored there
		err = config.checkNew()
	}
	if err != nil {
		return nil, errors.Join(ConfigError{err}, config.Listener.Close())
	}
	n := &Node{
		config: config, logger: config.Logger, guard: noGuard{},
		formed: make(chan struct{}), failed: make(chan struct{}),
		changing: make(chan struct{}, 1), changed: make(chan struct{}),
	}
	n.ctx, n.cancel = context.WithCancelCause(context.Background())
	n.close = sync.OnceValue(n.shutDown)
	n.log, err = raftlog.Open(config.Dir, n.fail)
	if err != nil {
		return nil, errors.Join(err, config.Listener.Close())
	}
	if err := cmp.Or(n.checkDiverged(), n.checkPledge()); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	if err := n.identify(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	n.mesh, err = mesh.Serve(config.Listener, mesh.Config{
		Node: n.id, Address: config.Advertise, Secret: config.Secret, OldSecret: config.OldSecret, Cluster: n.ClusterID, Dial: config.Dial,
		Leading: func() bool { return n.leading() != nil }, Claimed: n.claimed,
		Build: config.Level, Level: n.stateLevel, FirstRelease: n.metFirstRelease,
		Outdated: func(level int) { n.fail(n.belowLevel(level)) },
		Term:     n.settledTerm, Succeeded: n.succeeded,
		Recorded: n.recordedAddress, Twin: n.metTwin,
	})
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	if len(config.Secret) > 0 {
		n.logger.Info("listening for peers", "node", n.id, "port", n.Addr().String(), "advertise", config.Advertise)
	}
	n.tasks.Go(n.serveControl)
	if n.ClusterID() == "" {
		n.tasks.Go(n.form)
	} else {
		close(n.formed)
	}
	return n, nil
}

func hasLog(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, raftlog.FileName))
	return dir != "" && !errors.Is(err, fs.ErrNotExist)
}

func newID() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

// identify gives a new directory its node id and, unless it is to meet peers, its cluster id.
func (n *Node) identify() error {
	identity := n.log.Identity()
	stored := identity
	if identity.Node == "" {
		identity.Node = newID()
	}
	if identity.Cluster == "" && n.config.foundsAlone() {
		if err := n.config.checkNew(); err != nil {
			return err
		}
		identity.Cluster, identity.Admitted, identity.Refound = newID(), true, true
	}
	n.id = identity.Node
	if identity == stored {
		return nil
	}
	return n.log.SetIdentity(identity)
}

// ID returns the node's id, which lasts as long as its data directory.
func (n *Node) ID() string { return n.id }

// ClusterID returns the cluster's id. It is empty until Formed, and never changes after.
func (n *Node) ClusterID() string { return n.log.Identity().Cluster }

// Formed is closed once the node belongs to a cluster. Only a new node with peers has to wait for it.
func (n *Node) Formed() <-chan struct{} { return n.formed }

// Addr returns the address of the listener.
func (n *Node) Addr() net.Addr { return n.config.Listener.Addr() }

// Failed is closed when the node has stopped by itself. It must still be closed.
func (n *Node) Failed() <-chan struct{} { return n.failed }

// Err returns why the node failed, or nil.
func (n *Node) Err() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.failure
}

// fail cuts the node off before it returns. It is called from inside Raft, so it waits for nothing.
func (n *Node) fail(err error) {
	n.mu.Lock()
	first := n.failure == nil && n.ctx.Err() == nil
	if first {
		n.failure = err
	}
	n.mu.Unlock()
	n.halt(err)
	if first {
		n.logger.Error("the node has stopped", "error", err)
		close(n.failed)
	}
}

func (n *Node) halt(cause error) {
	n.cancel(cause)
	if t := n.transport.Load(); t != nil {
		t.Cut()
	}
	n.endLeadership()
}

// Close hands over the leadership, stops the node and waits for its goroutines. The state machine
// must stay usable until it returns. Connections already accepted belong to their users.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.Retire()
	n.halt(ErrClosed)
	n.log.Interrupt()
	var errs []error
	if n.mesh != nil {
		errs = append(errs, n.mesh.Close())
	} else {
		errs = append(errs, n.config.Listener.Close())
	}
	n.tasks.Wait()
	if t := n.transport.Load(); t != nil {
		errs = append(errs, t.Close())
	}
	if r := n.raft.Load(); r != nil {
		errs = append(errs, r.Shutdown().Error())
	}
	return errors.Join(append(errs, n.log.Close())...)
}

// enter counts the caller among the tasks, unless the node is stopping. The caller must call tasks.Done.
func (n *Node) enter() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.retired {
		return ErrClosed
	}
	n.tasks.Add(1)
	return nil
}
