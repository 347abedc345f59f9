package client

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/link"
)

const (
	// skewPause slows the round trips of a message that has expired by this clock but not by the broker's.
	skewPause = 100 * time.Millisecond
	// handlerGrace is how long a handler may outlast its context before it is left behind.
	handlerGrace = 2 * time.Second
	// maxLeftBehind bounds, beyond Concurrency, the handlers that still run after they were left behind.
	maxLeftBehind = 1024
)

var errStuck = fmt.Errorf("more than %d handlers ignore the end of their context, and have not returned", maxLeftBehind)

// A consumeCall is one call of Consume. It runs one subscriber after another, each on a new connection.
type consumeCall struct {
	client     *Client
	consumer   Consumer
	handler    Handler
	batching   *batching // in place of the handler
	leftBehind atomic.Int64
}

// A subscriber runs a consumer's handlers on one subscription. Each worker of its pool repeats three steps:
// receive a delivery or a batch, call the handler, and settle. It stops in two stages:
//
//	taking ends, at a shutdown     no handler starts, and what was prefetched is released
//	handling ends, after a timeout the handlers' contexts end; those that ignore that are left behind
//
// The end of the subscription ends both at once. One that moves to another node has not ended: only the
// handlers whose messages it could not take along are cancelled.
type subscriber struct {
	*consumeCall
	sub      link.Feed
	taking   context.Context // no handler starts after this ends
	abort    context.CancelCauseFunc
	handling context.Context // from which the workers derive their handlers'
	pool     workerPool
	gatherer gatherer
}

func (c *consumeCall) run(ctx context.Context, sub link.Feed) error {
	s := &subscriber{consumeCall: c, sub: sub}
	either, stop := link.Join(ctx, sub.Context())
	defer stop()
	s.taking, s.abort = context.WithCancelCause(either)
	defer s.abort(nil)
	var stopHandlers context.CancelFunc
	s.handling, stopHandlers = link.Join(context.WithoutCancel(ctx), sub.Context())
	defer stopHandlers()
	s.checkLeftBehind()
	s.pool.work, s.pool.leftBehind = s.work, &c.leftBehind
	s.pool.start(c.consumer.Concurrency)

	<-s.taking.Done()
	defer time.AfterFunc(c.consumer.ShutdownTimeout, stopHandlers).Stop()
	defer context.AfterFunc(s.handling, s.leaveStragglers)()
	sub.Quiet()
	s.handBack()
	if err := context.Cause(s.taking); errors.Is(err, errors.ErrUnsupported) || errors.Is(err, errStuck) {
		return err
	}
	return nil
}

// handBack returns when the workers have. Meanwhile it releases what has been prefetched, so that
// other consumers need not wait for this one's slowest handler.
func (s *subscriber) handBack() {
	for d, ok := s.sub.Next(s.pool.finished); ok; d, ok = s.sub.Next(s.pool.finished) {
		s.sub.Release(d.Tag)
	}
	<-s.pool.finished.Done()
}

// leaveStragglers keeps a handler that ignores its context from holding up a reconnection or a shutdown.
func (s *subscriber) leaveStragglers() {
	select {
	case <-s.pool.finished.Done():
	case <-time.After(handlerGrace):
		s.pool.leaveAll(s.warnLeftBehind)
	}
}

func (s *subscriber) warnLeftBehind(count int) {
	s.client.broker.Logger.Warn("cloakroom: going on without handlers that ignore the end of their context", "queue", s.consumer.Queue, "count", count)
}

func (s *subscriber) checkLeftBehind() {
	if s.leftBehind.Load() > int64(maxLeftBehind+s.consumer.Concurrency) {
		s.abort(errStuck)
	}
}

func (s *subscriber) work(w *worker) {
	for !w.left.Load() && s.taking.Err() == nil && s.sub.Context().Err() == nil {
		s.workUntilLoss(w)
	}
}

