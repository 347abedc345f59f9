package blobstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/system/durable"
)

// NewFile returns a store that keeps each object as a file in dir, which it makes if need be.
// Several processes may share dir, also over a network file system that honours fsync.
func NewFile(dir string) (Store, error) {
	s, err := newFileStore(dir)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// NewPrivateFile is [NewFile] for a folder that no other process uses meanwhile. While objects are
// being written, it keeps the files of deleted ones for a few seconds and overwrites them, which is faster.
// room returns how many more bytes the disk can spare, of which those files take at most a quarter.
func NewPrivateFile(dir string, room func() int64) (Store, error) {
	s, err := newFileStore(dir)
	if err != nil {
		return nil, err
	}
	var left []string
	for entry, err := range s.entries(context.Background(), sparePrefix) {
		if err != nil {
			return nil, fmt.Errorf("blob folder: %w", err)
		}
		left = append(left, s.path(entry.Name()))
	}
	s.spares = newSpares(s.dir, room, left)
	return s, nil
}

func newFileStore(dir string) (*fileStore, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = durable.MakeDir(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("blob folder: %w", err)
	}
	return &fileStore{dir: dir, open: openFiles{files: map[string]*openFile{}, readers: map[string]int{}}}, nil
}

type fileStore struct {
	dir    string
	open   openFiles
	pace   pace
	spares *spares // nil unless the folder is private
}

func (s *fileStore) path(name string) string { return s.dir + string(filepath.Separator) + name }

// explain tells a missing object from a missing folder, which may only be unmounted.
func (s *fileStore) explain(name string, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := os.Stat(s.dir); err != nil {
		return fmt.Errorf("blob folder: %w", err)
	}
	return notFound(name)
}

func (s *fileStore) Read(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	if err := admit(ctx, name); err != nil {
		return nil, err
	}
	path := s.path(name)
	s.open.countReader(path, 1)
	file, err := s.open.acquire(path)
	if err != nil {
		s.open.countReader(path, -1)
		return nil, s.explain(name, err)
	}
	if length < 0 {
		length = math.MaxInt64 - offset
	}
	return &fileReader{SectionReader: *io.NewSectionReader(file, offset, length), file: file, open: &s.open}, nil
}

type fileReader struct {
	io.SectionReader
	file *openFile
	open *openFiles
}

func (r *fileReader) Close() error {
	if r.file != nil {
		r.open.countReader(r.file.Name(), -1)
		r.file.release()
		r.file = nil
	}
	return nil
}

func (s *fileStore) Size(ctx context.Context, name string) (int64, error) {
	if err := admit(ctx, name); err != nil {
		return 0, err
	}
	info, err := os.Stat(s.path(name))
	if err != nil {
		return 0, s.explain(name, err)
	}
	return info.Size(), nil
}

func (s *fileStore) Delete(ctx context.Context, name string) error {
	if err := admit(ctx, name); err != nil {
		return err
	}
	path := s.path(name)
	s.open.forget(path) // Windows removes no open file
	isRead := func() bool {
		s.open.forget(path)
		return s.open.countReader(path, 0) > 0
	}
	if s.spares.adopt(path, isRead) {
		return nil
	}
	err := os.Remove(path)
	s.open.forget(path)
	if err = s.explain(name, err); errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// entries yields the folder's files a page at a time.
func (s *fileStore) entries(ctx context.Context, prefix string) iter.Seq2[fs.DirEntry, error] {
	return func(yield func(fs.DirEntry, error) bool) {
		dir, err := os.Open(s.dir)
		if err != nil {
			yield(nil, err)
			return
		}
		defer func() { _ = dir.Close() }()
		for {
			page, err := dir.ReadDir(1024)
			if errors.Is(err, io.EOF) {
				return
			}
			if err = errors.Join(err, ctx.Err()); err != nil {
				yield(nil, err)
				return
			}
			for _, entry := range page {
				if !entry.IsDir() && strings.HasPrefix(entry.Name(), prefix) && !yield(entry, nil) {
					return
				}
			}
		}
	}
}

func (s *fileStore) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for entry, err := range s.entries(ctx, prefix) {
			if err != nil {
				yield(Object{}, err)
				return
			}
			if CheckName(entry.Name()) != nil {
				continue
			}
			switch info, err := entry.Info(); {
			case errors.Is(err, fs.ErrNotExist): // deleted meanwhile
			case err != nil:
				yield(Object{}, err)
				return
			case !yield(Object{Name: entry.Name(), Size: info.Size()}, nil):
				return
			}
		}
	}
}

func (s *fileStore) Tidy(ctx context.Context, prefix string, abandoned func(string) bool) error {
	for entry, err := range s.entries(ctx, prefix) {
		if err != nil {
			return err
		}
		name, _, unfinished := strings.Cut(entry.Name(), unfinishedMark)
		if !unfinished || !abandoned(name) {
			continue
		}
		if err := os.Remove(s.path(entry.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (s *fileStore) Close() error {
	s.open.forgetAll()
	s.spares.close()
	return nil
}

// String returns the folder as a URL.
func (s *fileStore) String() string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(s.dir), "/")}).String()
}
