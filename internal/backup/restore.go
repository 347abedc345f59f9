package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/blobhome"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// seedFolder holds the log until all else is in place. A node refuses a state that has no log.
const seedFolder = "restoring"

// logFile is what package cluster keeps in a data directory.
const logFile = "raft.db"

// ErrNotEmpty refuses to restore over anything.
var ErrNotEmpty = errors.New("is not empty: restore into a new directory, or move this one away")

// Restore makes home.Dir, which must be empty or absent, the directory of a new cluster of one.
// home.Keys are only compared with the backup's. After an error, all that it made is gone.
func (r *Reader) Restore(ctx context.Context, home blobhome.Config) (report Report, err error) {
	if home.Keys != nil && len(r.Keys) == 0 {
		return report, errors.New("the backup is not encrypted: restore it without a key, then encrypt with 'cloakroom blobs move'")
	}
	present, err := contents(home.Dir)
	absent := errors.Is(err, fs.ErrNotExist)
	if err != nil && !absent {
		return report, err
	} else if len(present) > 0 {
		return report, fmt.Errorf("%s %w", home.Dir, ErrNotEmpty)
	}
	seed := filepath.Join(home.Dir, seedFolder)
	id, err := cluster.Seed(seed, r.Term)
	if errors.Is(err, cluster.ErrLocked) {
		return report, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, undo(context.WithoutCancel(ctx), home, id, absent))
		}
	}()
	if err != nil {
		return report, err
	}
	err = blobhome.Found(ctx, home, id, r.Keys, func(raw blobstore.Store) (err error) {
		report, err = r.fill(ctx, home.Dir, raw, id)
		return err
	})
	if err != nil {
		return report, err
	}
	return report, adopt(ctx, seed, home.Dir)
}

// contents passes over what an empty volume has.
func contents(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "lost+found" }), err
}

func (r *Reader) fill(ctx context.Context, dir string, store blobstore.Store, clusterID string) (_ Report, err error) {
	machine, err := state.Open(filepath.Join(dir, state.FileName))
	if err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, machine.Close()) }() // until then no node can start here
	if err := r.section(machine.Restore); err != nil {
		return Report{}, err
	}
	// The original may still be running, and a copy must not drain its sources or tick beside it.
	if err := machine.PauseLinksAndSchedules(); err != nil {
		return Report{}, err
	}
	return r.packs(func(id claim.PackID, data io.Reader) error {
		dst, err := store.Create(ctx, packs.Name(clusterID, id), -1)
		if err != nil {
			return err
		}
		defer dst.Abort()
		if _, err := io.Copy(dst, data); err != nil {
			return err
		}
		return dst.Commit()
	})
}

// adopt moves the log into place. The file store knows how to do that durably.
func adopt(ctx context.Context, seed, dir string) error {
	log, err := os.ReadFile(filepath.Join(seed, logFile))
	if err != nil {
		return err
	}
	folder, err := blobstore.NewFile(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	dst, err := folder.Create(ctx, logFile, int64(len(log)))
	if err != nil {
		return err
	}
	defer dst.Abort()
	if _, err := dst.Write(log); err != nil {
		return err
	}
	if err := os.RemoveAll(seed); err != nil {
		return err
	}
	return dst.Commit()
}

func undo(ctx context.Context, home blobhome.Config, clusterID string, removeDir bool) error {
	made, err := contents(home.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range made {
		err = errors.Join(err, os.RemoveAll(filepath.Join(home.Dir, entry.Name())))
	}
	if removeDir && err == nil {
		err = os.Remove(home.Dir)
	}
	if home.Shared == nil {
		return err
	}
	for object, failure := range home.Shared.List(ctx, packs.Prefix(clusterID)) {
		if failure == nil {
			failure = home.Shared.Delete(ctx, object.Name)
		}
		if failure != nil {
			return errors.Join(err, fmt.Errorf("objects named %s* may be left in the blob store: %w", packs.Prefix(clusterID), failure))
		}
	}
	return err
}
