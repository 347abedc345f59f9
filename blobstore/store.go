package blobstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"strings"
)

var (
	// ErrNotFound means that the store looked, and has no object of that name.
	ErrNotFound = errors.New("no such object")
	// ErrDamaged means that an object is not what was written. Trying again will not help.
	ErrDamaged = errors.New("object is damaged")
)

// A Store keeps immutable objects under flat names, which [CheckName] describes. Its methods are
// safe for concurrent use, and give up when their context ends.
type Store interface {
	// Create begins an object. The context covers the writer's whole life. sizeHint is about how
	// many bytes will follow, or -1; it comes from a client, so nothing may be allocated by it.
	Create(ctx context.Context, name string, sizeHint int64) (Writer, error)

	// Read streams length bytes from offset, or all that follow if length is -1. A range that passes
	// the object's end is cut short. The context covers the reader's whole life.
	Read(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error)

	// Size returns the number of bytes that the object takes in the store.
	Size(ctx context.Context, name string) (int64, error)

	// Delete removes an object. It is no error if there is none.
	Delete(ctx context.Context, name string) error

	// List yields the committed objects whose names start with prefix, in any order. An error ends it.
	List(ctx context.Context, prefix string) iter.Seq2[Object, error]

	// Tidy discards what writers under prefix left when they neither committed nor aborted, for
	// each name that abandoned accepts. It never touches a committed object.
	Tidy(ctx context.Context, prefix string, abandoned func(name string) bool) error

	// Close releases connections and files. The objects stay.
	Close() error
}

// A LoggingStore is a [Store] that has things to tell an operator which are no operation's error.
type LoggingStore interface {
	Store
	// SetLogger may be called at any time. Until then the store logs nothing.
	SetLogger(*slog.Logger)
}

// A Writer is an object being written, by one goroutine. It ends with Commit or Abort.
type Writer interface {
	io.Writer
	// Commit makes the object durable and visible, in place of any other of its name.
	// After an error the object may or may not exist.
	Commit() error
	// Abort discards what was written. After a successful Commit it does nothing, so it can be deferred.
	Abort()
}

// An Object is an entry in a listing.
type Object struct {
	Name string
	Size int64 // as Store.Size reports it
}

const maxNameLength = 200

// CheckName reports whether every store can hold an object of this name: 1 to 200 lower-case
// letters, digits, hyphens and dots, of which the first is no dot.
func CheckName(name string) error {
	foreign := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '.' }
	if name == "" || len(name) > maxNameLength || name[0] == '.' || strings.ContainsFunc(name, foreign) {
		return fmt.Errorf("%.80q is no object name: want 1 to %d of a-z, 0-9, '-' and '.', with no dot first", name, maxNameLength)
	}
	return nil
}

func notFound(name string) error { return fmt.Errorf("%s: %w", name, ErrNotFound) }

// admit is what each operation on one object checks first.
func admit(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return CheckName(name)
}
