package client

import (
	"context"
	"sync"
	"sync/atomic"
)

// A workerPool is the goroutines that run a subscriber's handlers. Go cannot stop a handler that ignores its
// context, so the pool can leave a worker behind, and no longer waits for it.
type workerPool struct {
	work       func(*worker)
	leftBehind *atomic.Int64   // counts the workers that are still running, of this pool and of earlier ones
	finished   context.Context // ends when no worker is left in the pool
	finish     context.CancelFunc

	mu      sync.Mutex
	workers map[*worker]struct{}
}

type worker struct {
	left atomic.Bool // it must take no more work
}

func (p *workerPool) start(size int) {
	p.finished, p.finish = context.WithCancel(context.Background())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.workers = make(map[*worker]struct{}, size)
	for range size {
		p.spawn()
	}
}

// spawn and remove need the lock.
func (p *workerPool) spawn() {
	w := new(worker)
	p.workers[w] = struct{}{}
	go p.run(w)
}

func (p *workerPool) remove(w *worker) {
	delete(p.workers, w)
	if len(p.workers) == 0 {
		p.finish()
	}
}

func (p *workerPool) run(w *worker) {
	returned := false
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if w.left.Load() {
			p.leftBehind.Add(-1)
			return
		}
		if !returned { // a handler has ended the goroutine
			p.spawn()
		}
		p.remove(w)
	}()
	p.work(w)
	returned = true
}

// replace leaves w behind, and starts another worker in its place.
func (p *workerPool) replace(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, ok := p.workers[w]; ok {
		p.spawn()
		p.leave(w)
	}
}

// leaveAll first tells announce how many workers there are, if any.
func (p *workerPool) leaveAll(announce func(count int)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.workers) > 0 {
		announce(len(p.workers))
	}
	for w := range p.workers {
		p.leave(w)
	}
}

func (p *workerPool) leave(w *worker) {
	w.left.Store(true)
	p.leftBehind.Add(1)
	p.remove(w)
}
