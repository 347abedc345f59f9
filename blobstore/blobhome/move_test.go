package blobhome

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
)

// noState is the catalog of a state that has retired nothing.
type noState struct{ packs.Catalog }

func (noState) Checkpointed() <-chan struct{}                  { return nil }
func (noState) DrainDropped() []claim.PackID                   { return nil }
func (noState) Retired([]claim.PackID) ([]claim.PackID, error) { return nil, nil }
func (noState) Packs(claim.PackID, int) ([]claim.Pack, error)  { return nil, nil }

// fill starts a cluster with six packs, and returns its setting and their bytes by name.
func fill(t *testing.T, cfg Config) (string, map[string][]byte) {
	setting := lead(t, cfg, "")
	h := mustOpen(t, cfg)
	m, err := packs.New(h.Configure(packs.Config{ClusterID: cluster, Catalog: noState{}}))
	check(t, err)
	defer m.Close()
	w, stored := m.Lead(1, nil), map[string][]byte{}
	for i := range 6 {
		u, err := w.Begin(t.Context(), claim.ID{byte(i)}, -1)
		check(t, err)
		_, err = u.Write(bytes.Repeat([]byte("secret"), 20_000+i))
		check(t, err)
		done := make(chan claim.Place)
		u.Finish(func(place claim.Place, _ int64, _ error) { done <- place })
		name := packs.Name(cluster, (<-done).Pack)
		stored[name] = read(t, h.Store(), name)
	}
	return setting, stored
}

func wantPacks(t *testing.T, cfg Config, want map[string][]byte) {
	t.Helper()
	h := mustOpen(t, cfg)
	for name, data := range want {
		if !bytes.Equal(read(t, h.Store(), name), data) {
			t.Fatalf("%s has changed", name)
		}
		if bare := bytes.Contains(read(t, h.raw, name), []byte("secret")); bare != (cfg.Keys == nil) {
			t.Fatalf("%s is in the clear: %t", name, bare)
		}
	}
}

func countPacks(t *testing.T, store blobstore.Store) (n int) {
	for _, err := range store.List(t.Context(), "pack.") {
		check(t, err)
		n++
	}
	return n
}

// A failingStore fails once it has been asked for a number of changes.
type failingStore struct {
	blobstore.Store
	left *atomic.Int64
}

var errOutage = errors.New("outage")

func (s failingStore) Create(ctx context.Context, name string, hint int64) (blobstore.Writer, error) {
	if s.left.Add(-1) < 0 {
		return nil, errOutage
	}
	return s.Store.Create(ctx, name, hint)
}

func (s failingStore) Delete(ctx context.Context, name string) error {
	if s.left.Add(-1) < 0 {
		return errOutage
	}
	return s.Store.Delete(ctx, name)
}

func TestAMoveThatIsInterruptedAtAnyStepResumes(t *testing.T) {
	t.Parallel()
	for steps, finished := int64(0), false; !finished; steps++ {
		dir, from, to := t.TempDir(), blobstore.NewMemory(), blobstore.NewMemory()
		_, stored := fill(t, Config{Dir: dir, Shared: from})
		check(t, put(t.Context(), from, packs.Name("other", claim.PackID{Term: 1, Seq: 1}), bytes.NewReader(nil)))
		var left atomic.Int64
		left.Store(steps)
		first, err := Move{Dir: dir, From: failingStore{from, &left}, To: failingStore{to, &left}}.Run(t.Context())
		if finished = err == nil; !finished && !errors.Is(err, errOutage) {
			t.Fatal(err)
		}

		var done, total int64
		second, err := Move{Dir: dir, From: from, To: to, Progress: func(d, n int64) { done, total = d, n }}.Run(t.Context())
		check(t, err)
		if first.Copied+second.Copied != len(stored) || done != total || countPacks(t, from) != 1 {
			t.Fatalf("after %d steps: %+v, then %+v; %d of %d bytes; %d packs left", steps, first, second, done, total, countPacks(t, from))
		}
		wantPacks(t, Config{Dir: dir, Shared: to}, stored)
		refused(t, Config{Dir: dir, Shared: from}, "blob store")
	}
}

func TestAMoveInPlaceEncryptsRetiresKeysAndDecrypts(t *testing.T) {
	t.Parallel()
	dir, shared, older, newer := t.TempDir(), t.TempDir(), keyText(t), keyText(t)
	store := folder(t, shared)
	_, stored := fill(t, Config{Dir: dir, Shared: store})
	alias := filepath.Join(t.TempDir(), "alias")
	check(t, os.Symlink(shared, alias))

	var left atomic.Int64
	left.Store(4)
	_, err := Move{Dir: dir, From: store, To: failingStore{store, &left}, Keys: keys(t, older)}.Run(t.Context())
	wantRefusal(t, err, "outage")
	refused(t, Config{Dir: dir, Shared: store}, "interrupted")

	for _, step := range []struct {
		move  Move
		after *blobstore.Keys
	}{
		{Move{Keys: keys(t, older)}, keys(t, older)},
		{Move{Keys: keys(t, newer, older)}, keys(t, newer)},
		{Move{Keys: keys(t, newer), Decrypt: true}, nil},
	} {
		step.move.Dir, step.move.From, step.move.To = dir, folder(t, shared), folder(t, alias)
		_, err := step.move.Run(t.Context())
		check(t, err)
		wantPacks(t, Config{Dir: dir, Shared: folder(t, shared), Keys: step.after}, stored)
	}
}

