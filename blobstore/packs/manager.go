package packs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

var (
	// ErrDamaged means that no copy of a body is sound.
	ErrDamaged = errors.New("pack is damaged")
	// ErrMissing means that a pack is provably nowhere.
	ErrMissing = errors.New("pack is missing")
	// ErrSlow means that the store, or a majority of the nodes, made no progress for too long.
	ErrSlow = errors.New("the blob store did not respond in time")
	// ErrClosed means that the node has stopped leading, or is shutting down.
	ErrClosed = errors.New("this node no longer takes blobs")
)

const (
	// maxBufferedBytes bounds the bodies that have arrived and are not yet written.
	maxBufferedBytes = 32 << 20
	// maxHeldBytes is the part of that which unfinished uploads may keep while they wait for their
	// clients. The rest always drains, so clients that stall can stop no one else.
	maxHeldBytes = 16 << 20
	// maxStreams bounds the uploads that have a pack of their own, and so an open file.
	maxStreams = 512
	// maxLanding bounds the finished streams that wait for their fsync before new ones are held back.
	maxLanding = 8

	defaultPatience = 30 * time.Second
	catalogPage     = 1024
)

// A Catalog is the replicated state's knowledge of packs. It is safe for concurrent use.
type Catalog interface {
	// Retired returns, in their order, those of ids that checkpointed state retires and does not name.
	Retired(ids []claim.PackID) ([]claim.PackID, error)
	// Packs returns live packs in order, from applied state.
	Packs(after claim.PackID, limit int) ([]claim.Pack, error)
	// Blobs returns a pack's live blobs, in order of their offsets.
	Blobs(pack claim.PackID) ([]claim.Blob, error)
	// Checkpointed has capacity 1, and is signalled after each checkpoint.
	Checkpointed() <-chan struct{}
	// DrainDropped hints at the packs whose last blob has died since the last call.
	DrainDropped() []claim.PackID
}

// Config describes a node's packs. Store, ClusterID and Catalog are required.
type Config struct {
	// Store stays the caller's to close.
	Store     blobstore.Store
	ClusterID string
	Catalog   Catalog
	Logger    *slog.Logger

	// Shared says that all nodes see the same Store: nothing is replicated, and only the leader sweeps.
	Shared bool
	// Present, if set, confirms that a shared store is the right one before a pack is called missing.
	Present func(context.Context) error
	// Fence, if set, is asked about each change to the store that the leader makes.
	Fence Fence
	// Peers are the nodes that keep copies. It is nil for a node that is always alone.
	Peers Peers
	// PageBytes, if positive, makes mid-size bodies be read through a cache in pages of this size.
	// It is for stores in which each read is dear.
	PageBytes int64
	// Patience is how long a store or a peer may make no progress. The default is 30 s.
	Patience time.Duration
	// Tick paces the background work: sweeping, catching up, repacking, scrubbing. The default is 1 s.
	Tick time.Duration
}

// A Manager is one node's view of the packs.
type Manager struct {
	cfg     Config
	ctx     context.Context
	stop    context.CancelCauseFunc
	chunks  chunkPool
	pages   *pageCache // nil without Config.PageBytes
	links   links
	sweeper *sweeper

	buffered, held, streams, landing gauge
	missing, damaged, healed         atomic.Int64
	repairWanted                     chan struct{}
	failing                          chan error
	warnings                         rate.Sometimes

	mu       sync.Mutex // guards what follows; never held across I/O
	tasks    sync.WaitGroup
	closed   bool
	writer   *Writer
	pins     map[claim.PackID]int
	incoming map[claim.PackID]int // being written to the store
	unsound  map[claim.PackID]struct{}
	joint    map[*[]string]struct{} // sets of voters that are about to take over
}

