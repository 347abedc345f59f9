package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/blobhome"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/state/kv"
	"github.com/cloakroom-mq/cloakroom/internal/system/remedy"
	"github.com/cloakroom-mq/cloakroom/internal/system/syserr"
)

const packRemedy = "in a cluster, start the node and it fetches a peer's copy; alone, the messages that need it are parked, unless you restore a backup"

// Findings are what verifying a data directory came to.
type Findings struct {
	Queues int `json:"queues"`
	// Messages are those of the last checkpoint. The log may hold later changes.
	Messages int64 `json:"messages"`
	Packs    int   `json:"packs"`
	// Problems each name a file and a remedy.
	Problems []string `json:"problems"`
}

// VerifyDir reads all that the stopped node in home.Dir has stored, and changes nothing. Its error
// means that it could not judge. progress is told the size of the packs, and is written their bytes.
func VerifyDir(ctx context.Context, home blobhome.Config, progress func(size int64) io.Writer) (Findings, error) {
	f := Findings{Problems: []string{}}
	logPath, statePath := filepath.Join(home.Dir, logFile), filepath.Join(home.Dir, state.FileName)
	_, noLog := os.Stat(logPath)
	if _, noState := os.Stat(statePath); noLog != nil && noState != nil {
		return f, fmt.Errorf("%s is not a data directory: %w", home.Dir, noState)
	}
	if err := f.note(cluster.Verify(home.Dir)); err != nil {
		return f, err
	}
	machine, err := state.Inspect(statePath)
	if err == nil {
		defer machine.Close() // until then no node can start here
		for _, q := range machine.Queues {
			f.Queues++
			f.Messages += q.Messages.Count + q.Messages.Deferred
		}
	} else if err := f.note(err); err != nil {
		return f, err
	}
	h, clusterID, err := blobhome.Inspect(ctx, home)
	if err != nil {
		err = f.note(err)
		return f, err
	}
	defer h.Close()
	sizes, err := listPacks(ctx, h.Store(), clusterID, machine)
	if err != nil {
		return f, err
	}
	f.Packs = len(sizes)
	if clusterID == "" && f.Packs > 0 {
		return f, errors.New("the data directory has lost the record of its blob store: start the node once, with its store and keys")
	}
	err = f.verifyPacks(ctx, h.Store(), clusterID, machine, sizes, progress)
	return f, err
}

// note keeps err if it is a finding, and else returns it.
func (f *Findings) note(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%w: %s", err, remedy.Damage)
	case !errors.Is(err, cluster.ErrDamaged) && !errors.Is(err, kv.ErrDamaged) && !errors.Is(err, blobstore.ErrDamaged):
		return err
	}
	f.Problems = append(f.Problems, err.Error())
	return nil
}

// listPacks returns the packs that the state names, if there is one, and those that are stored: the
// end of the log may name them.
func listPacks(ctx context.Context, store blobstore.Store, clusterID string, machine *state.Machine) (map[claim.PackID]int64, error) {
	sizes := map[claim.PackID]int64{}
	for after := (claim.PackID{}); machine != nil; {
		page, err := machine.Packs(after, 1024)
		if err != nil {
			return nil, err
		} else if len(page) == 0 {
			break
		}
		for _, pack := range page {
			after, sizes[pack.ID] = pack.ID, pack.Size
		}
	}
	for object, err := range store.List(ctx, packs.Prefix(clusterID)) {
		if err != nil {
			return nil, err
		}
		if id, ok := packs.ParseName(clusterID, object.Name); ok {
			sizes[id] = object.Size
		}
	}
	return sizes, nil
}

// liveBlobs knows of none if the state could not be opened.
func liveBlobs(machine *state.Machine, id claim.PackID) ([]claim.Blob, error) {
	if machine == nil {
		return nil, nil
	}
	return machine.Blobs(id)
}

func (f *Findings) verifyPacks(ctx context.Context, store blobstore.Store, clusterID string, machine *state.Machine, sizes map[claim.PackID]int64, progress func(int64) io.Writer) error {
	var total int64
	for _, size := range sizes {
		total += size
	}
	read := progress(total)
	for _, id := range slices.SortedFunc(maps.Keys(sizes), claim.PackID.Compare) {
		name := packs.Name(clusterID, id)
		live, err := liveBlobs(machine, id)
		if err != nil {
			return err
		}
		src, err := store.Read(ctx, name, 0, -1)
		if err == nil {
			err = packs.Verify(io.TeeReader(src, read), id, live...)
			_ = src.Close() // it was only read
		}
		switch {
		case errors.Is(err, blobstore.ErrNotFound):
			f.Problems = append(f.Problems, fmt.Sprintf("%s is missing: %s", name, packRemedy))
		case errors.Is(err, packs.ErrDamaged), errors.Is(err, blobstore.ErrDamaged), syserr.BadDisk.Has(err):
			f.Problems = append(f.Problems, fmt.Sprintf("%s: %v: %s", name, err, packRemedy))
		case err != nil:
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
