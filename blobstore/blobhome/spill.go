package blobhome

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

// A spillingStore has its writers spill into the data directory. That is the one place where a node is
// sure to be able to write, and the disk alarm watches it. The temporary folder may be missing, or be memory.
type spillingStore struct {
	blobstore.Store
	dir string
}

func (s spillingStore) Create(ctx context.Context, name string, sizeHint int64) (blobstore.Writer, error) {
	return s.Store.Create(blobstore.WithSpillDir(ctx, s.dir), name, sizeHint)
}

func (s spillingStore) CreateNew(ctx context.Context, name string, sizeHint int64) (blobstore.Writer, error) {
	return blobstore.CreateNew(blobstore.WithSpillDir(ctx, s.dir), s.Store, name, sizeHint)
}

// removeSpills deletes what a crash has left. What resists is tried again at the next start.
func removeSpills(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), blobstore.SpillPrefix) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
