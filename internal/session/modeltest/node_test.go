package modeltest

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

const inlineThreshold = 100

// A node is a leader with its state, through any number of restarts.
type node struct {
	t     *testing.T
	dir   string
	now   atomic.Int64
	store blobstore.Store
	// entries is the whole log. It belongs to the running spell's goroutine.
	entries []logEntry
	// mostCommands is that of any entry since a test last cleared it.
	mostCommands atomic.Int64
	// slow is held by a test for as long as nothing is to be applied.
	slow      sync.Mutex
	diskIsLow atomic.Bool

	term    uint64
	machine *leader.Replica
	packs   *packs.Manager
	spell   *spell
	admin   *admin.Admin
}

type logEntry struct {
	term     uint64
	commands [][]byte
}

func (n *node) Now() time.Time { return time.UnixMilli(n.now.Load()) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startNode(t *testing.T) *node {
	n := &node{t: t, dir: t.TempDir(), store: blobstore.NewMemory()}
	n.now.Store(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli())
	n.open("first.db", nil)
	t.Cleanup(n.stop)
	check(t, n.admin.Leader.Define(func(*state.Machine) (*state.Define, error) { return access.FirstDefinitions(), nil }))
	return n
}

// open starts from a file, or from a checkpoint if one is given, and replays the rest of the log.
func (n *node) open(file string, checkpoint io.Reader) {
	m, err := state.Open(filepath.Join(n.dir, file))
	check(n.t, err)
	n.machine = leader.NewReplica(m)
	if checkpoint != nil {
		check(n.t, n.machine.Restore(checkpoint))
	}
	for i := n.machine.Applied(); i < uint64(len(n.entries)); i++ {
		check(n.t, n.machine.Apply(i+1, n.entries[i].term, n.entries[i].commands))
	}
	logger := slog.New(slog.DiscardHandler)
	n.packs, err = packs.New(packs.Config{Store: n.store, ClusterID: "model", Catalog: n.machine, Logger: logger})
	check(n.t, err)
	n.term++
	n.spell = &spell{term: n.term, committed: make(chan [][]byte, 1024), done: make(chan struct{})}
	n.spell.applying.Go(n.apply)
	l, err := leader.Start(n.config(), n.spell)
	check(n.t, err)
	n.admin = admin.New(l)
}

func (n *node) config() leader.Config {
	return leader.Config{
		Replica: n.machine, Packs: n.packs, Clock: n, Logger: slog.New(slog.DiscardHandler), DiskRoom: n.diskRoom,
		InlineThreshold: inlineThreshold, MaxMessageSize: 1 << 20, BlobTTL: time.Hour, BlobExtraTTL: time.Minute,
	}
}

func (n *node) diskRoom() leader.DiskRoom {
	if n.diskIsLow.Load() {
		return leader.DiskRoom{Free: 1 << 20, Limit: 16 << 20}
	}
	return leader.DiskRoom{}
}

func (n *node) apply() {
	for {
		select {
		case <-n.spell.done:
			return
		case commands := <-n.spell.committed:
			n.slow.Lock()
			n.mostCommands.Store(max(n.mostCommands.Load(), int64(len(commands))))
			n.slow.Unlock()
			n.entries = append(n.entries, logEntry{n.term, commands})
			if err := n.machine.Apply(uint64(len(n.entries)), n.term, commands); err != nil {
				n.t.Error(err)
			}
		}
	}
}

func (n *node) stop() {
	n.admin.Leader.Close()
	n.spell.end()
	n.packs.Close()
	check(n.t, n.machine.Close())
}

// restart stops the node and starts it again. A crash keeps only the log and the last checkpoint.
func (n *node) restart(crash bool, whileDown func()) {
	if crash {
		n.spell.end()
		<-n.admin.Leader.Context().Done()
	} else {
		n.admin.Leader.Close()
		_, err := n.machine.Checkpoint()
		check(n.t, err)
	}
	_, _, stream, err := n.machine.Snapshot()
	check(n.t, err)
	checkpoint, err := io.ReadAll(stream)
	check(n.t, err)
	check(n.t, stream.Close())
	n.stop()
	whileDown()
	n.open(fmt.Sprintf("%d.db", n.term), bytes.NewReader(checkpoint))
}

// liveBlobs counts the bodies whose space the state does not give up.
func (n *node) liveBlobs() (count int64) {
	live, err := n.machine.Packs(claim.PackID{}, 1<<20)
	check(n.t, err)
	for _, p := range live {
		count += p.LiveBlobs
	}
	return count
}

// A spell is a log in which each Commit makes exactly one entry. The leader's lock guards next.
type spell struct {
	term      uint64
	next      [][]byte
	committed chan [][]byte
	done      chan struct{}
	ending    sync.Once
	applying  sync.WaitGroup
}

func (s *spell) Term() uint64          { return s.term }
func (s *spell) Append(command []byte) { s.next = append(s.next, bytes.Clone(command)) }
func (s *spell) Done() <-chan struct{} { return s.done }

func (s *spell) Commit() {
	s.committed <- s.next
	s.next = nil
}

func (s *spell) end() {
	s.ending.Do(func() { close(s.done) })
	s.applying.Wait()
}
