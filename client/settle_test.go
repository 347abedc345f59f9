package client_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

var atOnce = []time.Duration{0}

func TestMiddlewareThatCallsAgainCommitsOnlyTheCallThatSucceeded(t *testing.T) {
	ctx, b, c := start(t)
	retry := func(next client.Handler) client.Handler {
		try := func(ctx context.Context, m *client.Message) (ok bool) {
			defer func() { _ = recover() }()
			return next(ctx, m) == nil
		}
		return func(ctx context.Context, m *client.Message) error {
			_ = c.Send(ctx, toResults, Result{0})
			for !try(ctx, m) {
			}
			return c.Send(ctx, toResults, Result{2})
		}
	}
	calls, outcomes := 0, make(chan error, 3)
	b.Consume(c, client.Consumer{Queue: "jobs", Middleware: []client.Middleware{retry}}, client.HandleAny(func(ctx context.Context, _ *client.Message) error {
		client.OnSettled(ctx, func(err error) { outcomes <- err })
		calls++
		_ = c.Send(ctx, toResults, Result{calls - 2})
		switch calls {
		case 1:
			return errors.New("not yet")
		case 2:
			panic("nor now")
		}
		return nil
	}))
	check(t, c.Send(ctx, toJobs, nil))
	for _, want := range []bool{false, false, true} {
		equal(t, "committed", await(t, outcomes) == nil, want)
	}
	wantSequence(t, b, "results", 3)
}

func TestMiddlewareLearnsHowTheCommitWent(t *testing.T) {
	ctx, b, direct := start(t)
	p := startProxy(t, b.URL)
	c, outcomes := dial(t, b.Dialer(), p.url), make(chan error, 8)
	report := func(next client.Handler) client.Handler {
		return func(ctx context.Context, m *client.Message) error {
			client.OnSettled(ctx, func(error) { panic("which harms no other") })
			client.OnSettled(ctx, func(err error) { outcomes <- err })
			return next(ctx, m)
		}
	}
	hopeless := errors.New("hopeless")
	b.Consume(c, client.Consumer{Queue: "jobs", MaxAttempts: 1, Middleware: []client.Middleware{report}},
		client.Handle(func(ctx context.Context, _ *client.Message, job Job) error {
			switch job.N {
			case 1:
				return c.Send(ctx, client.ToQueue("nowhere"), nil)
			case 2:
				return hopeless
			case 3:
				p.cutAfter(toBroker, 1)
			}
			return nil
		}))
	for n, want := range []error{nil, client.ErrUnroutable, hopeless, client.ErrUnconfirmed} {
		check(t, direct.Send(ctx, toJobs, Job{n}))
		wantError(t, await(t, outcomes), want)
	}
	equal(t, "outside a handler", client.OnSettled(ctx, func(error) {}), false)
}

// hang blocks until the test is over, whatever becomes of the handler's context.
func hang(t *testing.T) (wait func()) {
	over := make(chan struct{})
	t.Cleanup(func() { close(over) })
	return func() { <-over }
}

func TestAHandlerPastItsTimeoutFailsOnlyItsOwnMessage(t *testing.T) {
	ctx, b, c := start(t)
	wait := hang(t)
	for n := range 3 {
		check(t, c.Send(ctx, toJobs, Job{n}))
	}
	consumer := client.Consumer{Queue: "jobs", Prefetch: 3, MaxAttempts: 1, Timeout: 500 * time.Millisecond}
	b.Consume(c, consumer, client.Handle(func(ctx context.Context, m *client.Message, job Job) error {
		err := c.Send(ctx, toResults, Result{job.N + len(m.Failures)})
		switch job.N {
		case 0:
			<-ctx.Done()
			wantError(t, c.Send(ctx, toResults, nil), context.DeadlineExceeded)
		case 1:
			wait()
		}
		return err
	}))
	for range 2 {
		wantFailure(t, b.Receive("jobs.error"), 1, "timeout of 500ms")
	}
	equal(t, "the only result", brokertest.Expect[Result](b, "results"), Result{2})
	b.ExpectNone("results")
}

