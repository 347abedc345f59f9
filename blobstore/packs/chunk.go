package packs

import (
	"context"
	"encoding/binary"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

const (
	minChunkShift = 9
	chunkClasses  = 10 // 512 bytes to blockSize
)

// A chunk is a buffer that holds part of one block. One goroutine fills it; after that it is only
// read, by as many as have retained it.
type chunk struct {
	data  []byte
	home  *sync.Pool // nil for a chunk that is simply collected
	users atomic.Int32
	// endsBlock says that data ends in the plain CRC of the block that starts at blockAt in its blob.
	endsBlock bool
	blockAt   int64
}

func looseChunk(data []byte) *chunk {
	c := &chunk{data: data}
	c.users.Store(1)
	return c
}

// cost is what the chunk counts towards memory limits.
func (c *chunk) cost() int64 {
	if c.home == nil {
		return 0
	}
	return int64(cap(c.data))
}

// place completes the checksum, once it is known where the chunk's blob lies.
func (c *chunk) place(id claim.PackID, blobAt int64, owner tag) {
	if c.endsBlock {
		sum := c.data[len(c.data)-sumSize:]
		binary.BigEndian.PutUint32(sum, bind(binary.BigEndian.Uint32(sum), id, blobAt+c.blockAt, owner))
	}
}

func (c *chunk) release() {
	if c.users.Add(-1) == 0 && c.home != nil {
		c.home.Put(c)
	}
}

// A chunkPool recycles chunks whose sizes are powers of two, plus room for a checksum.
type chunkPool [chunkClasses]sync.Pool

func chunkClass(size int) int { return max(bits.Len(uint(size-1)), minChunkShift) - minChunkShift }

func chunkCost(size int) int64 { return 1<<(chunkClass(size)+minChunkShift) + sumSize }

// get returns an empty chunk for 1 to blockSize bytes.
func (p *chunkPool) get(size int) *chunk {
	home := &p[chunkClass(size)]
	c, ok := home.Get().(*chunk)
	if !ok {
		c = &chunk{data: make([]byte, 0, chunkCost(size)), home: home}
	}
	c.data, c.endsBlock = c.data[:0], false
	c.users.Store(1)
	return c
}

// A gauge bounds a quantity. It admits any amount while it is under its limit, so that large
// requests cannot be starved by small ones.
type gauge struct {
	limit int64

	mu    sync.Mutex
	level int64
	fell  chan struct{} // closed when level falls under limit; nil while no one waits
}

// add changes the level whatever the limit.
func (g *gauge) add(n int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.level += n
	if g.fell != nil && g.level < g.limit {
		close(g.fell)
		g.fell = nil
	}
}

// try adds n if there is room. If not, it returns a channel that closes when there may be.
func (g *gauge) try(n int64) <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.level < g.limit {
		g.level += n
		return nil
	}
	if g.fell == nil {
		g.fell = make(chan struct{})
	}
	return g.fell
}

// acquire adds n as soon as there is room, or fails with ErrSlow.
func (g *gauge) acquire(ctx context.Context, n int64, patience time.Duration) error {
	fell := g.try(n)
	if fell == nil {
		return nil
	}
	deadline := time.NewTimer(patience)
	defer deadline.Stop()
	for ; fell != nil; fell = g.try(n) {
		select {
		case <-fell:
		case <-deadline.C:
			return ErrSlow
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
