package packs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/system/syserr"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const retryPause = 250 * time.Millisecond

// A Reader yields one body, verified block by block. It belongs to one goroutine.
type Reader struct {
	m     *Manager
	ctx   context.Context
	place claim.Place
	tag   tag
	pos   int64

	buf     *chunk
	block   []byte // the verified block in buf
	blockNo int64

	src     io.ReadCloser // nil, or positioned at the block srcNext
	srcNext int64
}

// Open returns a reader of a claim's body, with its first block already verified. The context
// covers the reader's life. Any error but ErrDamaged and ErrMissing is worth a later try.
func (m *Manager) Open(ctx context.Context, blob claim.Blob) (*Reader, error) {
	place := blob.Place
	r := &Reader{m: m, ctx: ctx, place: place, tag: tagOf(blob.ID)}
	if place.Size > 0 {
		r.buf = m.chunks.get(int(min(place.Size, blockSize)))
		if err := r.load(0); err != nil {
			_ = r.Close()
			return nil, err
		}
	}
	return r, nil
}

// Next returns the next run of the body, valid until the next call, or io.EOF at the end. Since a
// delivery that has begun cannot be taken back, it waits out an outage until the context ends.
func (r *Reader) Next() ([]byte, error) {
	run, err := r.peek(math.MaxInt64)
	r.pos += int64(len(run))
	return run, err
}

// Read implements io.Reader. It waits out an outage for Config.Patience, and may then be called again.
func (r *Reader) Read(p []byte) (int, error) {
	run, err := r.peek(r.m.cfg.Patience)
	n := copy(p, run)
	r.pos += int64(n)
	return n, err
}

// WriteTo implements io.WriterTo, which spares io.Copy its buffer.
func (r *Reader) WriteTo(w io.Writer) (int64, error) {
	var total int64
	for r.pos < r.place.Size {
		run, err := r.peek(r.m.cfg.Patience)
		if err != nil {
			return total, err
		}
		n, err := w.Write(run)
		r.pos += int64(n)
		total += int64(n)
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

// Seek implements io.Seeker. It does no I/O.
func (r *Reader) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += r.pos
	case io.SeekEnd:
		offset += r.place.Size
	}
	if offset < 0 {
		return r.pos, errors.New("seek before the start of the body")
	}
	r.pos = offset
	return offset, nil
}

// Close gives back the reader's buffer. It never fails.
func (r *Reader) Close() error {
	r.closeSource()
	if r.buf != nil {
		r.buf.release()
	}
	r.buf, r.block = nil, nil
	return nil
}

func (r *Reader) peek(patience time.Duration) ([]byte, error) {
	if r.pos >= r.place.Size {
		return nil, io.EOF
	}
	if r.buf == nil {
		return nil, errors.New("read of a closed body")
	}
	if n := r.pos / blockSize; r.block == nil || r.blockNo != n {
		began := time.Now()
		for err := r.load(n); err != nil; err = r.load(n) {
			if isFinal(err) || time.Since(began) > patience || !wakeup.Sleep(r.ctx, retryPause) {
				return nil, err
			}
		}
	}
	return r.block[r.pos%blockSize:], nil
}

func isFinal(err error) bool { return errors.Is(err, ErrDamaged) || errors.Is(err, ErrMissing) }

// load reads block n from the open source, else from the store, else from any peer.
func (r *Reader) load(n int64) error {
	r.block = nil
	if r.src != nil && r.srcNext == n && r.readBlock() == nil {
		return nil
	}
	m, id := r.m, r.place.Pack
	m.awaitArrival(r.ctx, id)
	err := r.loadFrom("", n)
	if err == nil {
		return nil
	}
	if errors.Is(err, ErrDamaged) {
		m.noteDamage(id, err)
	}
	if errors.Is(err, ErrMissing) && m.cfg.Present != nil {
		err = cmp.Or(m.cfg.Present(r.ctx), err)
	}
	peers, unseen := m.sources()
	err = cmp.Or(unseen, err)
	for _, peer := range peers {
		peerErr := r.loadFrom(peer, n)
		if peerErr == nil {
			wakeup.Signal(m.repairWanted)
			return nil
		}
		err = worse(err, peerErr)
	}
	if !isFinal(err) && r.ctx.Err() == nil {
		m.warn("a pack cannot be read for now", id, err)
	}
	return fmt.Errorf("%s: %w", m.name(id), err)
}

// awaitArrival spares the leader from sending a pack twice. A majority has it before a delivery
// begins, but this node may be the one that is a moment behind.
func (m *Manager) awaitArrival(ctx context.Context, id claim.PackID) {
	const patience = 250 * time.Millisecond
	for began := time.Now(); m.isIncoming(id) && time.Since(began) < patience && m.leader() == nil; {
		if !wakeup.Sleep(ctx, time.Millisecond) {
			return
		}
	}
}

