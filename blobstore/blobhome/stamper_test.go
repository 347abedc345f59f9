package blobhome

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
)

const refusedAsCopy = "only the one that ran last"

// A history plays a replicated log, in which only the latest term commits.
type history struct {
	mu     sync.Mutex
	term   uint64
	stamps string
}

// A directory is a node's data, with the log that it has.
type directory struct {
	t         *testing.T
	dir       string
	log       *history
	clustered bool
}

func newDirectory(t *testing.T, store blobstore.Store) *directory {
	d := &directory{t: t, dir: t.TempDir(), log: &history{}}
	lead(t, Config{Dir: d.dir, Shared: store}, "")
	return d
}

func (d *directory) copy() *directory {
	d.log.mu.Lock()
	defer d.log.mu.Unlock()
	c := &directory{t: d.t, dir: d.t.TempDir(), log: &history{term: d.log.term, stamps: d.log.stamps}, clustered: d.clustered}
	check(d.t, os.CopyFS(c.dir, os.DirFS(d.dir)))
	return c
}

// member returns another node of the same cluster.
func (d *directory) member() *directory {
	d.clustered = true
	other := d.copy()
	other.log = d.log
	return other
}

// A run is one term of a directory.
type run struct {
	packs.Fence
	*Stamper
	stopped error
}

func (d *directory) elect(store blobstore.Store) *run {
	h, log := mustOpen(d.t, Config{Dir: d.dir, Shared: store}), d.log
	log.mu.Lock()
	defer log.mu.Unlock()
	log.term++
	r, term := &run{Fence: h.Fence()}, log.term
	r.Stamper = h.Occupy(Term{
		Cluster: cluster, Number: term, Stamps: log.stamps,
		Applied: func() uint64 { return 0 }, Lone: func() bool { return !d.clustered }, Stop: func(err error) { r.stopped = err },
		Commit: func(stamps string) (uint64, error) {
			log.mu.Lock()
			defer log.mu.Unlock()
			if log.term != term {
				return 0, errors.New("deposed")
			}
			log.stamps = stamps
			return 0, nil
		},
	})
	return r
}

func (d *directory) start(store blobstore.Store) *run {
	d.t.Helper()
	r := d.elect(store)
	check(d.t, errors.Join(r.Enter(d.t.Context()), r.BeforeWrite(d.t.Context()), r.stopped))
	return r
}

func (d *directory) refused(store blobstore.Store) {
	d.t.Helper()
	before, r := objects(d.t, store), d.elect(store)
	if r.Enter(d.t.Context()) == nil {
		d.t.Fatal("an old copy has entered the store")
	}
	wantRefusal(d.t, r.stopped, refusedAsCopy)
	if after := objects(d.t, store); after != before {
		d.t.Fatalf("an old copy has changed the store from %s to %s", before, after)
	}
}

func objects(t *testing.T, store blobstore.Store) string {
	all := map[string]string{}
	for object, err := range store.List(t.Context(), "") {
		check(t, err)
		all[object.Name] = string(read(t, store, object.Name))
	}
	return fmt.Sprint(all)
}

// A hookedStore calls a hook before and after each commit and deletion. An error from it fails the
// step, whether that has happened or not.
type hookedStore struct {
	blobstore.Store
	hook func() error
}

func (s hookedStore) around(step func() error) error {
	if err := s.hook(); err != nil {
		return err
	}
	return errors.Join(step(), s.hook())
}

func (s hookedStore) Delete(ctx context.Context, name string) error {
	return s.around(func() error { return s.Store.Delete(ctx, name) })
}

func (s hookedStore) CreateNew(ctx context.Context, name string, hint int64) (blobstore.Writer, error) {
	dst, err := blobstore.CreateNew(ctx, s.Store, name, hint)
	return hookedWriter{dst, s}, err
}

type hookedWriter struct {
	blobstore.Writer
	store hookedStore
}

func (w hookedWriter) Commit() error { return w.store.around(w.Writer.Commit) }

