package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

const (
	partsInMemory = 8
	partsInFlight = 3
	// headBytes keeps a marker or a stamp off the local disk, which may be full just when packs are to be deleted.
	headBytes = 4 << 10
	// maxPartBytes is under the limit of every service.
	maxPartBytes = 2 << 30
	// abortTime is short, because a node that is stopping waits for it. Tidy finishes the job.
	abortTime = 3 * time.Second
	// partGrace is how long Abort lets the parts in flight go on, unless the writer's context ends.
	partGrace = 20 * time.Second
)

// An Upload is one object on its way to a service: either Whole, or Begin, Parts and Complete.
type Upload interface {
	Whole(ctx context.Context, body *io.SectionReader) error
	Begin(ctx context.Context) error
	// Part may be called for several parts at once. They count from 0.
	Part(ctx context.Context, n int, body *io.SectionReader) error
	Complete(ctx context.Context, parts int, size int64) error
	Abort(ctx context.Context) error
}

// A Spool cuts the objects of one store into parts. It is safe for concurrent use.
type Spool struct {
	PartBytes int64
	// MaxParts is the service's limit. Parts grow past PartBytes if the size hint needs it.
	MaxParts int

	buffers sync.Pool // of *[]byte
	lent    atomic.Int32
}

// NewWriter returns a writer that ends in upload.
func (s *Spool) NewWriter(ctx context.Context, upload Upload, sizeHint int64) blobstore.Writer {
	// One part in a hundred is spare, for what the hint leaves out.
	needed := sizeHint/int64(s.MaxParts-s.MaxParts/100) + 1
	w := &writer{spool: s, upload: upload, partBytes: min(max(s.PartBytes, needed), maxPartBytes)}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.sends.SetLimit(partsInFlight)
	return w
}

type writer struct {
	spool     *Spool
	upload    Upload
	partBytes int64
	ctx       context.Context
	cancel    context.CancelCauseFunc
	sends     errgroup.Group

	filling *part
	parts   int
	size    int64
	begun   bool // the service holds something that Abort must discard
}

func (w *writer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n, err := w.fill(rest)
		rest = rest[n:]
		if err != nil {
			w.cancel(err)
			return len(p) - len(rest), err
		}
	}
	return len(p), nil
}

// fill sends a full part only when more comes, so that an object of one part takes one request.
func (w *writer) fill(p []byte) (n int, err error) {
	if w.filling != nil && w.filling.size == w.partBytes {
		err = w.send()
	}
	if err = cmp.Or(context.Cause(w.ctx), err); err == nil && w.filling == nil {
		w.filling = w.spool.newPart(w.partBytes, blobstore.SpillDir(w.ctx))
	}
	if err != nil {
		return 0, err
	}
	n, err = w.filling.write(p[:min(int64(len(p)), w.partBytes-w.filling.size)])
	w.size += int64(n)
	return n, err
}

func (w *writer) send() error {
	if w.parts == w.spool.MaxParts {
		return fmt.Errorf("the store takes at most %d bytes of an object whose size is not declared", w.size-w.filling.size)
	}
	if !w.begun {
		if err := w.upload.Begin(w.ctx); err != nil {
			return err
		}
		w.begun = true
	}
	n, full := w.parts, w.filling
	w.parts, w.filling = n+1, nil
	w.sends.Go(func() error {
		err := w.upload.Part(w.ctx, n, full.reader())
		full.discard(err == nil)
		if err != nil {
			w.cancel(err)
		}
		return err
	})
	return nil
}

func (w *writer) Commit() error {
	if err := context.Cause(w.ctx); err != nil {
		return err
	}
	if !w.begun {
		only := cmp.Or(w.filling, &part{})
		w.filling = nil
		err := w.upload.Whole(w.ctx, only.reader())
		only.discard(err == nil)
		return err
	}
	if err := errors.Join(w.send(), w.sends.Wait()); err != nil {
		return err
	}
	if err := w.upload.Complete(w.ctx, w.parts, w.size); err != nil {
		return err
	}
	w.begun = false
	return nil
}

func (w *writer) Abort() {
	// A server may yet store a part whose request was broken off, and do so after the abort.
	impatience := time.AfterFunc(partGrace, func() { w.cancel(nil) })
	_ = w.sends.Wait()
	impatience.Stop()
	w.cancel(nil)
	if w.filling != nil {
		w.filling.discard(true)
		w.filling = nil
	}
	if w.begun {
		w.begun = false
		ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), abortTime)
		defer cancel()
		_ = w.upload.Abort(ctx)
	}
}

// A part is in one of the spool's buffers. If none is free it begins in head, and moves to a file when it outgrows that.
type part struct {
	spool *Spool
	buf   *[]byte

	head     []byte
	spillDir string
	file     *os.File

	size int64
}

func (s *Spool) newPart(capacity int64, spillDir string) *part {
	if s.lent.Add(1) <= partsInMemory && capacity == s.PartBytes {
		buf, ok := s.buffers.Get().(*[]byte)
		if !ok {
			buf = new(make([]byte, capacity))
		}
		return &part{spool: s, buf: buf}
	}
	s.lent.Add(-1)
	return &part{spillDir: spillDir}
}

func (p *part) write(data []byte) (n int, err error) {
	switch {
	case p.buf != nil:
		n = copy((*p.buf)[p.size:], data)
	case p.file == nil && len(p.head)+len(data) <= headBytes:
		p.head, n = append(p.head, data...), len(data)
	default:
		if n, err = p.spill(data); err != nil {
			err = fmt.Errorf("no room for another upload: %w", err)
		}
	}
	p.size += int64(n)
	return n, err
}

func (p *part) spill(data []byte) (n int, err error) {
	if p.file == nil {
		p.file, err = os.CreateTemp(p.spillDir, blobstore.SpillPrefix)
		if err != nil {
			return 0, err
		}
		_ = os.Remove(p.file.Name()) // so that a crash leaves nothing, on the systems that allow it
		if _, err := p.file.Write(p.head); err != nil {
			return 0, err
		}
	}
	return p.file.Write(data)
}

func (p *part) reader() *io.SectionReader {
	var src io.ReaderAt = bytes.NewReader(p.head)
	if p.file != nil {
		src = p.file
	} else if p.buf != nil {
		src = bytes.NewReader(*p.buf)
	}
	return io.NewSectionReader(src, 0, p.size)
}

// discard frees the part. After a failed request net/http may still read the buffer, so it is not reused.
func (p *part) discard(reuse bool) {
	if p.file != nil {
		_ = p.file.Close()
		_ = os.Remove(p.file.Name())
	}
	if p.buf != nil {
		if reuse {
			p.spool.buffers.Put(p.buf)
		}
		p.spool.lent.Add(-1)
	}
}
