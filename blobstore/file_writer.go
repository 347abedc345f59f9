package blobstore

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/durable"
)

const (
	// unfinishedMark follows an object's name in the name of its file until Commit.
	unfinishedMark = "_unfinished_"
	// writebackBytes is how much is written before the disk is told to start on it.
	writebackBytes = 256 << 10
)

func (s *fileStore) Create(ctx context.Context, name string, sizeHint int64) (Writer, error) {
	return s.create(ctx, name, sizeHint, durable.Rename)
}

func (s *fileStore) CreateNew(ctx context.Context, name string, sizeHint int64) (Writer, error) {
	return s.create(ctx, name, sizeHint, func(from, to string) error {
		err := renameNew(from, to)
		if errors.Is(err, fs.ErrExist) {
			return taken(name)
		}
		return err
	})
}

func (s *fileStore) create(ctx context.Context, name string, sizeHint int64, rename func(from, to string) error) (Writer, error) {
	if err := admit(ctx, name); err != nil {
		return nil, err
	}
	w := &fileWriter{ctx: ctx, store: s, path: s.path(name), rename: rename, sizeHint: sizeHint}
	w.file, w.oldBytes = s.spares.take(sizeHint)
	if w.file == nil {
		var err error
		w.file, err = os.CreateTemp(s.dir, name+unfinishedMark)
		if err != nil {
			return nil, err
		}
	}
	return w, nil
}

type fileWriter struct {
	ctx      context.Context
	store    *fileStore
	path     string
	file     *os.File
	rename   func(from, to string) error
	sizeHint int64
	oldBytes int64 // the length of the spare that is being overwritten
	// overlaps lets a step's sync run beside the next step's writes. That makes other files' syncs wait
	// a little longer, and so is only for a caller that has much computing to do meanwhile.
	overlaps bool

	written, started, synced int64
	syncing                  chan error // yields the outcome of the latest step's sync; nil once that is taken
	failure                  error      // of a write or a sync, which the last sync would not report again
	renamed                  bool
}

func (w *fileWriter) Write(p []byte) (n int, _ error) {
	if w.failure == nil {
		n, w.failure = w.file.Write(p)
		w.written += int64(n)
	}
	if w.failure == nil {
		w.failure = w.keepPace()
	}
	return n, w.failure
}

func (w *fileWriter) keepPace() error {
	// Whole units only: a page that is being written back would block the write that completes it.
	whole := w.written - w.written%writebackBytes
	step := w.store.pace.stepBytes()
	endIsNear := w.written <= w.sizeHint && w.sizeHint-w.written < step
	switch {
	case whole-w.synced >= step && !endIsNear:
		w.started, w.synced = whole, whole
		return w.syncStep()
	case whole > w.started && (w.syncing == nil || len(w.syncing) > 0):
		startWriteback(w.file, w.started, whole-w.started)
		w.started = whole
	}
	return nil
}

func (w *fileWriter) syncStep() error {
	if !w.overlaps {
		return durable.SyncData(w.file)
	}
	if err := w.awaitSync(); err != nil {
		return err
	}
	outcome := make(chan error, 1)
	w.syncing = outcome
	go func() { outcome <- durable.SyncData(w.file) }() // Commit and Abort wait for it
	return nil
}

// awaitSync ends the sync that runs beside the writes, if there is one.
func (w *fileWriter) awaitSync() error {
	outcome := w.syncing
	if outcome == nil {
		return nil
	}
	w.syncing = nil
	return <-outcome
}

func (w *fileWriter) Commit() error {
	w.failure = cmp.Or(w.failure, w.awaitSync())
	if err := cmp.Or(w.failure, w.ctx.Err()); err != nil {
		return err
	}
	if w.oldBytes > w.written {
		if err := w.file.Truncate(w.written); err != nil {
			return err
		}
	}
	if err := errors.Join(w.file.Sync(), w.file.Close()); err != nil {
		return err
	}
	w.store.open.forget(w.path) // Windows replaces no open file
	if err := w.rename(w.file.Name(), w.path); err != nil {
		return err
	}
	w.renamed = true
	w.store.open.forget(w.path)
	began, spares := time.Now(), w.store.spares.noteWritten(w.written)
	if err := durable.SyncDir(w.store.dir); err != nil {
		return err
	}
	w.store.pace.noteSync(time.Since(began))
	w.store.spares.noteSynced(spares)
	return nil
}

func (w *fileWriter) Abort() {
	if !w.renamed {
		_ = w.awaitSync()
		_ = w.file.Close()
		_ = os.Remove(w.file.Name()) // Tidy gets another chance
	}
}