// atEachStep interrupts an entry, a stamp and a pruning at each of their steps in turn.
func atEachStep(t *testing.T, interrupt func(d *directory, store blobstore.Store) error, after func(*directory, blobstore.Store, *run)) {
	for step, reached := 1, true; reached; step++ {
		store := blobstore.NewMemory()
		d := newDirectory(t, store)
		d.start(store)
		var calls int
		var outcome error
		r := d.elect(hookedStore{store, func() error {
			if calls++; calls == step {
				outcome = interrupt(d, store)
			}
			return outcome
		}})
		if r.Enter(t.Context()) == nil && r.BeforeDelete(t.Context()) == nil {
			r.prune(t.Context())
		}
		if reached = calls >= step; reached {
			after(d, store, r)
		} else if step < 8 {
			t.Fatalf("there were only %d steps", calls)
		}
	}
}

func TestOnlyTheCopyThatRanLastEntersTheStore(t *testing.T) {
	t.Parallel()
	for _, store := range []blobstore.Store{folder(t, t.TempDir()), struct{ blobstore.Store }{blobstore.NewMemory()}} {
		original := newDirectory(t, store)
		neverRan := original.copy()
		original.start(store)
		stopped := original.copy()
		original.start(store)
		neverRan.refused(store)
		stopped.refused(store)
		stopped.refused(store)

		original.copy().start(store)
		original.refused(store)
	}
}

func TestARunningNodeStopsBeforeItWritesOrDeletes(t *testing.T) {
	t.Parallel()
	for _, step := range []func(*run, context.Context) error{(*run).BeforeWrite, (*run).AfterWrite, (*run).BeforeDelete} {
		store := folder(t, t.TempDir())
		original := newDirectory(t, store)
		running := original.start(store)
		copied := original.copy().start(store)
		before := objects(t, store)
		if step(running, t.Context()) == nil || objects(t, store) != before {
			t.Fatal("the original went on")
		}
		wantRefusal(t, running.stopped, refusedAsCopy)
		check(t, step(copied, t.Context()))
	}
}

func TestACopyOfARunningNodeIsOldOnceThatHasDoneMore(t *testing.T) {
	t.Parallel()
	for _, more := range []func(*run){
		func(r *run) { check(t, r.BeforeDelete(t.Context())) },
		func(r *run) { check(t, errors.Join(r.BeforeWrite(t.Context()), r.AfterWrite(t.Context()))) },
		func(r *run) { r.wanted, r.held.interval = time.Time{}, -1; check(t, r.AfterWrite(t.Context())) },
		func(r *run) {
			r.held.interval = -1
			r.term.Applied = func() uint64 { return 1 }
			r.watch(t.Context(), false)
		},
		func(r *run) { r.Leave(func(task func()) { task() }) },
	} {
		store := blobstore.NewMemory()
		original := newDirectory(t, store)
		running := original.start(store)
		check(t, running.AfterWrite(t.Context()))
		running.held.interval = time.Hour
		copied := original.copy()
		more(running)
		copied.refused(store)
		original.start(store)
	}
}

func TestACrashAtAnyStepNeedsNoRemedyAndLeavesOneStamp(t *testing.T) {
	t.Parallel()
	atEachStep(t, func(*directory, blobstore.Store) error { return errOutage }, func(d *directory, store blobstore.Store, _ *run) {
		copied := d.copy()
		d.start(store)
		copied.refused(store)
		if numbers, err := (stampStore{store, cluster}).list(t.Context()); err != nil || len(numbers) != 1 {
			t.Fatalf("the stamps are %v, with error %v", numbers, err)
		}
	})
}

func TestALeaderGoesOnAfterAnOutageAtAnyStep(t *testing.T) {
	t.Parallel()
	atEachStep(t, func(*directory, blobstore.Store) error { return errOutage }, func(_ *directory, store blobstore.Store, r *run) {
		r.store.store = store
		check(t, errors.Join(r.BeforeDelete(t.Context()), r.AfterWrite(t.Context()), r.stopped))
	})
}

func TestALeaderPausedAtAnyStepTakesItsSuccessorForNoCopy(t *testing.T) {
	t.Parallel()
	var successor *run
	atEachStep(t, func(d *directory, store blobstore.Store) error {
		successor = d.member().start(store)
		return successor.BeforeDelete(t.Context())
	}, func(_ *directory, _ blobstore.Store, paused *run) {
		if err := paused.BeforeDelete(t.Context()); !errors.Is(err, packs.ErrClosed) {
			t.Fatalf("the old leader got error %v", err)
		}
		check(t, errors.Join(paused.stopped, successor.BeforeDelete(t.Context()), successor.stopped))
	})
}

