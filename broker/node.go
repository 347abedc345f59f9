package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/blobhome"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/broker/internal/harness"
	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/cluster/diskwatch"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/definitions"
	"github.com/cloakroom-mq/cloakroom/internal/front/amqp"
	"github.com/cloakroom-mq/cloakroom/internal/front/api"
	"github.com/cloakroom-mq/cloakroom/internal/front/forward"
	"github.com/cloakroom-mq/cloakroom/internal/front/port"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/relay"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/system/clock"
	"github.com/cloakroom-mq/cloakroom/internal/system/logqueue"
	"github.com/cloakroom-mq/cloakroom/internal/system/memwatch"
)

const (
	// poll paces the waits for what gives no signal, all of which end when a leader is serving.
	poll = 20 * time.Millisecond
	// partingPatience is how long a node that stops waits for a leader at which to close its sessions.
	partingPatience = 1500 * time.Millisecond
)

// errClosed is the cause of a stop that was asked for.
var errClosed = errors.New("the broker is closed")

// A node wires a broker together from the port, the cluster, the state, the packs, the leader and the
// front ends. Its exported methods may be called from any goroutine.
//
// One goroutine, run, starts a leader for each leadership, and at the end closes each part before those
// that it uses. Front ends see a leader only once the blob store is agreed and the first definitions exist.
type node struct {
	config  Config
	clock   clock.Clock
	commits *api.CommitTimer
	logs    *logqueue.Queue
	// closeLogs does nothing if the queue is the caller's.
	closeLogs func()

	// openNode sets these, and they never change.
	port       *port.Port
	member     *cluster.Node
	state      *state.Machine
	replica    *leader.Replica
	disks      *diskwatch.Watcher
	memory     *memwatch.Watcher
	home       *blobhome.Home
	logins     *access.Logins
	host       *relay.Host
	router     *forward.Router
	amqp       *amqp.Server
	api        *api.Server
	unregister func() // removes the metrics; nil without a Registerer
	urlHost    string // set if there is no port

	packs      atomic.Pointer[packs.Manager]    // nil until the node belongs to a cluster
	admin      atomic.Pointer[admin.Admin]      // nil unless the node is serving as the leader
	unimported atomic.Pointer[definitions.File] // nil once a leader has created what was missing

	dialled     atomic.Uint32 // counts the connections from within the process
	storeAgreed atomic.Bool   // the node's blob store and keys have been found to be the cluster's
	catchUp     catchUp
	drainMu     sync.Mutex // keeps member and host agreed on whether the node drains

	ctx      context.Context //nolint:containedctx // it is the node's lifetime
	stop     context.CancelCauseFunc
	tasks    sync.WaitGroup
	served   chan struct{} // closed when the node first serves as the leader
	done     chan struct{}
	closeErr error // set before done is closed
}

// openNode starts a node. A lone one is serving when it returns.
func openNode(config Config, hooks harness.Hooks) (*node, error) {
	n := &node{config: config.withDefaults(), clock: hooks.Clock, commits: api.NewCommitTimer()}
	n.served, n.done = make(chan struct{}), make(chan struct{})
	if n.clock == nil {
		n.clock = clock.System{}
	}
	if config.NoPort {
		n.urlHost = newNowhere()
	}
	n.queueLogs()
	if err := n.checkConfig(config); err != nil {
		if config.Listener != nil {
			_ = config.Listener.Close() // err is the one to report
		}
		n.closeLogs()
		return nil, err
	}
	n.ctx, n.stop = context.WithCancelCause(context.Background())
	if err := n.open(hooks); err != nil {
		n.stop(err)
		return nil, errors.Join(err, n.takeApart())
	}
	go n.run()
	if !n.alone() {
		return n, nil
	}
	select {
	case <-n.served:
		_ = n.host.Admit(n.ctx) // for its wait until the sessions have their leader
		return n, nil
	case <-n.done:
		return nil, n.Err()
	}
}

