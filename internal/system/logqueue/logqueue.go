// Package logqueue stands between those who log and a handler that may be slow or stuck, such as
// one that writes to a pipe which no one reads.
//
// Invariants:
//   - Logging never waits for the handler.
//   - The handler gets lines in order, one at a time.
//   - A line that finds no room is counted, and the count is logged where the line would have been.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// maxBytes bounds the lines that wait. The last quarter is kept for warnings and errors.
	maxBytes        = 8 << 20
	maxRoutineBytes = maxBytes / 4 * 3
	// Close gives up on a handler that takes stuckAfter over one line, or closeWithin over all.
	stuckAfter  = time.Second
	closeWithin = 3 * time.Second
)

// A line is a record with the handler that is to get it.
type line struct {
	to     slog.Handler
	record slog.Record
	bytes  int
	// droppedBefore counts the lines that were lost between the one before and this.
	droppedBefore int64
}

// A Queue passes lines on to a handler from a goroutine of its own. It is safe for concurrent use.
type Queue struct {
	next     slog.Handler
	progress chan struct{} // signalled after each line
	done     chan struct{}

	mu         sync.Mutex
	arrived    sync.Cond
	lines      []line
	bytes      int
	dropped    int64
	unreported int64 // dropped since the last line that was queued
	closed     bool
}

// New returns a queue in front of next. The caller must Close it.
func New(next slog.Handler) *Queue {
	q := &Queue{next: next, progress: make(chan struct{}, 1), done: make(chan struct{})}
	q.arrived.L = &q.mu
	go q.run()
	return q
}

// Of returns the queue that a logger writes to, or nil if it has none.
func Of(logger *slog.Logger) *Queue {
	h, _ := logger.Handler().(handler)
	return h.queue
}

// Logger returns a logger that writes to the queue.
func (q *Queue) Logger() *slog.Logger { return slog.New(handler{q, q.next}) }

// Dropped returns how many lines have found no room.
func (q *Queue) Dropped() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

func (q *Queue) add(l line) {
	room := maxRoutineBytes
	if l.record.Level >= slog.LevelWarn {
		room = maxBytes
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
	case q.bytes+l.bytes > room:
		q.dropped++
		q.unreported++
	default:
		l.droppedBefore, q.unreported = q.unreported, 0
		q.lines = append(q.lines, l)
		q.bytes += l.bytes
	}
	q.arrived.Signal()
}

// take waits for the next line, which may be only a count of dropped ones. It reports false at the end.
func (q *Queue) take() (l line, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.lines) == 0 && q.unreported == 0 && !q.closed {
		q.lines = nil // lets the array of a burst go
		q.arrived.Wait()
	}
	if len(q.lines) == 0 {
		l.droppedBefore, q.unreported = q.unreported, 0
		return l, l.droppedBefore > 0
	}
	l, q.lines[0] = q.lines[0], line{}
	q.lines = q.lines[1:]
	q.bytes -= l.bytes
	return l, true
}

// run ignores the handler's errors, as slog does: there is nowhere to report them.
func (q *Queue) run() {
	defer close(q.done)
	ctx := context.Background()
	for l, ok := q.take(); ok; l, ok = q.take() {
		if l.droppedBefore > 0 {
			notice := slog.NewRecord(time.Now(), slog.LevelError, "log lines were dropped, because the log was not read fast enough", 0)
			notice.AddAttrs(slog.Int64("count", l.droppedBefore))
			_ = q.next.Handle(ctx, notice)
		}
		if l.to != nil {
			_ = l.to.Handle(ctx, l.record)
		}
		wakeup.Signal(q.progress)
	}
}

// Close passes on the lines that wait, unless the handler is too slow for that. A call of the
// handler that is stuck may outlast it, but no other line follows.
func (q *Queue) Close() {
	q.mu.Lock()
	q.closed = true
	q.arrived.Signal()
	q.mu.Unlock()
	tooLong := time.After(closeWithin)
	for waiting := true; waiting; {
		select {
		case <-q.done:
			return
		case <-q.progress:
		case <-time.After(stuckAfter):
			waiting = false
		case <-tooLong:
			waiting = false
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dropped += int64(len(q.lines))
	q.lines, q.bytes, q.unreported = nil, 0, 0
}