func TestAHungHandlerHoldsUpNoReconnection(t *testing.T) {
	ctx, b, direct := start(t)
	p, wait := startProxy(t, b.URL), hang(t)
	c := dial(t, b.Dialer(), p.url)
	b.Consume(c, client.Consumer{Queue: "jobs", RetryDelays: atOnce}, client.HandleAny(func(ctx context.Context, m *client.Message) error {
		if len(m.Failures) == 0 {
			p.setDown(false)
			wait()
		}
		return c.Send(ctx, toResults, Result{len(m.Failures)})
	}))
	check(t, direct.Send(ctx, toJobs, nil))
	equal(t, "result", brokertest.Expect[Result](b, "results"), Result{1})
}

func TestAHungHandlerHoldsUpNoShutdown(t *testing.T) {
	ctx, b, c := start(t)
	running, wait := make(chan struct{}), hang(t)
	stop := b.Consume(c, client.Consumer{Queue: "jobs", ShutdownTimeout: time.Millisecond}, client.HandleAny(func(context.Context, *client.Message) error {
		close(running)
		wait()
		return nil
	}))
	check(t, c.Send(ctx, toJobs, nil))
	await(t, running)
	stop()
	equal(t, "failures", len(b.Receive("jobs").Failures), 0)
}

func TestAConsumerEndsRatherThanPileUpHungHandlers(t *testing.T) {
	ctx, b, _ := start(t)
	dialer, wait := b.Dialer(), hang(t)
	dialer.Logger = quiet
	c := dial(t, dialer, b.URL)
	const concurrency = 1100
	for range 2 * concurrency {
		_, err := c.SendAsync(ctx, toJobs, nil)
		check(t, err)
	}
	consumer := client.Consumer{Queue: "jobs", Concurrency: concurrency, Timeout: time.Millisecond, ShutdownTimeout: time.Millisecond}
	err := c.Consume(ctx, consumer, client.HandleAny(func(context.Context, *client.Message) error { wait(); return nil }))
	equal(t, "error", fmt.Sprint(err), `cloakroom: consume from queue "jobs": more than 1024 handlers ignore the end of their context, and have not returned`)
}

func numbers(batch []*client.Item[Job]) (all []int) {
	for _, item := range batch {
		all = append(all, item.Value.N)
	}
	return all
}

func TestBatchesAreFullAndInOrder(t *testing.T) {
	ctx, b, c := start(t)
	batches := make(chan string, 8)
	note := func(_ context.Context, batch []*client.Item[Job]) error {
		batches <- fmt.Sprint(numbers(batch))
		return nil
	}
	stop := b.Consume(c, jobs, client.HandleBatch(3, time.Hour, note))
	for n := range 7 {
		check(t, c.Send(ctx, toJobs, Job{n}))
	}
	equal(t, "batches", await(t, batches)+await(t, batches), "[0 1 2][3 4 5]")
	stop()
	equal(t, "batches after the shutdown", len(batches), 0)
	b.Consume(c, jobs, client.HandleBatch(3, time.Millisecond, note))
	equal(t, "one that is not full", await(t, batches), "[6]")

	for _, route := range []client.Route{client.HandleBatch(0, 0, note), client.HandleBatch(1, -1, note), client.HandleBatch[Job](1, 0, nil)} {
		wantError(t, c.Consume(ctx, jobs, route), client.ErrInvalid)
	}
	route, same := client.HandleBatch(3, 0, note), func(next client.Handler) client.Handler { return next }
	wantError(t, c.Consume(ctx, jobs, route, client.HandleAny(ignore)), client.ErrInvalid)
	wantError(t, c.Consume(ctx, client.Consumer{Queue: "jobs", Prefetch: 2}, route), client.ErrInvalid)
	wantError(t, c.Consume(ctx, client.Consumer{Queue: "jobs", Middleware: []client.Middleware{same}}, route), client.ErrInvalid)
}

