package blobstore

import (
	"bytes"
	"context"
	"io"
	"iter"
	"net"
	"strings"
	"sync"
)

// NewMemory returns a store that lasts as long as the process. It is for tests and demonstrations.
func NewMemory() Store { return &memoryStore{objects: map[string]memoryObject{}} }

type memoryStore struct {
	mu      sync.RWMutex
	objects map[string]memoryObject
}

// A memoryObject keeps each write apart, so that growing never copies what came before.
type memoryObject struct {
	pieces [][]byte
	size   int64
}

func (s *memoryStore) Create(ctx context.Context, name string, _ int64) (Writer, error) {
	if err := admit(ctx, name); err != nil {
		return nil, err
	}
	return &memoryWriter{ctx: ctx, store: s, name: name}, nil
}

func (s *memoryStore) CreateNew(ctx context.Context, name string, _ int64) (Writer, error) {
	if err := admit(ctx, name); err != nil {
		return nil, err
	}
	return &memoryWriter{ctx: ctx, store: s, name: name, exclusive: true}, nil
}

func (s *memoryStore) find(ctx context.Context, name string) (memoryObject, error) {
	if err := admit(ctx, name); err != nil {
		return memoryObject{}, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	object, ok := s.objects[name]
	if !ok {
		return memoryObject{}, notFound(name)
	}
	return object, nil
}

func (s *memoryStore) Read(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	object, err := s.find(ctx, name)
	if err != nil {
		return nil, err
	}
	if length < 0 {
		length = object.size
	}
	var wanted net.Buffers
	for _, piece := range object.pieces {
		if length == 0 {
			break
		}
		skip := min(offset, int64(len(piece)))
		offset -= skip
		if take := min(length, int64(len(piece))-skip); take > 0 {
			wanted = append(wanted, piece[skip:skip+take])
			length -= take
		}
	}
	return io.NopCloser(&wanted), nil
}

func (s *memoryStore) Size(ctx context.Context, name string) (int64, error) {
	object, err := s.find(ctx, name)
	return object.size, err
}

func (s *memoryStore) Delete(ctx context.Context, name string) error {
	if err := admit(ctx, name); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.objects, name)
	return nil
}

func (s *memoryStore) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		if err := ctx.Err(); err != nil {
			yield(Object{}, err)
			return
		}
		var found []Object
		s.mu.RLock()
		for name, object := range s.objects {
			if strings.HasPrefix(name, prefix) {
				found = append(found, Object{Name: name, Size: object.size})
			}
		}
		s.mu.RUnlock()
		for _, object := range found {
			if !yield(object, nil) {
				return
			}
		}
	}
}

// Tidy has nothing to do: an unfinished object belongs to its writer alone.
func (s *memoryStore) Tidy(context.Context, string, func(string) bool) error { return nil }

func (s *memoryStore) Close() error { return nil }

type memoryWriter struct {
	ctx       context.Context
	store     *memoryStore
	name      string
	object    memoryObject
	exclusive bool
}

func (w *memoryWriter) Write(p []byte) (int, error) {
	w.object.pieces = append(w.object.pieces, bytes.Clone(p))
	w.object.size += int64(len(p))
	return len(p), nil
}

func (w *memoryWriter) Commit() error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	if _, exists := w.store.objects[w.name]; exists && w.exclusive {
		return taken(w.name)
	}
	w.store.objects[w.name] = w.object
	return nil
}

func (w *memoryWriter) Abort() { w.object = memoryObject{} }
