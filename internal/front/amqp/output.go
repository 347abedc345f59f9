package amqp

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/queue"
)

const (
	// maxOutputBytes is the backlog at which a client that does not read is no longer read either.
	// Deliveries stop well before it, so only answers to the client's own requests reach it.
	maxOutputBytes = 4 << 20
	// maxOfferBytes bounds what the reader writes itself, since the leader may be waiting to queue more.
	maxOfferBytes = 16 << 10
	// A connection that is ending has drainTimeout to take what is queued, and then up to
	// goodbyeTimeout to take the last frame.
	drainTimeout   = time.Second
	goodbyeTimeout = 2 * time.Second
)

// A batch is output that is written in one go.
type batch struct {
	frames     []byte
	blobs      []blobDelivery
	blobWeight int
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// A blobDelivery is a message whose body is in a pack. frames[start:end] are its method and header.
type blobDelivery struct {
	blob       session.Body
	kind       session.DeliveryKind
	channel    uint16
	start, end int
}

// addBlob gives a body a weight, although it takes no memory, so that a slow consumer cannot hoard them.
func (b *batch) addBlob(d blobDelivery) {
	b.blobs = append(b.blobs, d)
	b.blobWeight += queue.PackedBodyWeight(d.blob.Size())
}

func (b *batch) weight() int { return len(b.frames) + b.blobWeight }

func (b *batch) recycle() {
	if cap(b.frames) <= 2*session.MaxBacklog {
		clear(b.blobs)
		*b = batch{frames: b.frames[:0], blobs: b.blobs[:0]}
		batches.Put(b)
	}
}

// An output is the queue in front of a connection's writer. Any goroutine may add to it, and none waits for the client.
type output struct {
	writer   writer
	frameMax int // fixed before the first delivery
	backlog  atomic.Int64
	wake     chan struct{}
	drained  chan struct{} // signalled after each batch
	done     chan struct{}
	abort    context.CancelFunc

	mu      sync.Mutex
	queued  *batch // nil while there is nothing, so an idle connection holds no buffer
	counted int    // the part of queued's weight that is in backlog
	full    bool   // the leader may be holding deliveries back
	resume  func()
	corked  bool // the reader will see to what is queued
	failed  bool
	ending  bool
}

func newOutput(socket net.Conn, fail func(error)) *output {
	o := &output{wake: make(chan struct{}, 1), drained: make(chan struct{}, 1), done: make(chan struct{})}
	o.writer.init(socket)
	ctx, abort := context.WithCancel(context.Background())
	o.abort = abort
	go o.run(ctx, fail)
	return o
}

// open readies the output for deliveries. resume is called when a full backlog has fallen.
func (o *output) open(frameMax int, resume func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.frameMax, o.resume = frameMax, resume
}

func (o *output) Backlog() int { return int(o.backlog.Load()) }

// begin returns the batch to add to. The caller must call end.
func (o *output) begin() *batch {
	o.mu.Lock()
	if o.queued == nil {
		o.queued = batches.Get().(*batch)
		if !o.corked {
			wakeup.Signal(o.wake)
		}
	}
	return o.queued
}

func (o *output) end() {
	weight := o.queued.weight()
	if o.backlog.Add(int64(weight-o.counted)) >= session.MaxBacklog {
		o.full = true
	}
	o.counted = weight
	o.mu.Unlock()
}

func (o *output) send(channel uint16, m wire.Method) {
	b := o.begin()
	defer o.end()
	b.frames = wire.AppendMethod(b.frames, channel, m)
}

// cork holds an idle writer back until uncork. Both are for the reader, which so answers an ack
// with the next delivery itself: waking another thread would take as long as the rest of the work.
func (o *output) cork() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.corked = o.Backlog() == 0 && !o.failed
}

func (o *output) uncork() {
	o.mu.Lock()
	defer o.mu.Unlock()
	b, corked := o.queued, o.corked
	o.corked = false
	if !corked || b == nil {
		return
	}
	if len(b.blobs) == 0 && len(b.frames) <= maxOfferBytes {
		n := o.writer.offer(b.frames)
		b.frames = b.frames[:copy(b.frames, b.frames[n:])]
		o.counted -= n
		o.backlog.Add(int64(-n))
	}
	if b.weight() > 0 {
		wakeup.Signal(o.wake)
		return
	}
	o.queued = nil
	b.recycle()
}

func (o *output) heartbeat() error { return o.writer.heartbeat() }

// probe queues a heartbeat, unless there is other output to find out whether the client is still there.
func (o *output) probe() {
	if o.Backlog() == 0 {
		b := o.begin()
		defer o.end()
		b.frames = wire.AppendHeartbeat(b.frames)
	}
}

// awaitRoom is for the reader.
func (o *output) awaitRoom(ctx context.Context) error {
	for o.Backlog() > maxOutputBytes {
		select {
		case <-o.drained:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// run is the writer. After a failure it sends nothing more: a confirm, say, must not follow a return that was left out.
func (o *output) run(ctx context.Context, fail func(error)) {
	defer close(o.done)
	var err error
	for ending := false; !ending; {
		<-o.wake
		o.mu.Lock()
		b, frameMax := o.queued, o.frameMax
		o.queued, o.counted, o.corked, ending = nil, 0, false, o.ending
		o.mu.Unlock()
		if b == nil {
			continue
		}
		if err == nil {
			if err = o.writer.write(ctx, b, frameMax); err != nil {
				o.mu.Lock()
				o.failed = true
				o.mu.Unlock()
				fail(err)
			}
		}
		o.retire(b, err == nil)
	}
}

func (o *output) retire(b *batch, sent bool) {
	for _, d := range b.blobs {
		d.blob.Close()
	}
	o.mu.Lock()
	resume := o.resume
	if o.backlog.Add(-int64(b.weight())) < session.MaxBacklog && o.full && sent {
		o.full = false
	} else {
		resume = nil
	}
	o.mu.Unlock()
	b.recycle()
	wakeup.Signal(o.drained)
	if resume != nil {
		resume()
	}
}

// finish stops the writer, and sends the connection's last frame. Nothing may be queued after it.
func (o *output) finish(last []byte) {
	defer o.abort()
	_ = o.writer.socket.SetWriteDeadline(time.Now().Add(drainTimeout + goodbyeTimeout))
	if last == nil {
		o.abort()
	}
	defer time.AfterFunc(drainTimeout, o.abort).Stop()
	o.mu.Lock()
	o.ending = true
	o.mu.Unlock()
	wakeup.Signal(o.wake)
	<-o.done
	o.writer.finish(last)
}