// checkConfig takes the settings as they were given, without defaults.
func (n *node) checkConfig(given Config) error {
	if err := cmp.Or(given.check(), given.OAuth.check(), given.checkNoPort(), n.parseDefinitions()); err != nil {
		return cluster.ConfigError{Err: err}
	}
	return n.config.checkFormat()
}

// queueLogs sees to it that no part of the node ever waits for the log's handler.
func (n *node) queueLogs() {
	n.logs, n.closeLogs = logqueue.Of(n.config.Logger), func() {}
	if n.logs == nil {
		n.logs = logqueue.New(n.config.Logger.Handler())
		n.config.Logger, n.closeLogs = n.logs.Logger(), n.logs.Close
	}
}

func (n *node) open(hooks harness.Hooks) (err error) {
	c := n.config
	if c.Listener == nil {
		c.Listener, err = port.Listen(c.Listen)
		if err != nil {
			return err
		}
	}
	n.port = port.Serve(c.Listener, port.Config{TLS: c.TLS, TLSOptional: c.TLSOptional, Proxies: c.TrustedProxies})
	advertise, peers := c.advertised()
	// This comes before all other use of the directory, since it creates and locks it.
	n.member, err = cluster.Open(cluster.Config{
		Listener: n.port.Peers, Dir: c.DataDir, Logger: c.Logger,
		Advertise: advertise, Peers: peers, Join: c.Join, Secret: c.ClusterSecret, OldSecret: c.OldClusterSecret,
		Dial: hooks.Dial, CheckpointBytes: cmp.Or(hooks.CheckpointBytes, checkpointBytes(c.DataDir)), OnCommit: n.commits.Observe,
		Level: int(state.BuildLevel), Settings: c.leaderSettings(),
	})
	if err != nil {
		return err
	}
	var path string
	if !c.InMemory {
		path = filepath.Join(c.DataDir, state.FileName)
	}
	n.state, err = state.Open(path)
	if err != nil {
		return err
	}
	n.replica = leader.NewReplica(n.state)
	if store, ok := c.BlobStore.(blobstore.LoggingStore); ok {
		store.SetLogger(c.Logger)
	}
	n.memory = memwatch.New(c.MemoryLimit, c.Logger)
	n.tasks.Go(func() { n.memory.Run(n.ctx) })
	n.disks = n.watchDisks()
	n.home, err = blobhome.Open(n.ctx, blobhome.Config{Dir: c.DataDir, Shared: c.BlobStore, Keys: c.BlobKeys, Room: n.disks.Room})
	if err != nil {
		return err
	}
	n.tasks.Go(n.watchFailures)
	if n.member.ClusterID() != "" {
		if err := n.startReplica(); err != nil {
			return err
		}
	}
	n.openFrontEnds()
	n.tendReplicas()
	return n.registerMetrics()
}

func (n *node) alone() bool {
	members := n.member.Members()
	return len(members) == 1 && members[0].ID == n.member.ID() && members[0].Voter
}

func (n *node) watchFailures() {
	select {
	case <-n.member.Failed():
		n.stop(n.member.Err())
	case <-n.state.Failed():
		n.stop(n.state.Failure())
	case <-n.ctx.Done():
	}
}

// run is the node's life after Open.
func (n *node) run() {
	defer close(n.done)
	n.stop(n.keepLeading())
	n.closeErr = n.takeApart()
}

// takeApart closes those parts that were opened. No leader runs any more.
func (n *node) takeApart() error {
	defer n.closeLogs()
	if n.port == nil {
		return nil
	}
	if n.member == nil {
		return n.port.Close()
	}
	n.turnClientsAway()
	n.member.Retire() // before the goodbyes, which may take a while
	if n.unregister != nil {
		n.unregister()
	}
	if n.amqp != nil {
		n.closeFrontEnds()
	}
	err := errors.Join(n.member.Close(), n.port.Close())
	if p := n.packs.Load(); p != nil {
		p.Close()
	}
	n.tasks.Wait()
	if n.home != nil {
		n.home.Close()
	}
	if n.state != nil {
		if closeErr := n.state.Close(); n.Err() == nil { // a failed state would only repeat the cause
			err = errors.Join(err, closeErr)
		}
	}
	return err
}