// New starts a manager. It does no I/O before it returns.
func New(cfg Config) (*Manager, error) {
	if cfg.Store == nil || cfg.Catalog == nil || cfg.ClusterID == "" {
		return nil, errors.New("packs need a store, a catalog and a cluster id")
	}
	if err := blobstore.CheckName(Name(cfg.ClusterID, claim.PackID{})); err != nil {
		return nil, fmt.Errorf("cluster id: %w", err)
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.Patience = cmp.Or(cfg.Patience, defaultPatience)
	cfg.Tick = cmp.Or(cfg.Tick, time.Second)
	if cfg.Fence == nil {
		cfg.Fence = noFence{}
	}
	if cfg.Shared {
		cfg.Peers = nil
	}
	m := &Manager{
		cfg:          cfg,
		buffered:     gauge{limit: maxBufferedBytes},
		held:         gauge{limit: maxHeldBytes},
		streams:      gauge{limit: maxStreams},
		landing:      gauge{limit: maxLanding},
		repairWanted: make(chan struct{}, 1),
		failing:      make(chan error, 1),
		warnings:     rate.Sometimes{Interval: time.Second},
		pins:         map[claim.PackID]int{},
		incoming:     map[claim.PackID]int{},
		unsound:      map[claim.PackID]struct{}{},
		joint:        map[*[]string]struct{}{},
	}
	m.ctx, m.stop = context.WithCancelCause(context.Background())
	if cfg.PageBytes > 0 {
		m.pages = newPageCache(cfg.PageBytes, m.readStore)
	}
	m.sweeper = newSweeper(m)
	m.spawn(m.sweeper.run)
	if !cfg.Shared {
		m.spawn(m.scrub)
	}
	if cfg.Peers != nil {
		m.spawn(m.catchUp)
	}
	return m, nil
}

// Close fails what is unfinished and waits for the manager's goroutines.
func (m *Manager) Close() {
	m.mu.Lock()
	m.closed = true
	writer := m.writer
	m.mu.Unlock()
	m.stop(ErrClosed)
	if writer != nil {
		writer.Close()
	}
	m.tasks.Wait()
	m.links.close()
}

// spawn runs task on a goroutine that Close waits for, unless Close has begun.
func (m *Manager) spawn(task func()) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.tasks.Go(task)
	}
	return !m.closed
}

// Pin keeps a pack from the sweeper until Unpin. It must be called while the state still names the
// pack: the sweeper looks at pins after it has its proof, and so cannot miss one.
func (m *Manager) Pin(id claim.PackID) { m.count(m.pins, id, 1) }

// PinAll keeps every pack from the sweeper until unpin is called.
func (m *Manager) PinAll() (unpin func()) {
	m.Pin(everyPack)
	return func() { m.Unpin(everyPack) }
}

// everyPack is of no term, and so is no pack's id.
var everyPack claim.PackID

// Unpin undoes one Pin.
func (m *Manager) Unpin(id claim.PackID) { m.count(m.pins, id, -1) }

// count changes an entry of m.pins or m.incoming, and returns its new value.
func (m *Manager) count(counts map[claim.PackID]int, id claim.PackID, delta int) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := counts[id] + delta
	if n > 0 {
		counts[id] = n
	} else {
		delete(counts, id)
	}
	return n
}

// storing tells the background work that a pack is being written, until the result is called.
func (m *Manager) storing(id claim.PackID) (done func()) {
	m.count(m.incoming, id, 1)
	return func() {
		m.count(m.incoming, id, -1)
		m.sweeper.suspect(id)
	}
}

func (m *Manager) isIncoming(id claim.PackID) bool { return m.count(m.incoming, id, 0) > 0 }

// leader returns the open Writer, or nil.
func (m *Manager) leader() *Writer {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.writer == nil || m.writer.ctx.Err() != nil {
		return nil
	}
	return m.writer
}

func (m *Manager) name(id claim.PackID) string { return Name(m.cfg.ClusterID, id) }

// livePacks yields every live pack in order. An error ends it.
func (m *Manager) livePacks(ctx context.Context) iter.Seq2[claim.Pack, error] {
	return func(yield func(claim.Pack, error) bool) {
		for after := (claim.PackID{}); ; {
			page, err := m.cfg.Catalog.Packs(after, catalogPage)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				yield(claim.Pack{}, err)
				return
			}
			for _, pack := range page {
				after = pack.ID
				if !yield(pack, nil) {
					return
				}
			}
			if len(page) < catalogPage {
				return
			}
		}
	}
}

func (m *Manager) isLive(id claim.PackID) (bool, error) {
	next, err := m.cfg.Catalog.Packs(claim.PackID{Term: id.Term, Seq: max(id.Seq, 1) - 1}, 1)
	return len(next) > 0 && next[0].ID == id, err
}

// Stats are a node's figures for status and metrics.
type Stats struct {
	Missing int64 // live packs that this node lacked when it last looked
	Damaged int64 // times that a stored pack was found damaged
	Healed  int64 // damaged packs that were replaced from a peer
}

// Stats returns the current figures.
func (m *Manager) Stats() Stats {
	return Stats{Missing: m.missing.Load(), Damaged: m.damaged.Load(), Healed: m.healed.Load()}
}

// IsShared reports whether all nodes use one store, which is then most likely on no disk of theirs.
func (m *Manager) IsShared() bool { return m.cfg.Shared }
