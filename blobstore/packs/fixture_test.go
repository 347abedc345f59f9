package packs

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"go.uber.org/goleak"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testCluster = "c1"

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8), byte(size >> 16)}).Read(data)
	return data
}

// A ledger plays the replicated state. What is applied counts as checkpointed only after checkpoint.
type ledger struct {
	mu           sync.Mutex
	blobs        map[claim.ID]claim.Place
	sizes        map[claim.PackID]int64
	named        map[claim.PackID]bool
	pending      claim.PendingPacks
	dropped      []claim.PackID
	checkpointed chan struct{}
}

func newLedger() *ledger {
	return &ledger{blobs: map[claim.ID]claim.Place{}, sizes: map[claim.PackID]int64{}, checkpointed: make(chan struct{})}
}

func (l *ledger) add(id claim.ID, place claim.Place, packSize int64) claim.ID {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.blobs[id], l.sizes[place.Pack] = place, packSize
	return id
}

func (l *ledger) drop(id claim.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropped = append(l.dropped, l.blobs[id].Pack)
	delete(l.blobs, id)
}

func (l *ledger) place(id claim.ID) claim.Place {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.blobs[id]
}

func (l *ledger) blob(id claim.ID) claim.Blob { return claim.Blob{ID: id, Place: l.place(id)} }

func (l *ledger) checkpoint(pending claim.PendingPacks) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending, l.named = pending, map[claim.PackID]bool{}
	for _, place := range l.blobs {
		l.named[place.Pack] = true
	}
}

func (l *ledger) Move(_ context.Context, moves []claim.Move) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, move := range moves {
		if l.blobs[move.ID] == move.From {
			l.blobs[move.ID], l.sizes[move.To.Pack] = move.To, move.ToPackSize
			l.dropped = append(l.dropped, move.From.Pack)
		}
	}
	return nil
}

func (l *ledger) Retired(ids []claim.PackID) ([]claim.PackID, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(ids), func(id claim.PackID) bool { return l.named[id] || !l.pending.Excludes(id) }), nil
}

func (l *ledger) Packs(after claim.PackID, limit int) ([]claim.Pack, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	live := map[claim.PackID]claim.Pack{}
	for _, place := range l.blobs {
		if id := place.Pack; id.Compare(after) > 0 {
			live[id] = claim.Pack{ID: id, Size: l.sizes[id], LiveBytes: live[id].LiveBytes + place.Size, LiveBlobs: live[id].LiveBlobs + 1}
		}
	}
	packs := slices.SortedFunc(maps.Values(live), func(a, b claim.Pack) int { return a.ID.Compare(b.ID) })
	return packs[:min(limit, len(packs))], nil
}

func (l *ledger) Blobs(pack claim.PackID) (blobs []claim.Blob, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, place := range l.blobs {
		if place.Pack == pack {
			blobs = append(blobs, claim.Blob{ID: id, Place: place})
		}
	}
	return blobs, nil
}

func (l *ledger) Checkpointed() <-chan struct{} { return l.checkpointed }

func (l *ledger) DrainDropped() []claim.PackID {
	l.mu.Lock()
	defer l.mu.Unlock()
	dropped := l.dropped
	l.dropped = nil
	return dropped
}

// awaitSweep returns when the one sweeper on this ledger has begun and ended a pass.
func (l *ledger) awaitSweep() {
	l.checkpointed <- struct{}{}
	l.checkpointed <- struct{}{}
}

// A moodyStore is a real store whose writes can be held, and which can be taken down.
type moodyStore struct {
	blobstore.Store
	mu       sync.Mutex
	gate     chan struct{}
	down     error
	waiting  int
	reads    int
	lists    atomic.Int64
	listHang atomic.Int64 // how long the next listing takes
	untidy   atomic.Bool  // Tidy is forbidden
	rotten   atomic.Bool  // reads meet a bad sector, until the next write
}

func (s *moodyStore) List(ctx context.Context, prefix string) iter.Seq2[blobstore.Object, error] {
	time.Sleep(time.Duration(s.listHang.Swap(0)))
	s.lists.Add(1)
	return s.Store.List(ctx, prefix)
}

func (s *moodyStore) Tidy(ctx context.Context, prefix string, abandoned func(string) bool) error {
	if s.untidy.Load() {
		return errors.New("access denied")
	}
	return s.Store.Tidy(ctx, prefix, abandoned)
}

func (s *moodyStore) hold() (resume func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	gate := make(chan struct{})
	s.gate = gate
	return func() { close(gate) }
}

func (s *moodyStore) setDown(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = err
}

func (s *moodyStore) counts() (waiting, reads int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.waiting, s.reads
}

