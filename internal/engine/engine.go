package engine

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/system/clock"
)

// A Log is one spell of leadership. The commands that reach the state while it lasts are exactly
// those appended here, in order.
type Log interface {
	Term() uint64
	// Append copies a command into the next entry. Commit asks for that entry. Neither blocks.
	Append(command []byte)
	Commit()
	Done() <-chan struct{}
}

// Config is what an Engine works with. Every field but DiskRoom must be set.
type Config struct {
	State  *state.Machine
	Packs  *packs.Manager
	Clock  clock.Clock
	Logger *slog.Logger
	// DiskRoom must be quick, as it is asked with the lock held.
	DiskRoom func() DiskRoom

	// InlineThreshold is the size, 1 or more, from which a body goes to the blob store.
	InlineThreshold int64
	MaxMessageSize  int64
	BlobTTL         time.Duration
	BlobExtraTTL    time.Duration
	KeepUnroutable  bool
}

// ErrStopped is what everything answers once the engine's leadership has ended.
var ErrStopped = refusal.Errorf(refusal.Unavailable, "this node is shutting down, or no longer leads: connect again")

// An Engine serves clients while its node leads.
type Engine struct {
	config    Config
	m         *state.Machine
	writer    *packs.Writer
	logins    *logins
	alarm     atomic.Pointer[Alarm]
	shortages shortages
	// unfinishedBytes sums those of all sessions.
	unfinishedBytes atomic.Int64

	// ctx ends when the engine stops.
	ctx     context.Context //nolint:containedctx // it is the engine's lifetime
	cancel  context.CancelFunc
	running sync.WaitGroup

	proposals proposals
	pacing    pacing
	timers    timers
	discards  discards
	nacks     nackLog
	watch     watch
	patterns  map[string]*pattern
	matched   matchMemory

	vhosts         map[*state.VHost]*vhost
	queues         map[uint64]*liveQueue
	journals       map[state.Name]*liveJournal
	sessions       map[uint64]*Session
	repliers       map[string]*consumer // by the routing key that reaches them
	reservedClaims map[claim.ID]int     // see reserveClaims
	lastSession    uint64
	unacked        int // of all sessions
	holdingBytes   int // of all sessions
	totals         Counters

	dismantling, importing bool // a slice of that is under way
	lastImport             uint64
	// stale has the queues that are yet to be given the settings of changed policies.
	stale []*liveQueue

	// What flush has to do.
	touched      []tended
	confirming   []*Channel
	movedSpies   []*spy
	afterTending []func()

	// Reused from one message to the next.
	change   state.Change
	envelope []byte
	keys     []string
	routed   exchange.Result
	outgoing Delivery
	taken    []delivery
}