func TestANodePausedAtAnyStepYieldsToItsCopy(t *testing.T) {
	t.Parallel()
	var copied *run
	atEachStep(t, func(d *directory, store blobstore.Store) error {
		copied = d.copy().start(store)
		defer copied.prune(t.Context()) // which frees the numbers that the original is about to take
		return copied.BeforeDelete(t.Context())
	}, func(_ *directory, _ blobstore.Store, paused *run) {
		if paused.AfterWrite(t.Context()) == nil {
			t.Fatal("both go on")
		}
		wantRefusal(t, paused.stopped, refusedAsCopy)
		check(t, copied.BeforeDelete(t.Context()))
	})
}

func TestOfCopiesThatStartAtOnceOneGoesOn(t *testing.T) {
	t.Parallel()
	for range 20 {
		store := blobstore.NewMemory()
		original := newDirectory(t, store)
		original.start(store)
		var racers sync.WaitGroup
		var winners atomic.Int64
		for _, r := range []*run{original.copy().elect(store), original.copy().elect(store), original.elect(store)} {
			racers.Go(func() {
				if r.Enter(t.Context()) == nil {
					winners.Add(1)
				}
			})
		}
		racers.Wait()
		if winners.Load() != 1 {
			t.Fatalf("%d copies go on", winners.Load())
		}
	}
}

func TestAnUnmountedShareIsAnOutageAndNoCopy(t *testing.T) {
	t.Parallel()
	mountPoint := filepath.Join(t.TempDir(), "shared")
	store := folder(t, mountPoint)
	r := newDirectory(t, store).start(store)
	check(t, errors.Join(os.Rename(mountPoint, mountPoint+"-away"), os.Mkdir(mountPoint, 0o700)))
	wantRefusal(t, r.BeforeWrite(t.Context()), "mounted")
	check(t, errors.Join(os.Remove(mountPoint), os.Rename(mountPoint+"-away", mountPoint)))
	check(t, errors.Join(r.BeforeWrite(t.Context()), r.stopped))
}

func TestAFullStoreCanBeEmptiedByTheLatestCopyOnly(t *testing.T) {
	t.Parallel()
	store := blobstore.NewMemory()
	d := newDirectory(t, store)
	d.start(store)
	copied, r := d.copy(), d.elect(hookedStore{store, func() error { return syscall.ENOSPC }})
	check(t, errors.Join(r.Enter(t.Context()), r.BeforeDelete(t.Context())))
	copied.start(store)
	if r.BeforeDelete(t.Context()) == nil {
		t.Fatal("an old copy may delete")
	}
}

func TestAStoreOfTheFirstReleaseShowsACopyByItsPacksAndIsClosedToThatRelease(t *testing.T) {
	t.Parallel()
	store := blobstore.NewMemory()
	old := newDirectory(t, store)
	check(t, save(t.Context(), store, markerPrefix+cluster, record{Cluster: cluster, Generation: 1, Location: locate(store)}))
	check(t, put(t.Context(), store, packs.Name(cluster, claim.PackID{Term: 1, Seq: 1}), strings.NewReader("")))
	latest := old.copy()
	latest.log.term = 1
	old.refused(store)
	latest.start(store)
	if marker := string(read(t, store, markerPrefix+cluster)); !strings.Contains(marker, `"version":2`) {
		t.Errorf("the marker is %s", marker)
	}
}

func TestAdoptingAStoreIsForOneCopyAndEndsTheOther(t *testing.T) {
	t.Parallel()
	store := blobstore.NewMemory()
	original := newDirectory(t, store)
	old := original.copy()
	running := original.start(store)
	for range 2 {
		check(t, Adopt(t.Context(), Config{Dir: old.dir, Shared: store}))
	}
	if running.BeforeWrite(t.Context()) == nil {
		t.Fatal("the original went on")
	}
	original.refused(store)
	r := old.start(store)

	check(t, store.Delete(t.Context(), r.store.name(r.held.number)))
	old.refused(store)
	check(t, Adopt(t.Context(), Config{Dir: old.dir, Shared: store}))
	old.start(store)
}