func (s *moodyStore) Create(ctx context.Context, name string, hint int64) (blobstore.Writer, error) {
	s.mu.Lock()
	gate, down := s.gate, s.down
	if gate != nil {
		s.waiting++
	}
	s.mu.Unlock()
	if gate != nil {
		select {
		case <-gate:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if down != nil {
		return nil, down
	}
	s.rotten.Store(false)
	return s.Store.Create(ctx, name, hint)
}

func (s *moodyStore) Read(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	s.mu.Lock()
	s.reads++
	down := s.down
	s.mu.Unlock()
	if down != nil {
		return nil, down
	}
	if s.rotten.Load() {
		return io.NopCloser(iotest.ErrReader(&fs.PathError{Op: "read", Path: name, Err: syscall.EIO})), nil
	}
	return s.Store.Read(ctx, name, offset, length)
}

// A node is a manager with its store and state.
type node struct {
	*Manager
	t      testing.TB
	store  *moodyStore
	ledger *ledger
	writer *Writer
}

// startNode fills in what cfg lacks. The node does not lead.
func startNode(t testing.TB, l *ledger, cfg Config) *node {
	if cfg.Store == nil {
		cfg.Store = blobstore.NewMemory()
	}
	n := &node{t: t, store: &moodyStore{Store: cfg.Store}, ledger: l}
	cfg.Store, cfg.Catalog, cfg.ClusterID = n.store, l, testCluster
	if cfg.Tick == 0 {
		cfg.Tick = 5 * time.Millisecond
	}
	var err error
	n.Manager, err = New(cfg)
	check(t, err)
	t.Cleanup(n.Close)
	return n
}

func startLeader(t testing.TB, cfg Config) *node {
	n := startNode(t, newLedger(), cfg)
	n.writer = n.Lead(1, nil)
	return n
}

type outcome struct {
	id       claim.ID
	place    claim.Place
	packSize int64
	err      error
}

func finish(u *Upload) <-chan outcome {
	done := make(chan outcome, 1)
	u.Finish(func(place claim.Place, packSize int64, err error) { done <- outcome{u.claim, place, packSize, err} })
	return done
}

func (n *node) begin(size int) *Upload {
	u, err := n.writer.Begin(n.t.Context(), claim.New(time.Now()), int64(size))
	check(n.t, err)
	return u
}

// send uploads a body. A failed write shows in the outcome.
func (n *node) send(body []byte) <-chan outcome {
	u := n.begin(len(body))
	_, _ = u.Write(body)
	return finish(u)
}

// commit does what a session does with a finished upload.
func (n *node) commit(o outcome) claim.ID {
	n.t.Helper()
	check(n.t, o.err)
	id := n.ledger.add(o.id, o.place, o.packSize)
	n.writer.Release(o.place.Pack)
	return id
}

func (n *node) publish(body []byte) claim.ID {
	n.t.Helper()
	return n.commit(<-n.send(body))
}

// publishTogether puts the bodies in one pack, by holding the store while they finish.
func (n *node) publishTogether(bodies ...[]byte) (ids []claim.ID) {
	before, _ := n.store.counts()
	resume := n.store.hold()
	blocker := n.send([]byte{0})
	eventually(n.t, "a pack is being written", func() bool { waiting, _ := n.store.counts(); return waiting > before })
	var outcomes []<-chan outcome
	for _, body := range bodies {
		outcomes = append(outcomes, n.send(body))
	}
	resume()
	n.ledger.drop(n.commit(<-blocker))
	for _, done := range outcomes {
		ids = append(ids, n.commit(<-done))
	}
	return ids
}

func (n *node) checkpoint() { n.ledger.checkpoint(n.writer.PendingPacks()) }

func (n *node) read(blob claim.Blob) ([]byte, error) {
	r, err := n.Open(n.t.Context(), blob)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	var body []byte
	for {
		run, err := r.Next()
		if errors.Is(err, io.EOF) {
			return body, nil
		} else if err != nil {
			return body, err
		}
		body = append(body, run...)
	}
}

func (n *node) wantBody(id claim.ID, want []byte) {
	n.t.Helper()
	if got, err := n.read(n.ledger.blob(id)); err != nil || !bytes.Equal(got, want) {
		n.t.Fatalf("read %d bytes and error %v; want %d other bytes", len(got), err, len(want))
	}
}

// raw returns a stored pack, or nil.
func (n *node) raw(id claim.PackID) []byte {
	r, err := n.store.Store.Read(n.t.Context(), n.name(id), 0, -1)
	if errors.Is(err, blobstore.ErrNotFound) {
		return nil
	}
	check(n.t, err)
	defer func() { _ = r.Close() }()
	data, err := io.ReadAll(r)
	check(n.t, err)
	return data
}

func (n *node) overwrite(name string, data []byte) {
	w, err := n.store.Store.Create(n.t.Context(), name, -1)
	check(n.t, err)
	_, err = w.Write(data)
	check(n.t, errors.Join(err, w.Commit()))
}

func (n *node) flipBit(id claim.PackID, offset int64) {
	data := n.raw(id)
	data[offset] ^= 1
	n.overwrite(n.name(id), data)
}

func (n *node) stored() (objects int, bytes int64) {
	for object, err := range n.store.List(n.t.Context(), "") {
		check(n.t, err)
		objects, bytes = objects+1, bytes+object.Size
	}
	return objects, bytes
}

func (n *node) awaitObjects(want int) {
	n.t.Helper()
	eventually(n.t, "the store holds just the wanted objects", func() bool { objects, _ := n.stored(); return objects == want })
}

func level(g *gauge) int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.level
}

func (n *node) awaitNothingHeld() {
	n.t.Helper()
	eventually(n.t, "all memory and slots are given back", func() bool {
		return level(&n.buffered) == 0 && level(&n.held) == 0 && level(&n.streams) == 0 && level(&n.landing) == 0
	})
}
