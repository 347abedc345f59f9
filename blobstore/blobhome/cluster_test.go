package blobhome

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

func TestANodeMustMakeTheMoveThatTheFirstMade(t *testing.T) {
	t.Parallel()
	a, b, from, to, key := t.TempDir(), t.TempDir(), blobstore.NewMemory(), blobstore.NewMemory(), keys(t, keyText(t))
	setting, stored := fill(t, Config{Dir: a, Shared: from})
	lead(t, Config{Dir: b, Shared: from}, setting)
	_, err := Move{Dir: a, From: from, To: to, Keys: key, Keep: true}.Run(t.Context())
	check(t, err)

	for _, other := range []Move{{To: blobstore.NewMemory(), Keys: key}, {Keys: key}, {To: from, Keys: key}, {To: to}, {To: to, Keys: keys(t, keyText(t))}} {
		other.Dir, other.From = b, from
		_, err = other.Run(t.Context())
		wantRefusal(t, err, "another node has moved")
	}
	_, err = Move{Dir: b, From: from, To: to, Keys: key}.Run(t.Context())
	check(t, err)
	wantPacks(t, Config{Dir: b, Shared: to, Keys: key}, stored)
}

func TestNodesThatMovedToDifferentStoresDoNotRunTogether(t *testing.T) {
	t.Parallel()
	a, b, share, bareMountPoint := t.TempDir(), t.TempDir(), folder(t, t.TempDir()), folder(t, t.TempDir())
	setting := lead(t, Config{Dir: a}, "")
	lead(t, Config{Dir: b}, setting)
	for _, move := range []Move{{Dir: a, To: share}, {Dir: b, To: bareMountPoint}} {
		_, err := move.Run(t.Context())
		check(t, err)
	}
	setting = lead(t, Config{Dir: a, Shared: share}, setting)
	_, err := mustOpen(t, Config{Dir: b, Shared: bareMountPoint}).Lead(t.Context(), cluster, setting)
	wantRefusal(t, err, "moved to different stores")
	lead(t, Config{Dir: a, Shared: share}, lead(t, Config{Dir: b, Shared: share}, setting))
}

func TestMovingBackOnANodeThatNeverMovedDeletesNothing(t *testing.T) {
	t.Parallel()
	a, b, shared := t.TempDir(), t.TempDir(), blobstore.NewMemory()
	_, stored := fill(t, Config{Dir: a})
	fill(t, Config{Dir: b})
	_, err := Move{Dir: a, To: shared}.Run(t.Context())
	check(t, err)
	_, err = Move{Dir: b, From: shared}.Run(t.Context())
	wantRefusal(t, err, "moved while this node was away")
	wantPacks(t, Config{Dir: a, Shared: shared}, stored)
}

func TestASoundPackReplacesAnotherNodesDamagedCopy(t *testing.T) {
	t.Parallel()
	a, b, shared := t.TempDir(), t.TempDir(), blobstore.NewMemory()
	_, stored := fill(t, Config{Dir: b})
	check(t, os.CopyFS(a, os.DirFS(b)))
	flip(t, filepath.Join(a, localFolder, slices.Min(slices.Collect(maps.Keys(stored)))), 100)
	for _, move := range []Move{{Dir: a, To: shared, AcceptDamage: true}, {Dir: b, To: shared}} {
		_, err := move.Run(t.Context())
		check(t, err)
	}
	wantPacks(t, Config{Dir: b, Shared: shared}, stored)
}

func flip(t *testing.T, path string, offset int) {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	data[offset] ^= 1
	check(t, os.WriteFile(path, data, 0o600))
}
