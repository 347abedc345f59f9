package blobstore

import (
	"context"
	"errors"
	"fmt"
)

// ErrExists means that an object was not committed, because another has its name.
var ErrExists = errors.New("another object has that name")

// An ExclusiveStore is a [Store] that can refuse to replace an object. All of this module's are.
type ExclusiveStore interface {
	Store
	// CreateNew is Create, except that Commit fails with [ErrExists] if there is an object of that
	// name, and leaves it as it is. Of writers that commit one name at once, at most one succeeds.
	// A request that is sent again, and meets what it wrote the first time, has succeeded.
	CreateNew(ctx context.Context, name string, sizeHint int64) (Writer, error)
}

// CreateNew begins an object that will replace no other. A store that is no [ExclusiveStore] is
// asked just before the commit, so there two writers that commit at the same moment may both succeed.
func CreateNew(ctx context.Context, store Store, name string, sizeHint int64) (Writer, error) {
	if exclusive, ok := store.(ExclusiveStore); ok {
		return exclusive.CreateNew(ctx, name, sizeHint)
	}
	dst, err := store.Create(ctx, name, sizeHint)
	if err != nil {
		return nil, err
	}
	return &askingWriter{Writer: dst, ctx: ctx, store: store, name: name}, nil
}

type askingWriter struct {
	Writer
	ctx   context.Context
	store Store
	name  string
}

func (w *askingWriter) Commit() error {
	switch _, err := w.store.Size(w.ctx, w.name); {
	case err == nil:
		return taken(w.name)
	case !errors.Is(err, ErrNotFound):
		return err
	}
	return w.Writer.Commit()
}

func taken(name string) error { return fmt.Errorf("%s: %w", name, ErrExists) }
