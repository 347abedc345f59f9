package packs

import (
	"context"
	"io"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// gatherBelow is the size under which copying a chunk is cheaper than a write of its own.
	gatherBelow = 32 << 10
)

// A lane carries a pack to one destination, on a goroutine of its own. flight.mu guards its state.
type lane struct {
	f       *flight
	ctx     context.Context
	cancel  context.CancelCauseFunc
	account *gauge // is charged for the chunks in the queue
	wake    chan struct{}

	queue   []*chunk
	last    bool // nothing will follow the queue
	backlog int64
	written int64
	durable bool
	err     error
}

// startLane runs carry on a new lane. The caller holds f.mu.
func (f *flight) startLane(account *gauge, carry func(*lane) error) *lane {
	l := &lane{f: f, account: account, wake: make(chan struct{}, 1)}
	l.ctx, l.cancel = context.WithCancelCause(f.ctx)
	f.running++
	started := f.w.m.spawn(func() {
		err := carry(l)
		f.mu.Lock()
		defer f.mu.Unlock()
		l.end(err)
	})
	if !started {
		l.end(ErrClosed)
	}
	return l
}

func (l *lane) isAlive() bool { return l.durable || l.ctx.Err() == nil }

func (l *lane) end(err error) {
	if cause := context.Cause(l.ctx); err != nil && cause != nil {
		err = cause
	}
	l.durable, l.err = err == nil, err
	l.cancel(err)
	for _, c := range l.queue {
		c.release()
	}
	l.account.add(-l.backlog)
	l.queue, l.backlog = nil, 0
	l.f.running--
	l.f.endIfIdle()
	wakeup.Signal(l.f.changed)
}

// enqueue takes chunks whose cost is already on the lane's account. The caller holds flight.mu.
func (l *lane) enqueue(chunks []*chunk, cost int64, last bool) {
	if l.ctx.Err() != nil {
		l.account.add(-cost)
		return
	}
	for _, c := range chunks {
		c.users.Add(1)
	}
	l.queue = append(l.queue, chunks...)
	l.backlog += cost
	l.last = last
	wakeup.Signal(l.wake)
}

// pump writes the queue to a destination as it fills, and commits.
func (l *lane) pump(create func() (blobstore.Writer, error)) error {
	dst, err := create()
	if err != nil {
		return err
	}
	defer dst.Abort()
	for {
		l.f.mu.Lock()
		queue, last := l.queue, l.last
		l.f.mu.Unlock()
		switch {
		case l.ctx.Err() != nil:
			return l.ctx.Err()
		case len(queue) > 0:
			if err := l.writeSome(dst, queue); err != nil {
				return err
			}
		case last:
			return dst.Commit()
		default:
			select {
			case <-l.wake:
			case <-l.ctx.Done():
			}
		}
	}
}

// writeSome makes one write from the head of the queue: a large chunk, or a run of small ones.
func (l *lane) writeSome(dst io.Writer, queue []*chunk) error {
	n, data := 1, queue[0].data
	if len(queue) > 1 && len(data) < gatherBelow && len(queue[1].data) < gatherBelow {
		gathered := l.f.w.m.chunks.get(blockSize)
		defer gathered.release()
		data = gathered.data
		for n = 0; n < len(queue) && len(queue[n].data) < min(gatherBelow, blockSize-len(data)); n++ {
			data = append(data, queue[n].data...)
		}
	}
	if _, err := dst.Write(data); err != nil {
		return err
	}
	var cost int64
	for _, c := range queue[:n] {
		cost += c.cost()
		c.release()
	}
	l.account.add(-cost)

	l.f.mu.Lock()
	defer l.f.mu.Unlock()
	l.queue = l.queue[n:]
	l.written += int64(len(data))
	// Waking the sender only at half the window lets each side work in runs.
	l.backlog -= cost
	if !l.last && l.backlog <= windowBytes/2 {
		wakeup.Signal(l.f.changed)
	}
	return nil
}

// copyStored sends a peer the pack from the store, after its stream was dropped or broke.
func (l *lane) copyStored(to *link) error {
	m := l.f.w.m
	src, err := m.cfg.Store.Read(l.ctx, m.name(l.f.id), 0, -1)
	if err != nil {
		return err
	}
	defer func() { _ = src.Close() }()
	dst, err := to.put(l.ctx, l.f.id, -1) // with no size, so that the peer waits for the verdict below
	if err != nil {
		return err
	}
	defer dst.Abort()
	if err := Verify(io.TeeReader(src, progressWriter{dst, l}), l.f.id); err != nil {
		return err
	}
	return dst.Commit()
}

type progressWriter struct {
	dst  io.Writer
	lane *lane
}

func (w progressWriter) Write(p []byte) (int, error) {
	n, err := w.dst.Write(p)
	w.lane.f.mu.Lock()
	defer w.lane.f.mu.Unlock()
	w.lane.written += int64(n)
	return n, err
}
