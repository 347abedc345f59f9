package link

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

const (
	// copyBelow is the body size under which a copy into the batch is cheaper than a vector of its own.
	copyBelow = 8 << 10
	// keepBuffer is the largest batch buffer that is kept for reuse.
	keepBuffer = 1 << 20
	// streamAhead is how much of a streamed message may be queued before its sender waits.
	streamAhead = 2 * wire.DefaultFrameMax
)

// A writer batches frames: all that is queued during one write goes out in the next, with no timer.
// Queueing blocks only for a streamed message. Otherwise the callers' windows bound the queue.
type writer struct {
	socket   net.Conn
	timeout  time.Duration // for one write, or 0
	frameMax int           // fixed during the handshake
	opened   atomic.Bool   // heartbeats may be sent
	gathers  bool          // see Conn.Gather
	wake     chan struct{}
	quit     func()
	running  sync.WaitGroup

	writing sync.Mutex // held during a write, and taken before mu
	spare   []byte     // the last batch, for reuse
	err     error      // the first failure to write

	mu      sync.Mutex
	vectors net.Buffers // what precedes buf[cut:]: earlier parts of buf, and large bodies
	buf     []byte
	cut     int
	ackAt   int // where in buf a cumulative ack starts, if it is the last frame
	ackEnd  int
}

func startWriter(socket net.Conn, heartbeat, timeout time.Duration) *writer {
	stopped := make(chan struct{})
	w := &writer{
		socket: socket, timeout: timeout, frameMax: wire.DefaultFrameMax,
		wake: make(chan struct{}, 1), quit: sync.OnceFunc(func() { close(stopped) }),
	}
	w.running.Go(func() { w.run(stopped, heartbeat) })
	return w
}

// stop waits for the goroutine. The caller has closed the socket.
func (w *writer) stop() {
	w.quit()
	w.running.Wait()
}

func (w *writer) run(stopped <-chan struct{}, heartbeat time.Duration) {
	ticks := time.Tick(heartbeat) // nil without heartbeats
	for {
		select {
		case <-stopped:
			return
		case <-ticks:
			if w.opened.Load() {
				w.raw(string(wire.AppendHeartbeat(nil)))
			}
		case <-w.wake:
			if w.flush() != nil {
				// The socket stays open: the broker's reason may be waiting there, and then the read fails too.
				return
			}
		}
	}
}

// flush writes the batch, while the next one gathers.
func (w *writer) flush() error {
	w.writing.Lock()
	defer w.writing.Unlock()
	w.mu.Lock()
	vectors, buf, cut := w.vectors, w.buf, w.cut
	w.vectors, w.buf, w.cut, w.ackEnd = nil, w.spare[:0], 0, 0
	w.mu.Unlock()

	w.spare = nil
	if cap(buf) <= keepBuffer {
		w.spare = buf
	}
	if w.err == nil && w.timeout > 0 {
		w.err = w.socket.SetWriteDeadline(time.Now().Add(w.timeout))
	}
	switch {
	case w.err != nil:
	case len(vectors) > 0:
		all := append(vectors, buf[cut:]) // a variable of its own, as WriteTo moves it to the heap
		_, w.err = all.WriteTo(w.socket)
	case len(buf) > 0:
		_, w.err = w.socket.Write(buf)
	}
	return w.err
}

func (w *writer) unlockAndWake() {
	w.mu.Unlock()
	wakeup.Signal(w.wake)
}

func (w *writer) raw(bytes string) {
	w.mu.Lock()
	defer w.unlockAndWake()
	w.buf = append(w.buf, bytes...)
}

// method queues m and any publishes with nothing between them.
func (w *writer) method(m wire.Method, publishes ...Publish) {
	on := uint16(channel)
	if wire.IDOf(m).Class() == wire.IDConnectionStart.Class() {
		on = 0
	}
	w.mu.Lock()
	defer w.unlockAndWake()
	w.buf = wire.AppendMethod(w.buf, on, m)
	for i := range publishes {
		w.appendPublish(&publishes[i])
	}
}

// ack queues an ack. If it is cumulative, it replaces such an ack at the end of the batch.
func (w *writer) ack(tag uint64, cumulative bool) {
	w.mu.Lock()
	defer w.unlockAndWake()
	m := wire.BasicAck{DeliveryTag: tag, Multiple: cumulative && w.ackEnd > 0 && w.ackEnd == len(w.buf)}
	if m.Multiple {
		w.buf = w.buf[:w.ackAt]
	}
	start := len(w.buf)
	w.buf = m.Append(w.buf, channel)
	if cumulative {
		w.ackAt, w.ackEnd = start, len(w.buf)
	}
}

func (w *writer) publish(p *Publish) {
	w.mu.Lock()
	defer w.unlockAndWake()
	w.appendPublish(p)
}

func (w *writer) appendPublish(p *Publish) {
	m := wire.BasicPublish{Exchange: p.Exchange, RoutingKey: p.Key, Mandatory: p.Mandatory}
	w.buf = wire.AppendHeader(m.Append(w.buf, channel), channel, uint64(len(p.Body)), p.Properties)
	if len(p.Body) < copyBelow {
		w.buf = wire.AppendBody(w.buf, channel, p.Body, w.frameMax)
		return
	}
	for part := range slices.Chunk(p.Body, w.frameMax-wire.FrameOverhead) {
		w.buf = wire.AppendFrameHead(w.buf, wire.FrameBody, channel, len(part))
		w.vectors, w.cut = append(w.vectors, w.buf[w.cut:], part), len(w.buf)
		w.buf = wire.AppendFrameEnd(w.buf)
	}
}

// begin queues the method and the header of a streamed message.
func (w *writer) begin(m *wire.BasicPublish, size uint64, properties []byte) error {
	w.mu.Lock()
	w.buf = wire.AppendHeader(m.Append(w.buf, channel), channel, size, properties)
	return w.unlockAndPace()
}

// A bodyWriter queues the body of a streamed message.
type bodyWriter struct{ *writer }

func (w bodyWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	w.buf = wire.AppendBody(w.buf, channel, p, w.frameMax)
	if err := w.unlockAndPace(); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *writer) unlockAndPace() error {
	full := len(w.buf) >= streamAhead
	w.mu.Unlock()
	if full {
		return w.flush()
	}
	if !w.gathers {
		wakeup.Signal(w.wake)
	}
	return nil
}
