package leader

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/system/clock"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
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

// Config is what a Leader works with. Every field but DiskRoom must be set.
type Config struct {
	Replica *Replica
	Packs   *packs.Manager
	Clock   clock.Clock
	Logger  *slog.Logger
	// Members has the ids of the cluster's nodes at the start of the term.
	Members []string
	// DiskRoom must be quick, as it is asked with the lock held.
	DiskRoom func() DiskRoom
	// InlineThreshold is the size, 1 or more, from which a body goes to the blob store.
	InlineThreshold int64
	MaxMessageSize  int64
	BlobTTL         time.Duration
	BlobExtraTTL    time.Duration
	KeepUnroutable  bool
	// MemoryLimit is the node's, or 0 if that is not known.
	MemoryLimit int64
}

// Clients is the room above, as far as the leader has to tell it of what it has not asked for.
type Clients interface {
	// AccessChanged follows a change to users, permissions or virtual hosts, and SettingsChanged one to policies.
	AccessChanged()
	SettingsChanged()
	// Tick comes at least every tickMillis.
	Tick(now int64)
	// MakeWay offers the room in the log to those who have waited for it. Waiting reports whether any still does.
	MakeWay()
	Waiting() bool
	// Reopen carries out that effect of a queue.
	Reopen(*queue.Connection)
	// Flush ends a burst of work.
	Flush()
	// End says that the term does.
	End(cause error)
}

type noClients struct{}

func (noClients) AccessChanged()           {}
func (noClients) SettingsChanged()         {}
func (noClients) Tick(int64)               {}
func (noClients) MakeWay()                 {}
func (noClients) Waiting() bool            { return false }
func (noClients) Reopen(*queue.Connection) {}
func (noClients) Flush()                   {}
func (noClients) End(error)                {}

// ErrStopped is what everything answers once the leader's term has ended.
var ErrStopped = refusal.Errorf(refusal.Unavailable, "this node is shutting down, or no longer leads: connect again")

// A Leader does the work of a node for one term in which it leads. Its exported fields never change,
// and what they point to needs the lock, apart from Patterns and Writer.
type Leader struct {
	Config   Config
	State    *state.Machine
	Patterns *access.Patterns
	Writer   *packs.Writer
	// Totals and Events count for operators.
	Totals *Counters
	Events *view.Events

	// ctx ends when the leader stops.
	ctx     context.Context //nolint:containedctx // it is the leader's lifetime
	cancel  context.CancelFunc
	running sync.WaitGroup
	clients Clients

	alarms    alarms
	proposals proposals
	pacing    pacing
	fairness  fairness
	leases    leases
	timers    timers
	discards  discards
	schedules schedules

	vhosts   map[*state.VHost]*VHost
	queues   map[uint64]*Queue
	journals map[state.Name]*Journal
	// owned has the exclusive queues of each owner.
	owned          map[uint64]map[uint64]struct{}
	reservedClaims map[claim.ID]int // see reserveClaims

	dismantling, importing bool // a slice of that is under way
	lastImport             uint64
	// stale has the queues that are yet to be given the settings of changed policies.
	stale []*Queue

	// What flush has to do.
	touched      []tended
	afterTending []func()

	searching searching

	// Reused from one message to the next.
	queueEffects   []queue.Effect
	journalEffects []journal.Effect
	routed         exchange.Result
}