func TestOnlyTheBadMessagesOfABatchAreParked(t *testing.T) {
	for name, spoil := range map[string]func(context.Context, *client.Client, *client.Item[Job]) error{
		"item": func(_ context.Context, _ *client.Client, item *client.Item[Job]) error {
			item.Err = errors.New("bad")
			return nil
		},
		"error": func(context.Context, *client.Client, *client.Item[Job]) error { return errors.New("bad") },
		"panic": func(context.Context, *client.Client, *client.Item[Job]) error { panic("bad") },
		"refusal": func(ctx context.Context, c *client.Client, _ *client.Item[Job]) error {
			return c.Send(ctx, client.ToQueue("bad"), nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, b, c := start(t)
			for _, body := range []any{Job{-1}, Job{0}, Job{1}, Job{2}} {
				check(t, c.Send(ctx, toJobs, body))
			}
			b.Consume(c, client.Consumer{Queue: "jobs", MaxAttempts: 2, RetryDelays: atOnce},
				client.HandleBatch(4, time.Hour, func(ctx context.Context, batch []*client.Item[Job]) (err error) {
					for _, item := range batch {
						if item.Value.N < 0 {
							err = errors.Join(err, spoil(ctx, c, item))
						} else {
							err = errors.Join(err, c.Send(ctx, toResults, item.Value))
						}
					}
					return err
				}))
			wantFailure(t, b.Receive("jobs.error"), 2, "bad")
			b.WaitIdle("jobs")
			b.ExpectNone("jobs.error")
			wantSequence(t, b, "results", 3)
		})
	}
}

func TestABatchLeavesOutWhatIsNotOfItsType(t *testing.T) {
	ctx, b, c := start(t)
	for _, body := range []any{Result{9}, Job{1}, []byte("{"), []byte(`{"N":2}`)} {
		check(t, c.Send(ctx, toJobs, body))
	}
	got := make(chan string, 1)
	b.Consume(c, jobs, client.HandleBatch(4, time.Hour, func(_ context.Context, batch []*client.Item[Job]) error {
		got <- fmt.Sprint(numbers(batch))
		return nil
	}))
	equal(t, "batch", await(t, got), "[1 2]")
	wantFailure(t, b.Receive("jobs.error"), 1, "no handler")
	wantFailure(t, b.Receive("jobs.error"), 1, "decode")
}

func TestConcurrentBatchesHandleEachMessageOnce(t *testing.T) {
	ctx, b, c := start(t)
	const n = 1000
	var seen sync.Map
	var total atomic.Int64
	b.Consume(c, client.Consumer{Queue: "jobs", Concurrency: 4}, client.HandleBatch(16, time.Millisecond, func(ctx context.Context, batch []*client.Item[Job]) error {
		for _, number := range numbers(batch) {
			_, twice := seen.LoadOrStore(number, true)
			equal(t, "handled twice", twice, false)
		}
		total.Add(int64(len(batch)))
		return c.Send(ctx, toResults, nil)
	}))
	for i := range n - 1 {
		_, err := c.SendAsync(ctx, toJobs, Job{i})
		check(t, err)
	}
	check(t, c.Send(ctx, toJobs, Job{n}))
	b.WaitIdle("jobs")
	equal(t, "handled", total.Load(), n)
}

func TestOrderHoldsThroughFailuresOnlyWithoutARetryDelay(t *testing.T) {
	for delay, want := range map[time.Duration]string{0: "[0 1 2]", time.Hour: "[1 2 0]"} {
		t.Run(delay.String(), func(t *testing.T) {
			ctx, b, c := start(t)
			for n := range 3 {
				check(t, c.Send(ctx, toJobs, Job{n}))
			}
			var done []int
			stop := b.Consume(c, client.Consumer{Queue: "jobs", MaxAttempts: -1, RetryDelays: []time.Duration{delay}},
				client.Handle(func(_ context.Context, m *client.Message, job Job) error {
					if job.N == 0 && len(m.Failures) == 0 {
						return errors.New("not yet")
					}
					done = append(done, job.N)
					return nil
				}))
			b.WaitIdle("jobs")
			b.Advance(delay)
			b.WaitIdle("jobs")
			stop()
			equal(t, "order", fmt.Sprint(done), want)
		})
	}
}