func TestEachNodeOfAClusterMovesWhatItHas(t *testing.T) {
	t.Parallel()
	a, b, shared := t.TempDir(), t.TempDir(), blobstore.NewMemory()
	setting, stored := fill(t, Config{Dir: a})
	lead(t, Config{Dir: b}, setting)
	name := slices.Sorted(maps.Keys(stored))[0]
	check(t, os.Rename(filepath.Join(a, localFolder, name), filepath.Join(b, localFolder, name)))

	_, err := Move{Dir: a, To: shared}.Run(t.Context())
	check(t, err)
	setting = lead(t, Config{Dir: a, Shared: shared}, setting)
	_, err = mustOpen(t, Config{Dir: b}).Follow(t.Context(), cluster, setting)
	wantRefusal(t, err, "moved while this node was away")
	_, err = Move{Dir: b, To: shared}.Run(t.Context())
	check(t, err)
	wantPacks(t, Config{Dir: b, Shared: shared}, stored)

	for _, move := range []Move{{Dir: a, From: shared, Keep: true}, {Dir: b, From: shared}} {
		_, err = move.Run(t.Context())
		check(t, err)
		wantPacks(t, Config{Dir: move.Dir}, stored)
	}
	if n := countPacks(t, shared); n != 0 {
		t.Fatalf("%d packs are left", n)
	}
}

func TestANodeThatMissedTwoMovesCannotUndoThem(t *testing.T) {
	t.Parallel()
	a, b, shared := t.TempDir(), t.TempDir(), blobstore.NewMemory()
	lead(t, Config{Dir: b}, lead(t, Config{Dir: a}, ""))
	for _, move := range []Move{{Dir: a, To: shared}, {Dir: a, From: shared, To: shared, Keys: keys(t, keyText(t))}} {
		_, err := move.Run(t.Context())
		check(t, err)
	}
	_, err := Move{Dir: b, To: shared}.Run(t.Context())
	wantRefusal(t, err, "join again")
}

func TestAMoveStopsAtAWrongSourceAndAtDamage(t *testing.T) {
	t.Parallel()
	dir, from, to := t.TempDir(), blobstore.NewMemory(), blobstore.NewMemory()
	_, stored := fill(t, Config{Dir: dir, Shared: from})
	_, err := Move{Dir: dir, From: blobstore.NewMemory(), To: to}.Run(t.Context())
	wantRefusal(t, err, "give that as --from")

	name := slices.Sorted(maps.Keys(stored))[0]
	stored[name][100] ^= 1
	check(t, put(t.Context(), from, name, bytes.NewReader(stored[name])))
	_, err = Move{Dir: dir, From: from, To: to}.Run(t.Context())
	wantRefusal(t, err, name)
	wantPacks(t, Config{Dir: dir, Shared: from}, stored)

	_, err = Move{Dir: dir, From: from, To: to, AcceptDamage: true}.Run(t.Context())
	check(t, err)
	wantPacks(t, Config{Dir: dir, Shared: to}, stored)
}

func TestAMoveCompletesAStoreThatAnotherToolHadPartlyCopied(t *testing.T) {
	t.Parallel()
	dir, from, to := t.TempDir(), blobstore.NewMemory(), blobstore.NewMemory()
	_, stored := fill(t, Config{Dir: dir, Shared: from})
	names := slices.Sorted(maps.Keys(stored))
	for name, data := range map[string][]byte{
		markerPrefix + cluster: read(t, from, markerPrefix+cluster), names[0]: stored[names[0]], names[1]: stored[names[1]][:5000],
	} {
		check(t, put(t.Context(), to, name, bytes.NewReader(data)))
	}
	moved, err := Move{Dir: dir, From: from, To: to}.Run(t.Context())
	if err != nil || moved != (Moved{Copied: len(stored) - 1, Skipped: 1}) {
		t.Fatalf("moved %+v, with error %v", moved, err)
	}
	wantPacks(t, Config{Dir: dir, Shared: to}, stored)
}

func TestAMoveSalvagesWhatFollowsDamageInAnEncryptedPack(t *testing.T) {
	t.Parallel()
	dir, key := t.TempDir(), keys(t, keyText(t))
	lead(t, Config{Dir: dir, Keys: key}, "")
	name, data := packs.Name(cluster, claim.PackID{Term: 1, Seq: 1}), bytes.Repeat([]byte("secret"), 50_000)
	check(t, put(t.Context(), mustOpen(t, Config{Dir: dir, Keys: key}).Store(), name, bytes.NewReader(data)))
	const chunkBytes = 64 << 10 // age's
	for _, chunk := range []int{0, 2} {
		flip(t, filepath.Join(dir, localFolder, name), chunk*chunkBytes+5000)
		clear(data[chunk*chunkBytes:][:chunkBytes])
	}
	to := blobstore.NewMemory()
	_, err := Move{Dir: dir, To: to, Keys: key, AcceptDamage: true}.Run(t.Context())
	check(t, err)
	wantPacks(t, Config{Dir: dir, Shared: to, Keys: key}, map[string][]byte{name: data})
}
