package forward

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	httpService = "http"

	// electionPatience is how long a client is held while there is no leader. Most elections are over by then.
	electionPatience = 2 * time.Second
	electionPoll     = 10 * time.Millisecond
	// farewell is the time allowed for last words: a deposed leader's, or those of this node's handlers.
	farewell = 500 * time.Millisecond
)

// Cluster is the node, as far as forwarding needs it.
type Cluster interface {
	ID() string
	Leader() (id string, changed <-chan struct{})
	Dial(ctx context.Context, id, service string) (net.Conn, error)
	Listen(service string) net.Listener
}

// A Router decides for each request whether this node or the leader serves it.
type Router struct {
	cluster Cluster
	serving func() bool
	logger  *slog.Logger
	ctx     context.Context
	cancel  context.CancelFunc
	tasks   sync.WaitGroup
	pool    *http.Transport
}

// New returns a router, which the caller must Close. serving reports whether this node leads and is ready for clients.
func New(cluster Cluster, serving func() bool, logger *slog.Logger) *Router {
	r := &Router{cluster: cluster, serving: serving, logger: logger}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.pool = r.newPool()
	return r
}

// Close ends the requests that are under way, and waits for the router's goroutines.
func (r *Router) Close() {
	r.cancel()
	r.tasks.Wait()
	r.pool.CloseIdleConnections()
}

// seek offers each leader that it hears of to try, until one is taken. It returns false if the request
// is this node's to answer: it is serving, or there is no leader to be had.
func (r *Router) seek(ctx context.Context, try func(leader string) bool) bool {
	if r.serving() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, electionPatience)
	defer cancel()
	for !r.serving() {
		leader, changed := r.cluster.Leader()
		if leader != "" && leader != r.cluster.ID() && try(leader) {
			return true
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
func (r *Router) whileLeading(ctx context.Context, leader string) (_ context.Context, stop func()) {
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
				deposed = time.After(farewell)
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
