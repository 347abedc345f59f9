package blobhome

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

const cluster = "c1"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, err error, saying string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), saying) {
		t.Fatalf("got error %v, want one that says %q", err, saying)
	}
}

func folder(t *testing.T, dir string) blobstore.Store {
	store, err := blobstore.NewFile(dir)
	check(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func keyText(t *testing.T) []byte {
	text, err := blobstore.GenerateKey()
	check(t, err)
	return text
}

func keys(t *testing.T, texts ...[]byte) *blobstore.Keys {
	k, err := blobstore.ParseKeys(slices.Concat(texts...))
	check(t, err)
	return k
}

func mustOpen(t *testing.T, cfg Config) *Home {
	t.Helper()
	h, err := Open(t.Context(), cfg)
	check(t, err)
	t.Cleanup(h.Close)
	return h
}

func refused(t *testing.T, cfg Config, saying string) {
	t.Helper()
	_, err := Open(t.Context(), cfg)
	wantRefusal(t, err, saying)
}

// lead starts a node as leader, and returns the setting that it would replicate.
func lead(t *testing.T, cfg Config, setting string) string {
	t.Helper()
	setting, err := mustOpen(t, cfg).Lead(t.Context(), cluster, setting)
	check(t, err)
	return setting
}

func read(t *testing.T, store blobstore.Store, name string) []byte {
	t.Helper()
	src, err := store.Read(t.Context(), name, 0, -1)
	check(t, err)
	defer src.Close()
	data, err := io.ReadAll(src)
	check(t, err)
	return data
}

func TestANodeStartsOnlyWithItsOwnStore(t *testing.T) {
	t.Parallel()
	dir, shared := t.TempDir(), filepath.Join(t.TempDir(), "shared")
	lead(t, Config{Dir: dir, Shared: folder(t, shared)}, "")
	refused(t, Config{Dir: dir}, " --from file://")
	refused(t, Config{Dir: dir, Shared: folder(t, t.TempDir())}, "cloakroom blobs move")

	check(t, os.Rename(shared, shared+"-remounted"))
	refused(t, Config{Dir: dir, Shared: folder(t, shared)}, "mounted")
	mustOpen(t, Config{Dir: dir, Shared: folder(t, shared+"-remounted")})

	local := t.TempDir()
	lead(t, Config{Dir: local}, "")
	refused(t, Config{Dir: local, Shared: folder(t, shared+"-remounted")}, "--from local")
}

func TestANodeStartsOnlyWithEveryKeyThatItHasUsed(t *testing.T) {
	t.Parallel()
	dir, older, newer := t.TempDir(), keyText(t), keyText(t)
	lead(t, Config{Dir: dir, Keys: keys(t, older)}, "")
	refused(t, Config{Dir: dir}, "give --blob-key-file")
	refused(t, Config{Dir: dir, Keys: keys(t, newer)}, "wrong key file")
	mustOpen(t, Config{Dir: dir, Keys: keys(t, newer, older)})
	refused(t, Config{Dir: dir, Keys: keys(t, older)}, keys(t, newer).IDs()[0])

	plain := t.TempDir()
	lead(t, Config{Dir: plain}, "")
	refused(t, Config{Dir: plain, Keys: keys(t, older)}, "not encrypted")
}

func TestANewNodeWritesNothingUntilItAgreesWithItsCluster(t *testing.T) {
	t.Parallel()
	shared, key := blobstore.NewMemory(), keys(t, keyText(t))
	setting := lead(t, Config{Shared: shared, Keys: key}, "")
	dir := t.TempDir()
	for _, wrong := range []Config{{Dir: dir, Keys: key}, {Dir: dir, Shared: blobstore.NewMemory(), Keys: key}, {Dir: dir, Shared: shared}} {
		h := mustOpen(t, wrong)
		_, followErr := h.Follow(t.Context(), cluster, setting)
		_, leadErr := h.Lead(t.Context(), cluster, setting)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := h.Store().Create(ended, "a", 0); followErr == nil || leadErr == nil || !errors.Is(err, context.Canceled) {
			t.Fatalf("got errors %v, %v and %v", followErr, leadErr, err)
		}
	}
	h := mustOpen(t, Config{Dir: dir, Shared: shared, Keys: key})
	for _, c := range []struct {
		setting string
		agreed  bool
	}{{"", false}, {setting, true}} {
		if agreed, err := h.Follow(t.Context(), cluster, c.setting); err != nil || agreed != c.agreed {
			t.Fatalf("Follow(%q) = %t, %v", c.setting, agreed, err)
		}
	}
	check(t, put(t.Context(), h.Store(), "a", strings.NewReader("a")))
}

type expiringStore struct{ blobstore.Store }

func (expiringStore) CheckRetention(context.Context, ...string) error {
	return errors.New("it expires objects")
}

func TestNoPacksAreBroughtToAStoreThatExpiresThem(t *testing.T) {
	t.Parallel()
	store, dir := expiringStore{blobstore.NewMemory()}, t.TempDir()
	_, err := mustOpen(t, Config{Shared: store}).Lead(t.Context(), cluster, "")
	wantRefusal(t, err, "expires")
	wantRefusal(t, Found(t.Context(), Config{Shared: store}, cluster, nil, nil), "expires")
	lead(t, Config{Dir: dir}, "")
	_, err = Move{Dir: dir, To: store}.Run(t.Context())
	wantRefusal(t, err, "expires")
}

func TestADamagedOrNewerRecordIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	lead(t, Config{Dir: dir}, "")
	path := filepath.Join(dir, recordFile)
	text, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, bytes.Replace(text, []byte(cluster), []byte("c2"), 1), 0o600))
	refused(t, Config{Dir: dir}, "damaged")

	newer := `{"version":3}`
	check(t, os.WriteFile(path, fmt.Appendf(nil, "%s\n%08x\n", newer, crc32.ChecksumIEEE([]byte(newer))), 0o600))
	refused(t, Config{Dir: dir}, "newer Cloakroom")
}

func TestAFolderWhoseShareIsNotMountedConfirmsNothing(t *testing.T) {
	t.Parallel()
	mountPoint := filepath.Join(t.TempDir(), "shared")
	cfg := Config{Dir: t.TempDir(), Shared: folder(t, mountPoint)}
	lead(t, cfg, "")
	store := mustOpen(t, cfg).Store()
	check(t, put(t.Context(), store, "before", strings.NewReader("body")))

	check(t, os.Rename(mountPoint, mountPoint+"-away"))
	check(t, os.Mkdir(mountPoint, 0o700))
	wantRefusal(t, put(t.Context(), store, "after", strings.NewReader("body")), "mounted")
}
