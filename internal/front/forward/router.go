package forward

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/netqueue"
)

const (
	amqpService = "amqp"
	httpService = "http"

	// electionPatience is how long a client is held while there is no leader. Most elections are over by then.
	electionPatience = 2 * time.Second
	electionPoll     = 10 * time.Millisecond
	// farewell is the time allowed for last words: a deposed leader's, or a client's.
	farewell = 500 * time.Millisecond
)

var errNoLeader = errors.New("the cluster has no leader; a majority of its nodes must be up and reach each other")

// Cluster is the node, as far as forwarding needs it.
type Cluster interface {
	ID() string
	Leader() (id string, changed <-chan struct{})
	Dial(ctx context.Context, id, service string) (net.Conn, error)
	Listen(service string) net.Listener
}

// A Router decides for each client whether this node or the leader serves it.
type Router struct {
	cluster Cluster
	serving func() bool
	logger  *slog.Logger
	local   *netqueue.Listener
	ctx     context.Context
	cancel  context.CancelFunc
	tasks   sync.WaitGroup
	pool    *http.Transport
}

// New routes the AMQP connections of clients, a listener that the router will close. serving reports
// whether this node leads and is ready for them.
func New(cluster Cluster, clients net.Listener, serving func() bool, logger *slog.Logger) *Router {
	r := &Router{cluster: cluster, serving: serving, logger: logger, local: netqueue.New(clients.Addr())}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.pool = r.newPool()
	r.acceptFrom(clients, r.routeAMQP)
	r.acceptFrom(cluster.Listen(amqpService), r.admitAMQP)
	return r
}

// AMQP returns the connections that this node must answer: its own clients' and those of followers.
func (r *Router) AMQP() net.Listener { return r.local }

// Close says goodbye to the clients being forwarded, and waits for the router's goroutines.
func (r *Router) Close() {
	r.cancel()
	_ = r.local.Close()
	r.tasks.Wait()
	r.pool.CloseIdleConnections()
}

// Ready reports whether a leader is serving, here or within reach.
func (r *Router) Ready(ctx context.Context) bool {
	if r.serving() {
		return true
	}
	leader, _ := r.cluster.Leader()
	if leader == "" || leader == r.cluster.ID() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, electionPatience)
	defer cancel()
	stream, err := r.openStream(ctx, leader, "")
	return err == nil && stream.Close() == nil
}

func (r *Router) acceptFrom(listener net.Listener, handle func(net.Conn)) {
	context.AfterFunc(r.ctx, func() { _ = listener.Close() })
	r.tasks.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			r.tasks.Go(func() { handle(conn) })
		}
	})
}

// seek offers each leader that it hears of to try, until one is taken. It returns false if the client
// is this node's to answer: it is serving, or there is no leader to be had.
func (r *Router) seek(ctx context.Context, try func(ctx context.Context, leader string) bool) bool {
	if r.serving() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, electionPatience)
	defer cancel()
	for !r.serving() {
		leader, changed := r.cluster.Leader()
		if leader != "" && leader != r.cluster.ID() {
			attempt, stop := r.whileLeading(ctx, leader, 0)
			taken := try(attempt, leader)
			stop()
			if taken {
				return true
			}
		}
		select {
		case <-changed:
		case <-time.After(electionPoll):
		case <-ctx.Done():
			return false
		}
	}
	return false
}

// whileLeading returns a context that ends a while after a node has stopped being the leader. A
// leader that is paused or cut off would never end its streams itself.
func (r *Router) whileLeading(ctx context.Context, leader string, grace time.Duration) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer cancel()
		var deposed <-chan time.Time
		for {
			current, changed := r.cluster.Leader()
			if current == leader {
				deposed = nil
			} else if deposed == nil {
				deposed = time.After(grace)
			}
			select {
			case <-changed:
			case <-deposed:
				return
			case <-ctx.Done():
				return
			case <-r.ctx.Done():
				return
			}
		}
	})
	return ctx, func() { cancel(); watcher.Wait() }
}
