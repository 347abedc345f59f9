package packs

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

const (
	// maxSharedBody is the largest body that shares a pack with others.
	maxSharedBody = 1 << 20
	// sharedPackBytes is the size at which a shared pack takes no more.
	sharedPackBytes = 4 << 20
	// maxSharedFlights bounds the shared packs that are written at once. Only one with enoughBytes
	// starts beside another: the rest wait for company, which is what keeps fsyncs and requests few.
	maxSharedFlights = 4
)

// A Mover commits a repack. Once Move has returned, its command has applied, or cannot apply after
// pending packs that are proposed later.
type Mover interface {
	Move(ctx context.Context, moves []claim.Move) error
}

// A Writer makes packs during one spell of leadership.
type Writer struct {
	m    *Manager
	ctx  context.Context
	stop context.CancelCauseFunc
	// judging is read-locked from choosing a pack's quorum to handing it out, so that Guard finds
	// every pack that the old voters alone have vouched for.
	judging      sync.RWMutex
	failedWrites atomic.Int64 // in a row

	mu           sync.Mutex // guards what follows; never held across I/O or a callback
	tasks        sync.WaitGroup
	closed       bool
	next         claim.PackID
	inUse        map[claim.PackID]int // places not yet released; 0 while the pack is being written
	waiting      []*Upload            // finished bodies that want a shared pack
	waitingBytes int64
	flights      int // goroutines in writeShared
}

// Lead begins a spell of leadership. Each term may be led once. A nil mover means no repacking.
func (m *Manager) Lead(term uint64, mover Mover) *Writer {
	w := &Writer{m: m, next: firstPack(term), inUse: map[claim.PackID]int{}}
	w.ctx, w.stop = context.WithCancelCause(m.ctx)
	m.mu.Lock()
	m.writer, w.closed = w, m.closed
	m.mu.Unlock()
	select {
	case <-m.failing: // an earlier term's
	default:
	}
	if mover != nil {
		w.spawn(func() { w.repack(mover) })
	}
	m.sweeper.surveySoon()
	return w
}

// Close fails what is unfinished, and waits for the callbacks of finished uploads. It does not wait
// for the store, so a hung disk cannot keep a node from stepping down.
func (w *Writer) Close() {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.stop(ErrClosed)
	w.tasks.Wait()
}

// spawn runs task on another goroutine. After Close, task can only report a failure, and its
// goroutine is the manager's to wait for, if anyone's.
func (w *Writer) spawn(task func()) {
	w.mu.Lock()
	closed := w.closed
	if !closed {
		w.tasks.Go(task)
	}
	w.mu.Unlock()
	if closed && !w.m.spawn(task) {
		go task()
	}
}

// Release is called once for each successful Finish, when the command that names the place has
// applied or will never be proposed.
func (w *Writer) Release(id claim.PackID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if places := w.inUse[id]; places > 1 {
		w.inUse[id] = places - 1
	} else if places == 1 {
		delete(w.inUse, id)
	}
}

// PendingPacks returns the packs that may yet be named.
func (w *Writer) PendingPacks() claim.PendingPacks {
	w.mu.Lock()
	defer w.mu.Unlock()
	pending := claim.PendingPacks{Next: w.next}
	for id := range w.inUse {
		pending.InUse = append(pending.InUse, id)
	}
	slices.SortFunc(pending.InUse, claim.PackID.Compare)
	return pending
}

func (w *Writer) beginPack() claim.PackID {
	w.mu.Lock()
	defer w.mu.Unlock()
	id := w.next
	w.next.Seq++
	w.inUse[id] = 0
	return id
}

func (w *Writer) handOut(id claim.PackID, places int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inUse[id] = places
}

// abandon gives up a pack none of whose places was handed out.
func (w *Writer) abandon(id claim.PackID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.inUse, id)
}

// share queues a finished body for the next shared pack.
func (w *Writer) share(u *Upload) {
	w.mu.Lock()
	w.waiting = append(w.waiting, u)
	w.waitingBytes += u.size
	start := w.flights == 0 || w.flights < maxSharedFlights && w.waitingBytes >= w.enoughBytes()
	var batch []*Upload
	if start {
		w.flights++
		if w.flights > 1 {
			batch = w.takeBatch()
		}
	}
	w.mu.Unlock()
	if start {
		w.spawn(func() { w.writeShared(batch) })
	}
}

// enoughBytes is the size at which a pack waits for no more company. A local file costs less than a
// request to a shared store, and smaller packs keep publishers and the disk busy at the same time.
func (w *Writer) enoughBytes() int64 {
	if w.m.cfg.Shared {
		return sharedPackBytes
	}
	return sharedPackBytes / 2
}

// takeBatch removes one pack's worth of waiting bodies. The caller holds w.mu.
func (w *Writer) takeBatch() []*Upload {
	var n int
	var bytes int64
	for ; n < min(len(w.waiting), maxPackBlobs) && bytes < sharedPackBytes; n++ {
		bytes += w.waiting[n].size
	}
	batch := slices.Clone(w.waiting[:n])
	w.waiting = slices.Delete(w.waiting, 0, n)
	w.waitingBytes -= bytes
	return batch
}

// nextBatch returns more work for a goroutine in writeShared, or nil if that is to end.
func (w *Writer) nextBatch() []*Upload {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting) == 0 || w.flights > 1 && w.waitingBytes < w.enoughBytes() {
		w.flights--
		return nil
	}
	return w.takeBatch()
}

func (w *Writer) writeShared(batch []*Upload) {
	if batch == nil {
		batch = w.nextBatch()
	}
	for ; batch != nil; batch = w.nextBatch() {
		if err := w.writePack(batch); errors.Is(err, ErrSlow) {
			w.failWaiting(err)
		}
	}
}

// failWaiting spares the bodies behind a pack that timed out from waiting as long again, one pack after another.
func (w *Writer) failWaiting(err error) {
	w.mu.Lock()
	waiting := w.waiting
	w.waiting, w.waitingBytes = nil, 0
	w.mu.Unlock()
	for _, u := range waiting {
		u.dropChunks()
		u.done(claim.Place{}, 0, err)
	}
}

func (w *Writer) writePack(batch []*Upload) error {
	entries := make([]entry, len(batch))
	offsets := make([]int64, len(batch))
	end, payload := headerSize(len(batch)), int64(0)
	for i, u := range batch {
		entries[i], offsets[i] = entry{size: u.size, tag: tagOf(u.claim)}, end
		end += framedSize(u.size)
		payload += u.size
	}
	f := w.takeOff(end + trailerSize)
	chunks := append(make([]*chunk, 0, len(batch)+2), looseChunk(encodeHeader(f.id, len(batch), entries...)))
	for i, u := range batch {
		for _, c := range u.chunks {
			c.place(f.id, offsets[i], tagOf(u.claim))
		}
		chunks = append(chunks, u.chunks...)
		u.chunks = nil
	}
	f.send(append(chunks, looseChunk(encodeTrailer(f.id, end, payload))), true)

	err := f.land(len(batch), payload)
	for i, u := range batch {
		if err != nil {
			u.done(claim.Place{}, 0, err)
		} else {
			u.done(claim.Place{Pack: f.id, Offset: offsets[i], Size: u.size}, payload, nil)
		}
	}
	return err
}