// Start begins the work of a leader whose state has caught up with the log. The caller must Close it.
func Start(config Config, log Log) (*Leader, error) {
	l := &Leader{
		Config: config, State: config.Replica.Machine, Patterns: access.NewPatterns(), Totals: &Counters{}, Events: &view.Events{},
		clients: noClients{}, discards: newDiscards(),
		vhosts: map[*state.VHost]*VHost{}, queues: map[uint64]*Queue{}, journals: map[state.Name]*Journal{},
		owned: map[uint64]map[uint64]struct{}{}, reservedClaims: map[claim.ID]int{}, fairness: fairness{inUse: map[*share]struct{}{}, limit: looseShare},
	}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.initProposals(log)
	l.initTimers()
	l.lookAtDisk()
	defer config.Packs.PinAll()() // until it is known whether any node is absent
	l.Writer = config.Packs.Lead(log.Term(), l)
	if err := l.Do(l.awaitTakeover); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Leader) awaitTakeover() error {
	if !l.Config.Replica.follow(l) {
		return ErrStopped
	}
	// These first get the lock during the waits below, which may need them in order to end.
	l.running.Go(l.keepTime)
	l.running.Go(l.stopWithLeadership)
	// No build below this level can be a member beside this one, so there is no one to wait for.
	if l.State.Level() < state.Level2 {
		l.Propose(&state.RaiseLevel{To: state.Level2}, Op{})
	}
	var orphans state.Remove
	for _, q := range l.State.Queues {
		l.adopt(q)
		if _, leased := l.State.Leases[state.LeaseOf(q.Owner)]; q.Owner != 0 && !leased {
			orphans.Queues = append(orphans.Queues, q.ID)
		}
	}
	l.inheritLeases()
	for _, id := range l.State.UndecidedImports() {
		l.Propose(&state.Import{ID: id, Abandon: true}, Op{})
	}
	for q := range l.State.GoingQueues() {
		l.queues[q.ID].stayDeleting()
	}
	for _, v := range l.State.VHosts {
		for name := range v.Journals {
			l.VHost(v).Journal(name).Touch()
		}
	}
	if len(orphans.Queues) > 0 {
		if _, err := l.AwaitCommit(&orphans); err != nil {
			return err
		}
	}
	l.provideUnroutableQueues()
	l.adoptSchedules()
	if err := l.AwaitProposals(); err != nil {
		return err
	}
	for _, q := range l.queues { // only now, since raising the level may have set HadConsumer
		if q.AutoDelete && q.HadConsumer {
			q.ExpectConsumers(l.Now())
			q.Touch()
		}
	}
	return nil
}

func (l *Leader) stopWithLeadership() {
	select {
	case <-l.proposals.log.Done():
	case <-l.State.Failed():
	case <-l.ctx.Done():
	}
	l.Always(l.stop)
}

// Serve names the clients. It takes the lock.
func (l *Leader) Serve(clients Clients) { l.Always(func() { l.clients = clients }) }

// Term returns the number of the term. It needs no lock.
func (l *Leader) Term() uint64 { return l.proposals.log.Term() }

// Context ends when the leader has stopped. It needs no lock.
func (l *Leader) Context() context.Context { return l.ctx }

// Close commits what clients have already sent, if it can do so soon, and then ends the term. It takes the lock.
func (l *Leader) Close() {
	const patience = 2 * time.Second
	giveUp := time.AfterFunc(patience, l.cancel)
	defer giveUp.Stop()
	_ = l.Do(func() error { // what does not commit was never confirmed
		defer l.stop()
		l.clients.End(ErrStopped)
		for _, q := range l.queues {
			q.carryOut(q.WithdrawOffer(nil), nil)
		}
		return l.Await(func() bool { // what commits may lead to more, such as a discard to count
			l.commitDiscards()
			return l.proposals.completed == l.proposals.proposed
		})
	})
	l.running.Wait()
	l.Writer.Close()
}

// Stopped reports whether the term is over.
func (l *Leader) Stopped() bool { return l.proposals.stopped }

func (l *Leader) stop() {
	if l.Stopped() {
		return
	}
	l.proposals.stopped = true
	l.proposals.lazy.Stop()
	l.Config.Replica.forget(l)
	l.unpinAll()
	l.cancel()
	l.clients.End(ErrStopped)
	l.proposals.progress.Broadcast()
}

// Now returns the time of messages, in Unix milliseconds. It needs no lock.
func (l *Leader) Now() int64 { return l.Config.Clock.Now().UnixMilli() }

// Audit logs a change that a user has made. details are names and values. vhost may be empty.
func (l *Leader) Audit(user, vhost, what string, details ...string) {
	attrs := []slog.Attr{slog.String("user", user)}
	if vhost != "" {
		attrs = append(attrs, slog.String("vhost", vhost))
	}
	for i := 0; i+1 < len(details); i += 2 {
		attrs = append(attrs, slog.String(details[i], details[i+1]))
	}
	l.Config.Logger.LogAttrs(l.ctx, slog.LevelInfo, what, attrs...)
}
