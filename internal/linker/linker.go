package linker

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/ferry"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

const (
	// maxRunning bounds the links of a cluster. Each has two connections.
	maxRunning = 1000
	// settleTime lets a burst of declarations share one look at the state.
	settleTime = 20 * time.Millisecond
)

var errTooMany = fmt.Errorf("the cluster runs its limit of %d links", maxRunning)

// Config is what a Linker works with. Every field must be set.
type Config struct {
	Leader    *leader.Leader
	Logger    *slog.Logger
	ClusterID string
	// ClusterName takes the leader's lock.
	ClusterName func() string
	// Local returns what connects to this broker as a user.
	Local func(user, vhost string) *link.Dialer
}

// A Linker runs the links of one term. It is safe for concurrent use.
type Linker struct {
	config  Config
	life    context.Context //nolint:containedctx // it is the linker's lifetime
	stop    context.CancelFunc
	running sync.WaitGroup

	// reconciling keeps an earlier look at the state from being carried out after a later one.
	reconciling sync.Mutex

	mu   sync.Mutex
	runs map[identity]*run
}

// A run is a link from one start to the next. Its fields never change.
type run struct {
	*plan
	// gauge is nil for one that is paused or gone, and for one that is overLimit.
	gauge     *ferry.Gauge
	gone      bool
	overLimit bool
	since     time.Time
	// redefined is signalled when bindings may have changed.
	redefined chan struct{}
	stop      context.CancelFunc
	done      chan struct{}
}

// Start starts the links. The caller must Close the linker before the leader.
func Start(config Config) *Linker {
	k := &Linker{config: config, runs: map[identity]*run{}}
	k.life, k.stop = context.WithCancel(config.Leader.Context())
	k.reconcile()
	k.running.Go(k.watch)
	return k
}

// Close gives each link a moment to settle what is under way, and waits for them all.
func (k *Linker) Close() {
	k.mu.Lock() // so that no run begins once the wait has
	k.stop()
	k.mu.Unlock()
	k.running.Wait()
}

func (k *Linker) watch() {
	for {
		select {
		case <-k.life.Done():
			return
		case <-k.config.Leader.State.Redefined():
		}
		began := time.Now()
		k.reconcile()
		wakeup.Sleep(k.life, max(settleTime, 10*time.Since(began)))
	}
}

// reconcile starts, restarts and ends links until they are as the state has them.
func (k *Linker) reconcile() {
	k.reconciling.Lock()
	defer k.reconciling.Unlock()
	plans, err := k.plans()
	if err != nil { // the term is over
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	planned, room := map[identity]bool{}, maxRunning
	for _, p := range plans {
		planned[p.identity] = true
		if r := k.runs[p.identity]; r != nil && r.gauge != nil && r.isFor(p) {
			wakeup.Signal(r.redefined)
			room--
		}
	}
	for id, r := range k.runs {
		if !planned[id] && !r.gone {
			k.begin(&run{plan: r.plan, gone: true})
		}
	}
	for _, p := range plans {
		r := k.runs[p.identity]
		if r != nil && !r.gone && r.isFor(p) && (!r.overLimit || room <= 0) {
			continue
		}
		k.begin(&run{plan: p, overLimit: !p.paused && room <= 0})
		if !p.paused {
			room--
		}
	}
}

// begin needs the lock. It ends the link's earlier run, and starts r once that is over.
func (k *Linker) begin(r *run) {
	if k.life.Err() != nil {
		return
	}
	earlier := k.runs[r.identity]
	ctx, stop := context.WithCancel(k.life)
	r.stop, r.done, r.redefined, r.since = stop, make(chan struct{}), make(chan struct{}, 1), time.Now()
	logger := k.config.Logger.With("vhost", r.vhost, "link", r.title())
	if !r.gone && !r.paused && !r.overLimit {
		r.gauge = ferry.NewGauge(logger)
	}
	k.runs[r.identity] = r
	k.running.Go(func() {
		defer close(r.done)
		defer stop()
		if earlier != nil {
			earlier.stop()
			<-earlier.done
		}
		if r.gone {
			k.clearUp(ctx, r, logger)
			k.forget(r)
		} else if r.gauge != nil && k.pump(r).Run(ctx) {
			k.retire(r, logger)
		}
	})
}

func (k *Linker) forget(r *run) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.runs[r.identity] == r {
		delete(k.runs, r.identity)
	}
}

// retire deletes a shovel that has moved all that it was to, unless it has been set again meanwhile.
func (k *Linker) retire(r *run, logger *slog.Logger) {
	l := k.config.Leader
	_ = l.Do(func() error { // it fails only at the end of the term, and then the next leader runs the shovel again
		if p := l.State.Parameter(r.parameter.ParameterRef); p == nil || !p.IsSetAs(r.parameter) {
			return nil
		}
		_, err := l.AwaitCommit(&state.Remove{Parameters: []state.ParameterRef{r.parameter.ParameterRef}})
		if err == nil {
			logger.Info("a shovel has reached its src-delete-after, and is deleted", "messages", r.gauge.Read().Moved)
		}
		return err
	})
}

// Refresh returns once the links are as the state has them now.
func (k *Linker) Refresh() { k.reconcile() }

// Links returns how each one stands, in no order. It does not take the leader's lock.
func (k *Linker) Links() (links []view.Link) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, r := range k.runs {
		if !r.gone {
			links = append(links, r.show())
		}
	}
	return links
}

// Restart has a link connect again, and try again what has been refused.
func (k *Linker) Restart(id string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, r := range k.runs {
		if r.gauge != nil && r.id() == id {
			k.begin(&run{plan: r.plan})
			return
		}
	}
}
