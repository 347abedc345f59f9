package client

import (
	"context"
	"sync"
	"sync/atomic"
)

// A crew is the goroutines that run a shift's handlers. Go cannot stop a handler that ignores its
// context, so a crew can leave a worker behind, and no longer waits for it.
type crew struct {
	work       func(*worker)
	leftBehind *atomic.Int64   // counts the workers that are still running, of this crew and of earlier ones
	finished   context.Context // ends when no worker is left in the crew
	finish     context.CancelFunc

	mu      sync.Mutex
	workers map[*worker]struct{}
}

type worker struct {
	left atomic.Bool // it must take no more work
}

func (c *crew) start(size int) {
	c.finished, c.finish = context.WithCancel(context.Background())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.workers = make(map[*worker]struct{}, size)
	for range size {
		c.hire()
	}
}

// hire and remove need the lock.
func (c *crew) hire() {
	w := new(worker)
	c.workers[w] = struct{}{}
	go c.run(w)
}

func (c *crew) remove(w *worker) {
	delete(c.workers, w)
	if len(c.workers) == 0 {
		c.finish()
	}
}

func (c *crew) run(w *worker) {
	returned := false
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if w.left.Load() {
			c.leftBehind.Add(-1)
			return
		}
		if !returned { // a handler has ended the goroutine
			c.hire()
		}
		c.remove(w)
	}()
	c.work(w)
	returned = true
}

// replace leaves w behind, and starts another worker in its place.
func (c *crew) replace(w *worker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.workers[w]; ok {
		c.hire()
		c.leave(w)
	}
}

// leaveAll first tells announce how many workers there are, if any.
func (c *crew) leaveAll(announce func(count int)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.workers) > 0 {
		announce(len(c.workers))
	}
	for w := range c.workers {
		c.leave(w)
	}
}

func (c *crew) leave(w *worker) {
	w.left.Store(true)
	c.leftBehind.Add(1)
	c.remove(w)
}
