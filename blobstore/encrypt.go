package blobstore

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"filippo.io/age"
)

const (
	// ageChunk is the number of bytes that age authenticates together, and ageOverhead what it adds to them.
	ageChunk    = 64 << 10
	ageOverhead = 16
	// ageSlack is more than the header of any object that Encrypt writes.
	ageSlack = 1 << 10

	longRead    = 2 << 20
	gatherBytes = 5 * (ageChunk + ageOverhead)
)

// Encrypt wraps a store so that it holds only age files: authenticated, and readable by ranges.
// Names and sizes are not hidden. Closing the result closes store.
func Encrypt(store Store, keys *Keys) Store { return &encryptedStore{Store: store, keys: keys.keys} }

type encryptedStore struct {
	Store
	keys    keyring
	buffers sync.Pool // of *bufio.Writer
}

// sealedBound is at least the stored size of an object's first n bytes, with the chunk that holds the last.
func sealedBound(n int64) int64 {
	if n < 0 || n > math.MaxInt64/2 {
		return -1
	}
	return ageSlack + (n/ageChunk+1)*(ageChunk+ageOverhead)
}

func (s *encryptedStore) Create(ctx context.Context, name string, sizeHint int64) (Writer, error) {
	dst, err := s.Store.Create(ctx, name, sealedBound(sizeHint))
	if err != nil {
		return nil, err
	}
	return s.seal(dst)
}

func (s *encryptedStore) CreateNew(ctx context.Context, name string, sizeHint int64) (Writer, error) {
	dst, err := CreateNew(ctx, s.Store, name, sealedBound(sizeHint))
	if err != nil {
		return nil, err
	}
	return s.seal(dst)
}

func (s *encryptedStore) seal(dst Writer) (Writer, error) {
	if file, isFile := dst.(*fileWriter); isFile {
		file.overlaps = true
	}
	w := &encryptedWriter{dst: dst, buffers: &s.buffers}
	err := w.gather(func() (err error) {
		w.sealer, err = age.Encrypt(&w.out, s.keys)
		return err
	})
	if err != nil {
		dst.Abort()
		return nil, err
	}
	return w, nil
}

type encryptedWriter struct {
	dst     Writer
	sealer  io.WriteCloser
	buffers *sync.Pool
	out     struct{ *bufio.Writer } // what sealer writes to, during gather
}

// gather joins the small writes that age makes during step. The buffer is only borrowed, so a
// writer that waits for its client holds none.
func (w *encryptedWriter) gather(step func() error) error {
	buffer, ok := w.buffers.Get().(*bufio.Writer)
	if !ok {
		buffer = bufio.NewWriterSize(nil, gatherBytes)
	}
	buffer.Reset(w.dst)
	w.out.Writer = buffer
	err := step()
	if err == nil {
		err = buffer.Flush()
	}
	w.out.Writer = nil
	buffer.Reset(nil)
	w.buffers.Put(buffer)
	return err
}

func (w *encryptedWriter) Write(p []byte) (int, error) {
	if err := w.gather(func() error { _, err := w.sealer.Write(p); return err }); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *encryptedWriter) Commit() error {
	if err := w.gather(w.sealer.Close); err != nil {
		return err
	}
	return w.dst.Commit()
}

func (w *encryptedWriter) Abort() { w.dst.Abort() }

func (s *encryptedStore) Read(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	src := &sealedSource{ctx: ctx, store: s.Store, name: name, end: -1}
	if length >= 0 {
		src.end = sealedBound(offset + length)
	}
	plain, err := s.open(src, offset, length)
	if err != nil {
		_ = src.Close()
		return nil, src.blame(err)
	}
	if length >= 0 {
		plain = io.LimitReader(plain, length)
	}
	return &decryptedReader{plain: plain, src: src}, nil
}

func (s *encryptedStore) open(src *sealedSource, offset, length int64) (io.Reader, error) {
	// age's stream takes one request, where seeking takes four. But it allocates and copies each
	// chunk once more, which is the greater cost in a long read of a file.
	if _, isFile := s.Store.(*fileStore); offset < ageChunk && (!isFile || length < longRead) {
		plain, err := age.Decrypt(src, s.keys)
		if err != nil {
			return nil, err
		}
		if _, err := io.CopyN(io.Discard, plain, offset); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		return plain, nil
	}
	size, err := s.Size(src.ctx, src.name)
	if err != nil {
		src.err = err
		return nil, err
	}
	src.probing = true
	plain, size, err := age.DecryptReaderAt(src, size, s.keys)
	src.probing = false
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(plain, offset, max(size-offset, 0)), nil
}

type decryptedReader struct {
	plain io.Reader
	src   *sealedSource
}

func (r *decryptedReader) Read(p []byte) (int, error) {
	n, err := r.plain.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped io.EOF is a failure
		err = r.src.blame(err)
	}
	return n, err
}

func (r *decryptedReader) Close() error { return r.src.Close() }

// A sealedSource serves age's reads from as few requests as it can, for one goroutine.
type sealedSource struct {
	ctx     context.Context
	store   Store
	name    string
	end     int64 // nothing past it will be wanted; -1 if unknown
	probing bool  // reads are of the header and the last chunk, and none follows another

	body io.ReadCloser
	pos  int64
	err  error // the store's
}

// blame tells the store's failures from the object's. age alone cannot: it takes a broken
// connection for the end of the file.
func (s *sealedSource) blame(err error) error {
	switch {
	case s.err != nil:
		return s.err
	case errors.Is(err, ErrNoKey):
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return fmt.Errorf("%s: %w: %.200s", s.name, ErrDamaged, err.Error())
}

func (s *sealedSource) Read(p []byte) (int, error) {
	if s.err == nil && s.body == nil {
		length := int64(-1)
		if s.probing {
			length = int64(len(p))
		} else if s.end >= 0 {
			length = max(s.end-s.pos, 0)
		}
		s.body, s.err = s.store.Read(s.ctx, s.name, s.pos, length)
	}
	if s.err != nil {
		return 0, s.err
	}
	n, err := s.body.Read(p)
	s.pos += int64(n)
	if err != io.EOF { // a wrapped io.EOF is a failure
		s.err = err
	}
	return n, err
}

func (s *sealedSource) ReadAt(p []byte, offset int64) (int, error) {
	if offset != s.pos {
		_ = s.Close()
		s.pos = offset
	}
	if s.probing {
		defer s.Close()
	}
	return io.ReadFull(s, p)
}

func (s *sealedSource) Close() error {
	body := s.body
	s.body = nil
	if body == nil {
		return nil
	}
	return body.Close()
}
