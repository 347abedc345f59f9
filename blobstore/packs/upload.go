package packs

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

var errEnded = errors.New("the upload has ended")

// An Upload takes one body. It belongs to one goroutine, which must end it with Finish or Abort.
type Upload struct {
	w        *Writer
	ctx      context.Context
	claim    claim.ID
	declared int64 // -1 if unknown
	size     int64
	crc      uint32   // of the block being filled
	chunks   []*chunk // not yet sent
	held     int64    // their share of Manager.held
	stream   *flight  // nil while the body may still share a pack
	err      error
	done     func(claim.Place, int64, error)
}

// Begin starts the body of a claim. Its size is -1 if that is unknown. The context bounds the waits of
// Write; once Finish is called it no longer matters.
func (w *Writer) Begin(ctx context.Context, id claim.ID, size int64) (*Upload, error) {
	if err := context.Cause(w.ctx); err != nil {
		return nil, err
	}
	return &Upload{w: w, ctx: ctx, claim: id, declared: size}, nil
}

// Write adds to the body. It blocks while the store is behind, for at most Config.Patience at a time.
// After an error the upload holds nothing, and Finish reports that error.
func (u *Upload) Write(p []byte) (int, error) {
	if u.err == nil && u.declared >= 0 && int64(len(p)) > u.declared-u.size {
		u.fail(fmt.Errorf("the body is longer than the %d bytes declared", u.declared))
	}
	written := 0
	for u.err == nil && written < len(p) {
		n, err := u.fill(p[written:])
		written += n
		if err != nil {
			u.fail(err)
		}
	}
	return written, u.err
}

// fill copies as much of p as fits in one chunk.
func (u *Upload) fill(p []byte) (int, error) {
	m := u.w.m
	if err := context.Cause(u.w.ctx); err != nil {
		return 0, err
	}
	mayHold := true
	if u.room() == 0 {
		// Chunks double with what has come, so small writes do not make many.
		want := min(max(int64(len(p)), u.size), blockSize-u.size%blockSize)
		if u.declared >= 0 {
			want = min(want, u.declared-u.size)
		}
		cost := chunkCost(int(want))
		if err := m.buffered.acquire(u.ctx, cost, m.cfg.Patience); err != nil {
			return 0, err
		}
		u.chunks = append(u.chunks, m.chunks.get(int(want)))
		mayHold = m.held.try(cost) == nil
		if mayHold {
			u.held += cost
		}
	}
	tail := u.chunks[len(u.chunks)-1]
	p = p[:min(len(p), u.room())]
	tail.data = append(tail.data, p...)
	u.crc = crc32.Update(u.crc, castagnoli, p)
	u.size += int64(len(p))
	if u.size%blockSize == 0 {
		u.endBlock()
	}

	large := u.stream != nil || max(u.size, u.declared) > maxSharedBody
	whole := u.size == u.declared // Finish comes next, without a wait for the client
	if large && u.room() == 0 || !mayHold && !whole {
		return len(p), u.flush()
	}
	return len(p), nil
}

// room is how much more the last chunk takes.
func (u *Upload) room() int {
	if len(u.chunks) == 0 || u.chunks[len(u.chunks)-1].endsBlock {
		return 0
	}
	tail := u.chunks[len(u.chunks)-1].data
	return min(cap(tail)-sumSize-len(tail), int(blockSize-u.size%blockSize))
}

func (u *Upload) endBlock() {
	if len(u.chunks) == 0 {
		u.chunks = append(u.chunks, looseChunk(nil))
	}
	tail := u.chunks[len(u.chunks)-1]
	tail.data = binary.BigEndian.AppendUint32(tail.data, u.crc)
	tail.endsBlock, tail.blockAt = true, (u.size-1)/blockSize*blockStride
	u.crc = 0
}

// flush sends what has come to a pack of the body's own, and waits if that has fallen behind.
func (u *Upload) flush() error {
	m := u.w.m
	if u.stream == nil {
		if err := m.landing.acquire(u.ctx, 0, m.cfg.Patience); err != nil {
			return err
		}
		if err := m.streams.acquire(u.ctx, 1, m.cfg.Patience); err != nil {
			return err
		}
		u.stream = u.w.takeOff(streamedSize(u.declared))
		u.stream.send([]*chunk{looseChunk(encodeHeader(u.stream.id, 0, entry{tag: tagOf(u.claim)}))}, false)
	}
	u.sendChunks(false)
	return u.stream.pace(u.ctx)
}

func (u *Upload) sendChunks(last bool) {
	for _, c := range u.chunks {
		c.place(u.stream.id, headerSize(0), tagOf(u.claim))
	}
	u.stream.send(u.chunks, last)
	u.chunks = u.chunks[:0]
	u.letGo()
}

// letGo notes that the chunks no longer wait for the client.
func (u *Upload) letGo() {
	u.w.m.held.add(-u.held)
	u.held = 0
}

// Finish ends the body and returns at once. done runs on another goroutine, with no lock held, when
// the body is durable or has failed. packSize is the size of all the bodies in its pack.
func (u *Upload) Finish(done func(place claim.Place, packSize int64, err error)) {
	if u.end(done) {
		u.w.share(u)
	}
}

// end is Finish, except that a body which wants a shared pack is left to the caller, as it reports.
func (u *Upload) end(done func(claim.Place, int64, error)) (wantsPack bool) {
	if u.err == nil && u.declared >= 0 && u.size != u.declared {
		u.fail(fmt.Errorf("the body has %d of the %d bytes declared", u.size, u.declared))
	}
	if err := u.err; err != nil {
		u.w.spawn(func() { done(claim.Place{}, 0, err) })
		return false
	}
	u.err, u.done = errEnded, done
	if u.size%blockSize != 0 {
		u.endBlock()
	}
	if u.stream == nil {
		u.letGo()
		return true
	}
	m, f := u.w.m, u.stream
	u.chunks = append(u.chunks, looseChunk(encodeTrailer(f.id, headerSize(0)+framedSize(u.size), u.size)))
	u.sendChunks(true)
	m.landing.add(1)
	u.w.spawn(func() {
		err := f.land(1, u.size)
		m.landing.add(-1)
		m.streams.add(-1)
		if err != nil {
			done(claim.Place{}, 0, err)
			return
		}
		done(claim.Place{Pack: f.id, Offset: headerSize(0), Size: u.size}, u.size, nil)
	})
	return false
}

// Abort discards the body. After Finish it does nothing.
func (u *Upload) Abort() {
	if u.err == nil {
		u.fail(errEnded)
	}
}

func (u *Upload) fail(err error) {
	u.err = err
	u.dropChunks()
	u.letGo()
	if u.stream != nil {
		u.stream.abort(err)
		u.w.m.streams.add(-1)
	}
}

func (u *Upload) dropChunks() {
	for _, c := range u.chunks {
		u.w.m.buffered.add(-c.cost())
		c.release()
	}
	u.chunks = nil
}
