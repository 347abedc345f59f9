package packs

import (
	"container/list"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

const (
	// WholePack is a Config.PageBytes with which one request fetches any shared pack.
	WholePack = 2 * sharedPackBytes

	maxCachedBytes = 32 << 20
	maxPageLoads   = 8

	// Each read entitles the cache to fetch fetchFactor times its bytes, and requestBytes for the
	// request that it might have made. It may be maxCachedBytes ahead.
	fetchFactor  = 8
	requestBytes = 64 << 10
)

type rangeOpener func(ctx context.Context, id claim.PackID, offset, length int64) (io.ReadCloser, error)

// A pageCache lets the neighbours in a shared pack be fetched, or decrypted, together.
type pageCache struct {
	pageBytes int64
	open      rangeOpener
	chunks    chunkPool
	loads     chan struct{} // a semaphore

	mu     sync.Mutex // guards what follows
	pages  map[pageKey]*page
	recent list.List // of the pageKey of each loaded page, the latest used first
	bytes  int64
	debt   int64 // bytes fetched that no read has earned
}

type pageKey struct {
	pack claim.PackID
	no   int64
}

type page struct {
	loaded chan struct{} // closed when chunks is complete, or the load has failed
	chunks []*chunk      // each of blockSize bytes, but the last
	entry  *list.Element
}

func newPageCache(pageBytes int64, open rangeOpener) *pageCache {
	return &pageCache{pageBytes: pageBytes, open: open, loads: make(chan struct{}, maxPageLoads), pages: map[pageKey]*page{}}
}

// pays reports whether a read should use the cache. Reads that take one body from each of many
// packs, as of one queue among a hundred, would otherwise fetch the whole store for each queue.
func (c *pageCache) pays(id claim.PackID, offset, length int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.debt = max(0, c.debt-fetchFactor*length-requestBytes)
	return c.debt <= maxCachedBytes || c.pages[pageKey{id, offset / c.pageBytes}] != nil
}

func (c *pageCache) read(ctx context.Context, id claim.PackID, offset int64) io.ReadCloser {
	return &pageReader{cache: c, ctx: ctx, id: id, offset: offset}
}

type pageReader struct {
	cache  *pageCache
	ctx    context.Context
	id     claim.PackID
	offset int64
}

func (r *pageReader) Read(p []byte) (int, error) {
	within := r.offset % r.cache.pageBytes
	c, err := r.cache.chunk(r.ctx, pageKey{r.id, r.offset / r.cache.pageBytes}, int(within/blockSize))
	if err != nil {
		return 0, err
	}
	defer c.release()
	within %= blockSize
	if within >= int64(len(c.data)) {
		return 0, io.EOF
	}
	n := copy(p, c.data[within:])
	r.offset += int64(n)
	return n, nil
}

func (r *pageReader) Close() error { return nil }

// chunk returns a page's i-th chunk, retained. One caller loads a page while the others wait.
func (c *pageCache) chunk(ctx context.Context, key pageKey, i int) (*chunk, error) {
	for {
		c.mu.Lock()
		p := c.pages[key]
		switch {
		case p == nil:
			p = &page{loaded: make(chan struct{})}
			c.pages[key] = p
			c.mu.Unlock()
			chunks, err := c.fetch(ctx, key)
			return c.install(key, p, chunks, i, err)
		case p.entry != nil:
			defer c.mu.Unlock()
			c.recent.MoveToFront(p.entry)
			return p.retain(i)
		}
		c.mu.Unlock()
		select {
		case <-p.loaded:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (p *page) retain(i int) (*chunk, error) {
	if i >= len(p.chunks) {
		return nil, io.EOF
	}
	p.chunks[i].users.Add(1)
	return p.chunks[i], nil
}

func (c *pageCache) fetch(ctx context.Context, key pageKey) ([]*chunk, error) {
	select {
	case c.loads <- struct{}{}:
		defer func() { <-c.loads }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	src, err := c.open(ctx, key.pack, key.no*c.pageBytes, c.pageBytes)
	if err != nil {
		return nil, notWrappedEOF(err)
	}
	defer func() { _ = src.Close() }()
	var chunks []*chunk
	for left := c.pageBytes; left > 0 && err == nil; left -= blockSize {
		var n int
		next := c.chunks.get(blockSize)
		n, err = readFull(src, next.data[:min(left, blockSize)])
		next.data = next.data[:n]
		if n < blockSize/2 { // a small pack must not cost a whole chunk
			small := c.chunks.get(max(n, 1))
			small.data = append(small.data, next.data...)
			next.release()
			next = small
		}
		chunks = append(chunks, next)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return chunks, err
}

func (c *pageCache) install(key pageKey, p *page, chunks []*chunk, i int, err error) (*chunk, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(p.loaded)
	if err != nil {
		delete(c.pages, key)
		return nil, err
	}
	p.chunks, p.entry = chunks, c.recent.PushFront(key)
	for _, each := range chunks {
		c.bytes += each.cost()
		c.debt += int64(len(each.data))
	}
	for c.bytes > maxCachedBytes && c.recent.Len() > 1 {
		oldest, _ := c.recent.Back().Value.(pageKey)
		c.evict(oldest)
	}
	return p.retain(i)
}

func (c *pageCache) evict(key pageKey) {
	p := c.pages[key]
	if p == nil || p.entry == nil {
		return
	}
	delete(c.pages, key)
	c.recent.Remove(p.entry)
	for _, each := range p.chunks {
		c.bytes -= each.cost()
		each.release()
	}
}

// forget drops a pack's pages. Only a shared pack, or one as small, has any.
func (c *pageCache) forget(id claim.PackID) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for no := int64(0); no*c.pageBytes < WholePack; no++ {
		c.evict(pageKey{id, no})
	}
}
