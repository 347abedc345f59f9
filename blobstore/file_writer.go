package blobstore

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/cloakroom-mq/cloakroom/internal/system/durable"
)

const (
	// unfinishedMark follows an object's name in the name of its file until Commit.
	unfinishedMark = "_unfinished_"
	// writebackBytes is how much is written before the disk is told to start on it.
	writebackBytes = 1 << 20
)

func (s *fileStore) Create(ctx context.Context, name string, _ int64) (Writer, error) {
	return s.create(ctx, name, durable.Rename)
}

func (s *fileStore) CreateNew(ctx context.Context, name string, _ int64) (Writer, error) {
	return s.create(ctx, name, func(from, to string) error {
		err := renameNew(from, to)
		if errors.Is(err, fs.ErrExist) {
			return taken(name)
		}
		return err
	})
}

func (s *fileStore) create(ctx context.Context, name string, rename func(from, to string) error) (Writer, error) {
	if err := admit(ctx, name); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(s.dir, name+unfinishedMark)
	if err != nil {
		return nil, err
	}
	return &fileWriter{ctx: ctx, store: s, path: s.path(name), file: file, rename: rename}, nil
}

type fileWriter struct {
	ctx              context.Context
	store            *fileStore
	path             string
	file             *os.File
	rename           func(from, to string) error
	written, started int64
	renamed          bool
}

func (w *fileWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	w.written += int64(n)
	// Whole units only: a page that is being written back would block the write that completes it.
	if whole := w.written - w.written%writebackBytes; whole > w.started {
		startWriteback(w.file, w.started, whole-w.started)
		w.started = whole
	}
	return n, err
}

func (w *fileWriter) Commit() error {
	if err := w.ctx.Err(); err != nil {
		return err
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
	return durable.SyncDir(w.store.dir)
}

func (w *fileWriter) Abort() {
	if !w.renamed {
		_ = w.file.Close()
		_ = os.Remove(w.file.Name()) // Tidy gets another chance
	}
}