// Start begins the work of a leader whose state has caught up with the log. The caller must Close the engine.
func Start(config Config, log Log) (*Engine, error) {
	e := &Engine{
		config: config, m: config.State, logins: newLogins(), discards: newDiscards(), patterns: map[string]*pattern{}, matched: newMatchMemory(),
		nacks:  newNackLog(config.Logger),
		vhosts: map[*state.VHost]*vhost{}, queues: map[uint64]*liveQueue{}, journals: map[state.Name]*liveJournal{},
		sessions: map[uint64]*Session{}, repliers: map[string]*consumer{},
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.initProposals(log)
	e.initTimers()
	e.lookAtDisk()
	e.writer = config.Packs.Lead(log.Term(), e)
	if err := e.takeOver(); err != nil {
		e.Close()
		return nil, err
	}
	e.running.Go(e.keepWatch)
	return e, nil
}

func (e *Engine) stopWithLeadership() {
	select {
	case <-e.proposals.log.Done():
	case <-e.ctx.Done():
	}
	e.m.Lock()
	defer e.m.Unlock()
	e.stop()
}

func (e *Engine) takeOver() error {
	e.m.Lock()
	defer e.leave()
	if !e.m.Observe(observer{e}, e.proposals.log.Term()) {
		return ErrStopped
	}
	// These first get the lock during the waits below, which may need them in order to end.
	e.running.Go(e.keepTime)
	e.running.Go(e.stopWithLeadership)
	// No build below this level can be a member beside this one, so there is no one to wait for.
	if e.m.Level() < state.Level2 {
		e.propose(&state.RaiseLevel{To: state.Level2}, op{})
	}
	var orphans state.Remove
	for _, q := range e.m.Queues {
		e.adopt(q).expectConsumers()
		if q.Owner != 0 {
			orphans.Queues = append(orphans.Queues, q.ID)
		}
	}
	for _, id := range e.m.UndecidedImports() {
		e.propose(&state.Import{ID: id, Abandon: true}, op{})
	}
	for q := range e.m.GoingQueues() {
		e.queues[q.ID].stayDoomed()
	}
	for _, v := range e.m.VHosts {
		for name := range v.Journals {
			e.touch(e.journal(v, name))
		}
	}
	var err error
	if len(orphans.Queues) > 0 {
		_, err = e.execute(&orphans)
	}
	e.provideUnroutableQueues()
	if err == nil {
		err = e.awaitProposals()
	}
	return err
}

// Define adds definitions on the node's own authority, and so checks no one's permissions.
// plan runs with the lock held, and may read the state. It returns nil if there is nothing to add.
func (e *Engine) Define(plan func(*state.Machine) (*state.Define, error)) error {
	e.m.Lock()
	defer e.leave()
	definitions, err := plan(e.m)
	if err != nil || definitions == nil {
		return err
	}
	if _, err := e.execute(definitions); err != nil {
		return err
	}
	return e.awaitProposals() // those that the new definitions have led to
}

// Move commits a repack.
func (e *Engine) Move(_ context.Context, moves []claim.Move) error {
	e.m.Lock()
	defer e.leave()
	_, err := e.execute(&state.Relocate{Moves: moves})
	return err
}

// Done is closed when the engine has stopped.
func (e *Engine) Done() <-chan struct{} { return e.ctx.Done() }

// Close commits what clients have already sent, if it can do so soon, and then ends every session.
func (e *Engine) Close() {
	const patience = 2 * time.Second
	giveUp := time.AfterFunc(patience, e.cancel)
	defer giveUp.Stop()
	e.m.Lock()
	if !e.stopped() {
		e.endSessions(ErrStopped)
		for _, q := range e.queues {
			q.withdrawOffer()
		}
		// What does not commit was never confirmed. What does may lead to more, such as a discard to count.
		_ = e.await(func() bool {
			e.commitDiscards()
			return e.proposals.completed == e.proposals.proposed
		})
	}
	e.stop()
	e.m.Unlock()
	e.running.Wait()
	e.writer.Close()
}

func (e *Engine) stopped() bool { return e.proposals.stopped }

func (e *Engine) stop() {
	if e.stopped() {
		return
	}
	e.proposals.stopped = true
	e.proposals.lazy.Stop()
	e.m.Unobserve(observer{e})
	e.cancel()
	e.endSessions(ErrStopped)
	e.proposals.progress.Broadcast()
}

func (e *Engine) endSessions(cause error) {
	for _, s := range e.sessions {
		s.end(cause)
	}
}

func (e *Engine) now() int64 { return e.config.Clock.Now().UnixMilli() }

// leave does the work that has built up, and lets the lock go.
func (e *Engine) leave() {
	e.flush()
	e.m.Unlock()
}

// flush tends the queues and journals that have changed, sends confirms, and has commands committed.
// Putting that off until a burst is over is what batches the work.
func (e *Engine) flush() {
	if e.m.Err() != nil {
		e.stop()
	}
	if e.stopped() {
		return
	}
	for i := 0; i < len(e.touched); i++ { // tending may touch more
		t := e.touched[i]
		t.scheduling().touched, e.touched[i] = false, nil
		t.tend()
	}
	e.touched = e.touched[:0]
	if waiting := e.afterTending; len(waiting) > 0 {
		e.afterTending = nil
		for _, resume := range waiting {
			resume()
		}
		e.flush() // for what they have touched
		return
	}
	e.storeCursors()
	e.sendConfirms()
	e.commit()
}