func TestAnOldCopyMovesNothingAndStaysOldAfterAMove(t *testing.T) {
	t.Parallel()
	from, to := blobstore.NewMemory(), blobstore.NewMemory()
	original := newDirectory(t, from)
	original.start(from)
	fill(t, Config{Dir: original.dir, Shared: from})
	old := original.copy()
	original.start(from)
	for _, target := range []blobstore.Store{nil, from, to} {
		_, err := Move{Dir: old.dir, From: from, To: target}.Run(t.Context())
		wantRefusal(t, err, refusedAsCopy)
	}
	for _, d := range []*directory{original, old} {
		_, err := Move{Dir: d.dir, From: from, To: to}.Run(t.Context())
		check(t, err)
	}
	old.refused(to)
	original.start(to)

	for _, move := range []Move{{Dir: original.dir, From: to}, {Dir: original.dir, To: from}} {
		_, err := move.Run(t.Context())
		check(t, err)
	}
	original.start(from)
}

func TestAClustersOldStoreIsEmptiedOnlyOnceItsLastLeaderHasMoved(t *testing.T) {
	t.Parallel()
	from := blobstore.NewMemory()
	leader := newDirectory(t, from)
	first, last := leader.member(), leader.member()
	leader.start(from)
	fill(t, Config{Dir: leader.dir, Shared: from})
	for _, step := range []struct {
		move Move
		left int
	}{{Move{Dir: first.dir}, 6}, {Move{Dir: leader.dir, Keep: true}, 6}, {Move{Dir: last.dir}, 0}} {
		step.move.From = from
		moved, err := step.move.Run(t.Context())
		check(t, err)
		if left := countPacks(t, from); left != step.left || moved.Copied != 6 || moved.Kept != (step.move.Dir == first.dir) {
			t.Fatalf("%+v leaves %d packs, want %d", moved, left, step.left)
		}
	}
}

// A cutStore, while it is cut, neither commits nor aborts what is written to it.
type cutStore struct {
	blobstore.Store
	cut *bool
}

func (s cutStore) Create(ctx context.Context, name string, hint int64) (blobstore.Writer, error) {
	dst, err := s.Store.Create(ctx, name, hint)
	if *s.cut {
		return cutWriter{dst}, err
	}
	return dst, err
}

type cutWriter struct{ blobstore.Writer }

func (cutWriter) Commit() error { return errOutage }
func (cutWriter) Abort()        {}

func TestAStampThatAnOutageCutOffIsDiscardedInTheSameTerm(t *testing.T) {
	t.Parallel()
	store, cut := folder(t, t.TempDir()), false
	r := newDirectory(t, store).start(cutStore{store, &cut})
	unfinished := func() (count int) {
		check(t, r.discardUnfinished(t.Context()))
		check(t, store.Tidy(t.Context(), "", func(string) bool { count++; return false }))
		return count
	}
	cut = true
	if err := r.BeforeDelete(t.Context()); !errors.Is(err, errOutage) || unfinished() != 1 {
		t.Fatalf("got %v, and %d unfinished objects", err, unfinished())
	}
	cut = false
	check(t, r.BeforeDelete(t.Context()))
	if left := unfinished(); left != 0 {
		t.Errorf("%d unfinished objects are left", left)
	}
}

// A halfStore, while it is cut, leaves a part of what it deletes, and fails.
type halfStore struct {
	blobstore.Store
	cut *bool
}

func (s halfStore) Delete(ctx context.Context, name string) error {
	err := s.Store.Delete(ctx, name)
	if *s.cut {
		_, err = s.Create(ctx, name, -1)
		return errors.Join(err, errOutage)
	}
	return err
}

func TestAStampWhoseDeletionWasCutOffIsDiscarded(t *testing.T) {
	t.Parallel()
	store, cut := folder(t, t.TempDir()), false
	r := newDirectory(t, store).start(halfStore{store, &cut})
	check(t, r.BeforeDelete(t.Context()))
	check(t, r.discardUnfinished(t.Context()))
	cut = true
	r.prune(t.Context())
	unfinished := func() (count int) {
		check(t, store.Tidy(t.Context(), "", func(string) bool { count++; return false }))
		return count
	}
	before := unfinished()
	check(t, r.discardUnfinished(t.Context()))
	if after := unfinished(); before != 1 || after != 0 {
		t.Errorf("%d unfinished objects became %d", before, after)
	}
}
