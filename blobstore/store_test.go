package blobstore_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/storetest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMemoryStoreConforms(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(*testing.T) blobstore.Store { return blobstore.NewMemory() })
}

func TestAStoreWithOnlyTheRequiredMethodsConforms(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(*testing.T) blobstore.Store { return struct{ blobstore.Store }{blobstore.NewMemory()} })
}

func TestFileStoreConforms(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) blobstore.Store {
		store, err := blobstore.NewFile(filepath.Join(t.TempDir(), "made", "on demand"))
		check(t, err)
		return store
	})
}

func TestPrivateFileStoreConforms(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) blobstore.Store {
		store, err := blobstore.NewPrivateFile(t.TempDir(), func() int64 { return 1 << 40 })
		check(t, err)
		t.Cleanup(func() { check(t, store.Close()) })
		return store
	})
}

func TestAVanishedFolderIsAnOutageAndNotAMissingObject(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "mount")
	store, err := blobstore.NewFile(dir)
	check(t, err)
	check(t, os.Remove(dir))

	_, readErr := store.Read(t.Context(), "a", 0, -1)
	_, createErr := store.Create(t.Context(), "a", 0)
	for _, err := range []error{readErr, createErr, store.Delete(t.Context(), "a")} {
		if err == nil || errors.Is(err, blobstore.ErrNotFound) {
			t.Errorf("got error %v", err)
		}
	}
}