// workUntilLoss runs jobs with one context, which also ends if a move leaves a message of the running job behind.
func (s *subscriber) workUntilLoss(w *worker) {
	handling, lose := context.WithCancelCause(s.handling)
	defer lose(nil)
	returned := make(chan struct{})
	defer close(returned)
	defer context.AfterFunc(handling, func() {
		if s.handling.Err() == nil {
			s.replaceUnless(returned, w)
		}
	})()
	for !w.left.Load() && handling.Err() == nil {
		j := &job{client: s.client, handling: handling}
		if s.batching != nil {
			j.held = s.gather()
		} else if h, ok := s.receive(s.taking, &j.message); ok {
			j.one[0] = h
			j.held = j.one[:]
		}
		s.sub.AwaitMove(s.taking)
		if len(j.held) == 0 || s.taking.Err() != nil || s.sub.Context().Err() != nil {
			for _, h := range j.held {
				s.sub.Release(h.tag)
			}
			return
		}
		j.held = slices.DeleteFunc(j.held, func(h held) bool { return !s.sub.Guard(h.tag, lose) })
		s.dropExpired(j)
		if len(j.held) > 0 {
			s.take(w, j)
		}
	}
}

// receive waits for the next message that can be read, until ctx or the subscription ends.
func (s *subscriber) receive(ctx context.Context, m *Message) (_ held, ok bool) {
	for {
		d, ok := s.sub.Next(ctx)
		if !ok {
			return held{}, false
		}
		err := m.read(s.client, &d)
		h := held{d.Tag, m, m.ID, m.Type}
		if err == nil {
			m.inherited = s.consumer.InheritHeaders
			return h, true
		}
		s.fail(h, verdict{err, true})
	}
}

// dropExpired leaves the expiring to the broker, so that the queue's dead-letter exchange applies.
func (s *subscriber) dropExpired(j *job) {
	live := j.held[:0]
	for _, h := range j.held {
		if m := h.message; m.ExpiresAt.IsZero() || s.client.options.Now().Before(m.ExpiresAt) {
			live = append(live, h)
			continue
		}
		if h.message.Redelivered {
			time.Sleep(skewPause)
		}
		s.sub.Release(h.tag)
	}
	j.held = live
}

func (s *subscriber) take(w *worker, j *job) {
	ctx := s.client.traced(j.handling, &j.message.Envelope)
	ctx, j.seen = s.client.observeProcess(ctx, s.consumer.Queue, j.held, s.batching != nil)
	j.first.Context, j.first.job = ctx, j
	inTime := func() bool { return true }
	if s.consumer.Timeout > 0 {
		inTime = s.limit(w, j)
	}

	var whole verdict
	var each []verdict
	returned := false
	defer func() {
		if !returned {
			whole, each = verdict{err: s.interrupted(recover())}, nil
		}
		if inTime() {
			s.settle(j, whole, each)
		}
	}()
	if s.batching != nil {
		whole, each = s.batching.handle(&j.first, j.held)
	} else {
		whole = judge(s.handler(&j.first, &j.message))
	}
	returned = true
}

// limit gives the job a deadline, at which it fails whether or not its handler has returned. The
// handler's worker then calls inTime, and settles the job only if that says so.
func (s *subscriber) limit(w *worker, j *job) (inTime func() bool) {
	late := fmt.Errorf("the handler ran past its timeout of %v: %w", s.consumer.Timeout, context.DeadlineExceeded)
	ctx, cancel := context.WithTimeoutCause(j.first.Context, s.consumer.Timeout, late)
	j.first.Context = ctx
	returned, decided := make(chan struct{}), make(chan struct{})
	context.AfterFunc(ctx, func() {
		defer close(decided)
		if !errors.Is(context.Cause(ctx), late) {
			return
		}
		s.settle(j, verdict{err: late}, nil)
		s.replaceUnless(returned, w)
	})
	return func() bool {
		cancel()
		close(returned)
		if errors.Is(context.Cause(ctx), late) {
			<-decided // or a shutdown could overtake the failure
			return false
		}
		return true
	}
}

// replaceUnless leaves a worker behind if its handler, whose context has ended, does not return in time.
func (s *subscriber) replaceUnless(returned <-chan struct{}, w *worker) {
	select {
	case <-returned:
	case <-time.After(handlerGrace):
		s.warnLeftBehind(1)
		s.pool.replace(w)
		s.checkLeftBehind()
	}
}

// interrupted explains a handler that did not return.
func (s *subscriber) interrupted(panicked any) error {
	if panicked == nil {
		return errors.New("the handler ended its goroutine, as t.Fatal does")
	}
	s.client.broker.Logger.Error("cloakroom: a handler panicked", "queue", s.consumer.Queue, "panic", panicked, "stack", string(debug.Stack()))
	return fmt.Errorf("panic: %v", panicked)
}
