package amqp

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

const (
	// Runs of a body shorter than minUncopiedBytes are copied into one write of up to about stageBytes.
	minUncopiedBytes = 32 << 10
	stageBytes       = 128 << 10
	// bodyFrameBytes divides a pack's block, which the largest frame does not, and clients read it
	// with one allocation.
	bodyFrameBytes = 64 << 10
	// storeRetry is the wait between tries at a blob store that is down.
	storeRetry = 500 * time.Millisecond
)

type vectorWriter interface {
	WriteBuffers(*net.Buffers) (int64, error)
}

// A writer puts batches on the socket, always as whole frames, so that a heartbeat or
// connection.close can come between any two writes.
type writer struct {
	socket net.Conn
	vector vectorWriter // nil if the socket has no writev

	// These belong to the output's goroutine.
	staged  *batch
	buffers net.Buffers

	mu       sync.Mutex // held during each write
	midFrame bool       // an offer was taken in part, and the next write must be the rest
	finished bool       // by the last frame or a failed write, which may have cut a frame short
}

func (w *writer) init(socket net.Conn) {
	w.socket = socket
	if _, secure := socket.(interface{ ConnectionState() tls.ConnectionState }); !secure {
		w.vector, _ = socket.(vectorWriter)
	}
}

// send writes buffers. There may be more than one only if the socket has writev.
func (w *writer) send(buffers net.Buffers) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.finished:
		return net.ErrClosed
	case len(buffers) == 1:
		_, err = w.socket.Write(buffers[0])
	default:
		_, err = w.vector.WriteBuffers(&buffers)
	}
	w.midFrame, w.finished = false, err != nil
	return err
}

func (w *writer) sendFrames(frames []byte) error {
	if len(frames) == 0 {
		return nil
	}
	w.buffers = append(w.buffers[:0], frames)
	defer clear(w.buffers)
	return w.send(w.buffers)
}

// offer writes what the socket takes at once, and returns how much that is.
func (w *writer) offer(frames []byte) (written int) {
	socket, ok := w.socket.(interface{ Offer([]byte) int })
	if !ok || !w.mu.TryLock() {
		return 0
	}
	defer w.mu.Unlock()
	if !w.finished {
		written = socket.Offer(frames)
		w.midFrame = written < len(frames)
	}
	return written
}

// heartbeat sends one unless a write is under way. It does not queue, as the queue may be waiting for the blob store.
// It skips none after other output, so that a client has most of its timeout left whenever the broker stops reading.
func (w *writer) heartbeat() (err error) {
	if !w.mu.TryLock() {
		return nil
	}
	defer w.mu.Unlock()
	if !w.midFrame && !w.finished {
		_, err = w.socket.Write(wire.AppendHeartbeat(nil))
		w.finished = err != nil
	}
	return err
}

func (w *writer) finish(last []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.finished && !w.midFrame && last != nil {
		_, _ = w.socket.Write(last) // the connection ends either way
	}
	w.finished = true
}

func (w *writer) write(ctx context.Context, b *batch, frameMax int) error {
	if len(b.blobs) == 0 {
		return w.sendFrames(b.frames)
	}
	w.staged = batches.Get().(*batch)
	defer func() { w.staged.recycle(); w.staged = nil }()
	next := 0
	for _, d := range b.blobs {
		w.stage(b.frames[next:d.start])
		if err := w.writeBlob(ctx, d, b.frames[d.start:d.end], frameMax); err != nil {
			_ = w.flush() // the messages before it are whole
			return err
		}
		next = d.end
	}
	w.stage(b.frames[next:])
	return w.flush()
}

func (w *writer) stage(frames []byte) { w.staged.frames = append(w.staged.frames, frames...) }

func (w *writer) flush() error {
	frames := w.staged.frames
	w.staged.frames = frames[:0]
	return w.sendFrames(frames)
}

func isLost(err error) bool {
	return errors.Is(err, packs.ErrDamaged) || errors.Is(err, packs.ErrMissing)
}

// writeBlob leaves a message out if its body is lost. Once a body has begun, only closing the connection takes it back.
func (w *writer) writeBlob(ctx context.Context, d blobDelivery, head []byte, frameMax int) error {
	body, err := w.open(ctx, d.blob)
	if isLost(err) && d.kind != session.Returned {
		d.blob.Damaged(err)
		if d.kind == session.Got {
			w.stage(wire.AppendMethod(nil, d.channel, &wire.BasicGetEmpty{}))
		}
		return nil
	}
	if err != nil {
		return unreadable(d.blob, err)
	}
	defer body.Close()
	w.stage(head)
	d.blob.Writing(true)
	for ctx.Err() == nil {
		run, err := body.Next()
		if errors.Is(err, io.EOF) {
			d.blob.Writing(false)
			return nil
		}
		if err != nil {
			return unreadable(d.blob, err)
		}
		if err := w.writeRun(d.channel, run, frameMax); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func unreadable(blob session.Body, cause error) error {
	if isLost(cause) {
		blob.Damaged(cause)
	}
	return reply.Errorf(reply.InternalError, "a body could not be read to its end: %v", cause)
}

// open waits out an outage of the store.
func (w *writer) open(ctx context.Context, blob session.Body) (*packs.Reader, error) {
	for {
		body, err := blob.Open(ctx)
		if err == nil || isLost(err) {
			return body, err
		}
		if err := w.flush(); err != nil {
			return nil, err
		}
		if !wakeup.Sleep(ctx, storeRetry) {
			return nil, err
		}
	}
}

// writeRun sends part of a body, and what is staged before it, without keeping run.
func (w *writer) writeRun(channel uint16, run []byte, frameMax int) error {
	frameMax = min(frameMax, bodyFrameBytes+wire.FrameOverhead)
	if w.vector == nil || min(len(run), frameMax) < minUncopiedBytes {
		w.staged.frames = wire.AppendBody(w.staged.frames, channel, run, frameMax)
		if len(w.staged.frames) < stageBytes {
			return nil
		}
		return w.flush()
	}
	// If joints moves as it grows, the slices already taken from it keep the old array.
	joints, from, buffers := w.staged.frames, 0, w.buffers[:0]
	for len(run) > 0 {
		size := min(len(run), frameMax-wire.FrameOverhead)
		joints = wire.AppendFrameHead(joints, wire.FrameBody, channel, size)
		buffers = append(buffers, joints[from:], run[:size])
		from, run = len(joints), run[size:]
		joints = wire.AppendFrameEnd(joints)
	}
	w.buffers, w.staged.frames = append(buffers, joints[from:]), joints[:0]
	defer clear(w.buffers)
	return w.send(w.buffers)
}