func (r *Reader) loadFrom(peer string, n int64) error {
	r.closeSource()
	m, id := r.m, r.place.Pack
	offset, length := r.place.Offset+n*blockStride, framedSize(r.place.Size)-n*blockStride
	var src io.ReadCloser
	var err error
	paged := peer == "" && m.pages != nil && r.place.Size <= maxSharedBody && m.pages.pays(id, offset, length)
	switch {
	case peer != "":
		src, err = m.links.to(m, peer).get(r.ctx, id, offset, length)
	case paged:
		src = m.pages.read(r.ctx, id, offset)
	default:
		src, err = m.readStore(r.ctx, id, offset, length)
	}
	if err != nil {
		return classify(err)
	}
	r.src, r.srcNext = src, n
	err = r.readBlock()
	if paged && errors.Is(err, ErrDamaged) {
		// A page fails as a whole, and the damage may be a neighbour's.
		m.pages.forget(id)
		r.src, err = m.readStore(r.ctx, id, offset, length)
		if err != nil {
			return classify(err)
		}
		return r.readBlock()
	}
	return err
}

func (r *Reader) readBlock() error {
	n := r.srcNext
	offset := r.place.Offset + n*blockStride
	framed := r.buf.data[:min(r.place.Size-n*blockSize, blockSize)+sumSize]
	got, err := readFull(r.src, framed)
	if errors.Is(err, io.EOF) {
		err = cutShort(offset + int64(got))
	}
	if err == nil {
		r.block, err = checked(framed, r.place.Pack, offset, r.tag)
	}
	r.blockNo, r.srcNext = n, n+1
	if err != nil || r.srcNext*blockSize >= r.place.Size {
		r.closeSource()
	}
	return classify(err)
}

func (r *Reader) closeSource() {
	if r.src != nil {
		_ = r.src.Close() // it was only read
		r.src = nil
	}
}

// readFull is io.ReadFull, except that it keeps apart the object's end, io.EOF, and a broken
// connection's io.ErrUnexpectedEOF. Only the first is damage.
func readFull(src io.Reader, p []byte) (int, error) {
	for got := 0; got < len(p); {
		n, err := src.Read(p[got:])
		got += n
		if err != nil && got < len(p) {
			return got, notWrappedEOF(err)
		}
	}
	return len(p), nil
}

// notWrappedEOF hides an io.EOF inside another error: that is a connection's end, not an object's.
func notWrappedEOF(err error) error {
	if err != io.EOF && errors.Is(err, io.EOF) { //nolint:errorlint // the difference is the point
		return errors.New(err.Error())
	}
	return err
}

// classify turns a store's verdicts into this package's.
func classify(err error) error {
	switch {
	case errors.Is(err, blobstore.ErrNotFound):
		return ErrMissing
	case errors.Is(err, blobstore.ErrDamaged):
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return err
}

// readStore opens a range of a stored pack. A shared store is across a network, so each wait for it is bounded.
func (m *Manager) readStore(ctx context.Context, id claim.PackID, offset, length int64) (io.ReadCloser, error) {
	if !m.cfg.Shared {
		src, err := m.cfg.Store.Read(ctx, m.name(id), offset, length)
		if err != nil {
			return nil, badSector(err)
		}
		return diskReader{src}, nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	w := &watchedReader{ctx: ctx, cancel: cancel, patience: m.cfg.Patience}
	w.alarm = time.AfterFunc(w.patience, func() { cancel(ErrSlow) })
	defer w.alarm.Stop()
	var err error
	w.src, err = m.cfg.Store.Read(ctx, m.name(id), offset, length)
	if err != nil {
		defer cancel(nil)
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return w, nil
}

// badSector takes a local disk's refusal to read for damage. That is also how a file system with
// checksums of its own, such as ZFS, reports a flipped bit.
func badSector(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Op == "read" && syserr.BadDisk.Has(err) {
		return fmt.Errorf("%w: %w", blobstore.ErrDamaged, err)
	}
	return err
}

type diskReader struct{ io.ReadCloser }

func (r diskReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if err != nil {
		err = badSector(err)
	}
	return n, err
}

type watchedReader struct {
	src      io.ReadCloser
	ctx      context.Context
	cancel   context.CancelCauseFunc
	alarm    *time.Timer
	patience time.Duration
}

func (w *watchedReader) Read(p []byte) (int, error) {
	w.alarm.Reset(w.patience)
	defer w.alarm.Stop()
	n, err := w.src.Read(p)
	if err != nil {
		err = cmp.Or(context.Cause(w.ctx), err)
	}
	return n, err
}

func (w *watchedReader) Close() error {
	defer w.cancel(nil)
	return w.src.Close()
}