func (n *node) closeFrontEnds() {
	patience := partingPatience
	if n.alone() {
		patience = 0
	}
	n.host.Stop(patience)
	n.amqp.Close()
	n.host.Close()
	n.router.Close()
}

// turnClientsAway makes clients that reconnect try another node.
func (n *node) turnClientsAway() {
	_ = n.port.AMQP.Close() // closing a queue of connections cannot fail
}

// Addr returns the address of the port.
func (n *node) Addr() net.Addr { return n.port.Peers.Addr() }

// URL returns the AMQP URL of the virtual host "/", with the first user's login.
func (n *node) URL() string {
	u := url.URL{Scheme: "amqp", Host: cmp.Or(n.urlHost, n.Addr().String()), Path: "/"}
	u.User = url.UserPassword(cmp.Or(n.config.AdminUser, access.Guest), cmp.Or(n.config.AdminPassword, access.Guest))
	if n.config.TLS != nil {
		u.Scheme = "amqps"
	}
	if tcp, ok := n.Addr().(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		u.Host = fmt.Sprintf("127.0.0.1:%d", tcp.Port)
	}
	return u.String()
}

// Admin returns nil unless this node is serving as the leader.
func (n *node) Admin() *admin.Admin {
	if a := n.admin.Load(); a != nil && a.Leader.Context().Err() == nil {
		return a
	}
	return nil
}

// Leader and sessions are the parts of that.
func (n *node) Leader() *leader.Leader {
	if a := n.Admin(); a != nil {
		return a.Leader
	}
	return nil
}

func (n *node) sessions() *session.Registry {
	if a := n.Admin(); a != nil {
		return a.Sessions
	}
	return nil
}

// State returns the node's copy of the state.
func (n *node) State() *state.Machine { return n.state }

// Member returns the node's part in its cluster.
func (n *node) Member() *cluster.Node { return n.member }

// Holds reports whether the node has applied an entry, and has every pack that its state names.
func (n *node) Holds(index uint64) bool {
	manager := n.packs.Load()
	if manager == nil || n.state.Applied() < index {
		return false
	}
	lacking, err := manager.Lacking()
	return lacking == 0 && err == nil
}

// ready also needs the node's definitions to exist, and a new node to have received the users, without
// whom it can answer nothing itself.
func (n *node) ready() bool {
	return !n.state.IsNew() && n.unimported.Load() == nil && n.host.Ready()
}

// WaitReady returns once a leader is serving, here or within reach.
func (n *node) WaitReady(ctx context.Context) error {
	for n.ctx.Err() == nil {
		if n.ready() {
			return nil
		}
		select {
		case <-time.After(poll):
		case <-ctx.Done():
			if n.host.Draining() {
				return fmt.Errorf("%w: %w", relay.ErrDraining, context.Cause(ctx))
			}
			if obstacle := n.member.Obstacle(); obstacle != "" {
				return fmt.Errorf("%w, because %s: %w", cluster.ErrNoLeader, obstacle, context.Cause(ctx))
			}
			return fmt.Errorf("%w: %w", cluster.ErrNoLeader, context.Cause(ctx))
		}
	}
	return context.Cause(n.ctx)
}

// Done is closed once the node has stopped.
func (n *node) Done() <-chan struct{} { return n.done }

// Err returns why the node stopped by itself, or nil.
func (n *node) Err() error {
	if err := context.Cause(n.ctx); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

// Close stops the node and waits for it.
func (n *node) Close() error {
	n.stop(errClosed)
	<-n.done
	return n.closeErr
}
