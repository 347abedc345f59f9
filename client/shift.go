package client

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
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

// A duty is what one call of Consume does, in one shift after another.
type duty struct {
	client     *Client
	consumer   Consumer
	handler    Handler
	batching   *batching // in place of the handler
	leftBehind atomic.Int64
}

// A shift is a consumer's work on one subscription: its handlers, until shutdown or the connection's loss.
type shift struct {
	*duty
	sub      *link.Subscription
	taking   context.Context // no handler starts after this ends
	abort    context.CancelCauseFunc
	handling context.Context // what handlers get
	crew     crew
	gatherer gatherer
}

func (d *duty) runShift(ctx context.Context, sub *link.Subscription) error {
	s := &shift{duty: d, sub: sub}
	either, stop := link.Join(ctx, sub.Context())
	defer stop()
	s.taking, s.abort = context.WithCancelCause(either)
	defer s.abort(nil)
	var stopHandlers context.CancelFunc
	s.handling, stopHandlers = link.Join(context.WithoutCancel(ctx), sub.Context())
	defer stopHandlers()
	s.checkLeftBehind()
	s.crew.work, s.crew.leftBehind = s.work, &d.leftBehind
	s.crew.start(d.consumer.Concurrency)

	<-s.taking.Done()
	defer time.AfterFunc(d.consumer.ShutdownTimeout, stopHandlers).Stop()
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
func (s *shift) handBack() {
	for d, ok := s.sub.Next(s.crew.finished); ok; d, ok = s.sub.Next(s.crew.finished) {
		s.sub.Release(d.Tag)
	}
	<-s.crew.finished.Done()
}

// leaveStragglers keeps a handler that ignores its context from holding up a reconnection or a shutdown.
func (s *shift) leaveStragglers() {
	select {
	case <-s.crew.finished.Done():
	case <-time.After(handlerGrace):
		s.crew.leaveAll(s.warnLeftBehind)
	}
}

func (s *shift) warnLeftBehind(count int) {
	s.client.broker.Logger.Warn("cloakroom: going on without handlers that ignore the end of their context", "queue", s.consumer.Queue, "count", count)
}

func (s *shift) checkLeftBehind() {
	if s.leftBehind.Load() > int64(maxLeftBehind+s.consumer.Concurrency) {
		s.abort(errStuck)
	}
}

func (s *shift) work(w *worker) {
	for !w.left.Load() {
		t := &turn{client: s.client}
		if s.batching != nil {
			t.held = s.gather()
		} else if h, ok := s.receive(s.taking, &t.message); ok {
			t.one[0] = h
			t.held = t.one[:]
		}
		if len(t.held) == 0 || s.taking.Err() != nil || s.sub.Context().Err() != nil {
			for _, h := range t.held {
				s.sub.Release(h.tag)
			}
			return
		}
		s.dropExpired(t)
		if len(t.held) > 0 {
			s.take(w, t)
		}
	}
}

// receive waits for the next message that can be read, until ctx or the subscription ends.
func (s *shift) receive(ctx context.Context, m *Message) (_ held, ok bool) {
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
func (s *shift) dropExpired(t *turn) {
	live := t.held[:0]
	for _, h := range t.held {
		if m := h.message; m.ExpiresAt.IsZero() || s.client.options.Now().Before(m.ExpiresAt) {
			live = append(live, h)
			continue
		}
		if h.message.Redelivered {
			time.Sleep(skewPause)
		}
		s.sub.Release(h.tag)
	}
	t.held = live
}

func (s *shift) take(w *worker, t *turn) {
	ctx := s.client.traced(s.handling, &t.message.Envelope)
	ctx, t.seen = s.client.observeProcess(ctx, s.consumer.Queue, t.held, s.batching != nil)
	t.first.Context, t.first.turn = ctx, t
	inTime := func() bool { return true }
	if s.consumer.Timeout > 0 {
		inTime = s.limit(w, t)
	}

	var whole verdict
	var each []verdict
	returned := false
	defer func() {
		if !returned {
			whole, each = verdict{err: s.interrupted(recover())}, nil
		}
		if inTime() {
			s.settle(t, whole, each)
		}
	}()
	if s.batching != nil {
		whole, each = s.batching.handle(&t.first, t.held)
	} else {
		whole = judge(s.handler(&t.first, &t.message))
	}
	returned = true
}

// limit gives the turn a deadline, at which it fails whether or not its handler has returned. The
// handler's worker then calls inTime, and settles the turn only if that says so.
func (s *shift) limit(w *worker, t *turn) (inTime func() bool) {
	late := fmt.Errorf("the handler ran past its timeout of %v: %w", s.consumer.Timeout, context.DeadlineExceeded)
	ctx, cancel := context.WithTimeoutCause(t.first.Context, s.consumer.Timeout, late)
	t.first.Context = ctx
	returned, decided := make(chan struct{}), make(chan struct{})
	context.AfterFunc(ctx, func() {
		defer close(decided)
		if !errors.Is(context.Cause(ctx), late) {
			return
		}
		s.settle(t, verdict{err: late}, nil)
		select {
		case <-returned:
		case <-time.After(handlerGrace):
			s.warnLeftBehind(1)
			s.crew.replace(w)
			s.checkLeftBehind()
		}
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

// interrupted explains a handler that did not return.
func (s *shift) interrupted(panicked any) error {
	if panicked == nil {
		return errors.New("the handler ended its goroutine, as t.Fatal does")
	}
	s.client.broker.Logger.Error("cloakroom: a handler panicked", "queue", s.consumer.Queue, "panic", panicked, "stack", string(debug.Stack()))
	return fmt.Errorf("panic: %v", panicked)
}
