package client_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

func wantFailure(t *testing.T, m *client.Message, attempts int, text string) {
	t.Helper()
	if len(m.Failures) != attempts || !strings.Contains(m.Failures[attempts-1].Text, text) || m.Failures[0].At.IsZero() {
		t.Errorf("got the failures %+v, want %d that end in %q", m.Failures, attempts, text)
	}
}

func TestTheDefaultScheduleEndsInTheErrorQueue(t *testing.T) {
	ctx, b, c := start(t)
	var attempts atomic.Int64
	b.Consume(c, jobs, client.Handle(func(context.Context, *client.Message, Job) error {
		return fmt.Errorf("attempt %d failed", attempts.Add(1))
	}))
	check(t, c.Send(ctx, toJobs, Job{}, client.WithID("the-id")))
	for i, wait := range []time.Duration{30 * time.Second, 2 * time.Minute, 5 * time.Minute, 5 * time.Minute} {
		b.WaitIdle("jobs")
		b.Advance(wait / 2)
		b.WaitIdle("jobs")
		equal(t, "attempts halfway through the wait", attempts.Load(), int64(i+1))
		b.Advance(wait / 2)
	}
	m := b.Receive("jobs.error")
	equal(t, "id", m.ID, "the-id")
	wantFailure(t, m, 5, "attempt 5 failed")
}

func TestTheQueuesOwnScheduleWins(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx, client.Queue{Name: "strict", Arguments: map[string]any{"x-delivery-limit": 1, "x-retry-delays": "1ms"}}))
	b.Consume(c, client.Consumer{Queue: "strict"}, client.HandleAny(func(context.Context, *client.Message) error { return errors.New("no") }))
	check(t, c.Send(ctx, client.ToQueue("strict"), nil))
	wantFailure(t, b.Receive("strict.error"), 2, "no")
}

type Renamed struct{}

func (Renamed) MessageType() string { return "acme.renamed" }

func TestEachWayToFailIsRecordedAndSendsNothing(t *testing.T) {
	ctx, b, c := start(t)
	ways := []func(context.Context, *client.Message) error{
		func(context.Context, *client.Message) error { panic("boom") },
		func(context.Context, *client.Message) error { runtime.Goexit(); return nil },
		func(context.Context, *client.Message) error {
			return fmt.Errorf("so: %w", client.Permanent(errors.New("hopeless")))
		},
		func(ctx context.Context, m *client.Message) error { return m.Reply(ctx, nil) },
		func(ctx context.Context, _ *client.Message) error { return c.Send(ctx, client.ToQueue("nowhere"), nil) },
		func(ctx context.Context, _ *client.Message) error {
			return c.Send(ctx, client.ToExchange("absent", ""), nil)
		},
		func(context.Context, *client.Message) error { return (*fs.PathError)(nil) },
	}
	b.Consume(c, client.Consumer{Queue: "jobs", MaxAttempts: 2, RetryDelays: []time.Duration{0}},
		client.Handle(func(ctx context.Context, m *client.Message, job *Job) error {
			if err := c.Send(ctx, toResults, Result{}); err != nil {
				return err
			}
			return ways[job.N](ctx, m)
		}))
	for _, want := range []struct {
		body     any
		attempts int
		text     string
	}{
		{Job{0}, 2, "panic: boom"}, {Job{1}, 2, "ended its goroutine"}, {Job{2}, 1, "so: hopeless"}, {Job{3}, 1, "no reply-to"},
		{Job{4}, 2, "nowhere"}, {Job{5}, 2, "absent"}, {Job{6}, 2, "nil pointer"},
		{Renamed{}, 1, `no handler for the message type "acme.renamed"`}, {(*Job)(nil), 1, "null"},
	} {
		check(t, c.Send(ctx, toJobs, want.body))
		wantFailure(t, b.Receive("jobs.error"), want.attempts, want.text)
	}
	check(t, c.Send(ctx, toJobs, []byte("{"), client.WithType("Job")))
	wantFailure(t, b.Receive("jobs.error"), 1, "decode")
	b.ExpectNone("results")
}

func TestWhatAHandlerSendsFollowsItsMessageAndWaitsForTheAck(t *testing.T) {
	ctx, b, c := start(t)
	handlerCtx, proceed := make(chan context.Context, 1), make(chan struct{})
	b.Consume(c, client.Consumer{Queue: "jobs", InheritHeaders: []string{"tenant", "absent"}}, client.HandleAny(func(ctx context.Context, _ *client.Message) error {
		err := errors.Join(c.Send(ctx, toResults, Result{2}), c.Send(ctx, toResults, Result{1}, client.Immediately()))
		handlerCtx <- ctx
		<-proceed
		return err
	}))
	check(t, c.Send(ctx, toJobs, nil, client.WithID("first"), client.WithCorrelationID("talk"), client.WithJournal(false),
		client.WithHeader("tenant", "acme"), client.WithHeader("Authorization", "secret"), client.WithHeader("x-own", 1), client.WithHeader("CC", []string{"other"})))
	stale := await(t, handlerCtx)
	equal(t, "the immediate one", brokertest.Expect[Result](b, "results"), Result{1})
	b.ExpectNone("results")
	close(proceed)

	m := b.Receive("results")
	if m.ReceivedID != "first" || m.CorrelationID != "talk" || m.ID == "first" || len(m.Headers) != 1 || m.Headers["tenant"] != "acme" {
		t.Errorf("got %+v", m.Envelope)
	}
	wantError(t, c.Send(stale, toResults, nil), client.ErrInvalid)
}

func TestRoutesAndMiddlewareRunInOrder(t *testing.T) {
	ctx, b, c := start(t)
	steps := make(chan string, 16)
	note := func(step string) client.Handler {
		return func(context.Context, *client.Message) error { steps <- step; return nil }
	}
	wrap := func(step string) client.Middleware {
		return func(next client.Handler) client.Handler {
			return func(ctx context.Context, m *client.Message) error { steps <- step; return next(ctx, m) }
		}
	}
	b.Consume(c, client.Consumer{Queue: "jobs", Middleware: []client.Middleware{wrap("outer"), wrap("inner")}},
		client.HandleAny(note("any")), client.HandleType("Job", note("untyped")),
		client.Handle(func(ctx context.Context, m *client.Message, _ Job) error { return note("job")(ctx, m) }),
		client.Handle(func(ctx context.Context, m *client.Message, _ Renamed) error { return note("renamed")(ctx, m) }))
	for want, body := range map[string]any{"job": Job{}, "renamed": &Renamed{}, "any": Result{}} {
		check(t, c.Send(ctx, toJobs, body))
		equal(t, "steps", await(t, steps)+" "+await(t, steps)+" "+await(t, steps), "outer inner "+want)
	}
}

func TestARawBodyIsHandledAsItWasSent(t *testing.T) {
	ctx, b, c := start(t)
	const body = `"bm90IGJhc2U2NA=="`
	b.Consume(c, jobs, client.Handle(func(ctx context.Context, _ *client.Message, d client.Data) error {
		return c.Send(ctx, toResults, d)
	}))
	check(t, c.Send(ctx, toJobs, client.Text(body)))
	equal(t, "body", string(brokertest.Expect[[]byte](b, "results")), body)
	wantError(t, c.Consume(ctx, jobs, client.Handle(func(context.Context, *client.Message, fmt.Stringer) error { return nil })), client.ErrInvalid)
	wantError(t, c.Send(ctx, toJobs, &client.Entry{Message: new(client.Message)}), client.ErrInvalid)
}

func TestAcksOutOfOrderNeverCoverARunningHandler(t *testing.T) {
	ctx, b, c := start(t)
	const n = 500
	var others sync.WaitGroup
	others.Add(n)
	b.Consume(c, client.Consumer{Queue: "jobs", Concurrency: 4, Prefetch: 100}, client.Handle(func(_ context.Context, _ *client.Message, job Job) error {
		if job.N == 3 {
			others.Wait()
			return client.Permanent(errors.New("late"))
		}
		others.Done()
		return nil
	}))
	for i := range n + 1 {
		_, err := c.SendAsync(ctx, toJobs, Job{i})
		check(t, err)
	}
	equal(t, "parked", brokertest.Expect[Job](b, "jobs.error"), Job{3})
	b.WaitIdle("jobs")
}

func TestShutdownFinishesWhatRunsAndHandsBackTheRest(t *testing.T) {
	ctx, b, c := start(t)
	for i := range 3 {
		check(t, c.Send(ctx, toJobs, Job{i}))
	}
	running, proceed, stopped := make(chan struct{}), make(chan struct{}), make(chan error)
	consuming, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		stopped <- c.Consume(consuming, client.Consumer{Queue: "jobs", Prefetch: 3}, client.HandleAny(func(ctx context.Context, _ *client.Message) error {
			close(running)
			<-proceed
			return c.Send(ctx, toResults, nil)
		}))
	}()
	await(t, running)
	stop()
	for range 2 {
		equal(t, "failures of a message handed back", len(b.Receive("jobs").Failures), 0)
	}
	close(proceed)
	check(t, await(t, stopped))
	count, err := c.Count(ctx, "results")
	check(t, err)
	equal(t, "results when Consume has returned", count, 1)
	b.ExpectNone("jobs")
}

func TestAHandlerCutShortByShutdownHasNotFailed(t *testing.T) {
	ctx, b, c := start(t)
	running := make(chan struct{})
	b.Consume(c, client.Consumer{Queue: "jobs", ShutdownTimeout: time.Millisecond}, client.HandleAny(func(ctx context.Context, _ *client.Message) error {
		close(running)
		<-ctx.Done()
		return ctx.Err()
	}))
	check(t, c.Send(ctx, toJobs, nil))
	await(t, running)
	check(t, c.Close())
	equal(t, "failures", len(b.Receive("jobs").Failures), 0)
}

func TestAMessageThatExpiresWhilePrefetchedReachesNoHandler(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx, client.Queue{Name: "timely", Arguments: map[string]any{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "results"}}))
	for i := range 2 {
		check(t, c.Send(ctx, client.ToQueue("timely"), Job{i}, client.WithTTL(time.Hour)))
	}
	running, proceed := make(chan struct{}), make(chan struct{})
	b.Consume(c, client.Consumer{Queue: "timely", Prefetch: 2}, client.Handle(func(_ context.Context, _ *client.Message, job Job) error {
		if equal(t, "handled", job, Job{0}); job.N == 0 {
			close(running)
		}
		<-proceed
		return nil
	}))
	await(t, running)
	b.Advance(2 * time.Hour)
	close(proceed)
	equal[any](t, "reason", b.Receive("results").Headers["x-first-death-reason"], "expired")
}

func TestRequestsInsideAHandlerGoAtOnceAndGetTheirOwnReplies(t *testing.T) {
	ctx, b, c := start(t)
	ask := func(ctx context.Context, to client.Address, n int) (result Result, err error) {
		reply, err := c.Request(ctx, to, Job{n})
		if err == nil {
			err = reply.Decode(ctx, &result)
		}
		return result, err
	}
	check(t, c.Declare(ctx, client.Queue{Name: "squares"}))
	b.Consume(c, client.Consumer{Queue: "results"}, client.HandleAny(func(ctx context.Context, m *client.Message) error {
		return c.Forward(ctx, client.ToQueue("squares"), m, client.WithPriority(m.ID[0])) // which shuffles them
	}))
	b.Consume(c, client.Consumer{Queue: "squares", Concurrency: 8}, client.Handle(func(ctx context.Context, m *client.Message, job Job) error {
		return m.Reply(ctx, Result{job.N * job.N})
	}))
	b.Consume(c, jobs, client.Handle(func(ctx context.Context, m *client.Message, job Job) error {
		var asking sync.WaitGroup
		for n := range job.N {
			asking.Go(func() {
				if got, err := ask(ctx, toResults, n); err != nil || got.N != n*n {
					t.Errorf("the square of %d: %v, %v", n, got, err)
				}
			})
		}
		asking.Wait()
		return m.Reply(ctx, Result(job))
	}))
	got, err := ask(ctx, toJobs, 20)
	check(t, err)
	equal(t, "reply", got, Result{20})
	_, err = ask(ctx, client.ToQueue("nowhere"), 0)
	wantError(t, err, client.ErrUnroutable)
}

func TestAReplyFromAPlainClientSurvivesAReconnection(t *testing.T) {
	ctx, b, _ := start(t)
	p := startProxy(t, b.URL)
	c, channel := dial(t, b.Dialer(), p.url), plainChannel(t, b)
	replies := make(chan *client.Message, 1)
	go func() {
		reply, err := c.Request(ctx, toJobs, nil)
		if err != nil {
			t.Error(err)
		}
		replies <- reply
	}()
	request := b.Receive("jobs")
	equal(t, "the request expires", request.ExpiresAt.IsZero(), false)
	p.setDown(true)
	check(t, channel.Publish("", request.ReplyTo, false, false, amqp.Publishing{CorrelationId: request.CorrelationID, Body: []byte("pong")}))
	p.setDown(false)
	equal(t, "reply", string(content(t, await(t, replies).Body)), "pong")

	check(t, c.Close())
	_, err := b.Client().Count(ctx, request.ReplyTo)
	wantError(t, err, client.ErrNotFound)
	check(t, request.Reply(ctx, nil))
}

func TestShutdownKeepsAnAutoDeleteQueueForTheRunningHandler(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx, client.Queue{Name: "mine", AutoDelete: true}))
	for i := range 2 {
		check(t, c.Send(ctx, client.ToQueue("mine"), Job{i}))
	}
	running, proceed := make(chan struct{}), make(chan struct{})
	stop := b.Consume(c, client.Consumer{Queue: "mine", Prefetch: 2}, client.HandleAny(func(ctx context.Context, _ *client.Message) error {
		close(running)
		<-proceed
		return c.Send(ctx, toResults, Result{1})
	}))
	await(t, running)
	go stop()
	equal(t, "handed back", brokertest.Expect[Job](b, "mine"), Job{1})
	close(proceed)
	equal(t, "committed", brokertest.Expect[Result](b, "results"), Result{1})
}

func TestAHandlerMaySendMuchButNotWithoutLimit(t *testing.T) {
	ctx, b, c := start(t)
	large, padding := noise(3<<20), strings.Repeat("p", 100<<10)
	b.Consume(c, client.Consumer{Queue: "jobs", MaxAttempts: 1}, client.Handle(func(ctx context.Context, _ *client.Message, job Job) (err error) {
		for i := 0; err == nil && i < job.N; i++ {
			if job.N == 20 {
				err = c.Send(ctx, toResults, large)
			} else {
				err = c.Send(ctx, toResults, nil, client.WithHeader("padding", padding))
			}
		}
		return err
	}))
	check(t, c.Send(ctx, toJobs, Job{20}))
	check(t, c.Send(ctx, toJobs, Job{1000}))
	wantFailure(t, b.Receive("jobs.error"), 1, "40 MiB")
	count, err := c.Count(ctx, "results")
	check(t, err)
	equal(t, "results", count, 20)
}

func TestMiddlewareMayReplaceTheBody(t *testing.T) {
	ctx, b, c := start(t)
	stored, err := c.Put(ctx, strings.NewReader("attached"), 0)
	check(t, err)
	unwrap := func(next client.Handler) client.Handler {
		return func(ctx context.Context, m *client.Message) error {
			m.Body = client.Text(`{"Content":{"data-ref":"` + stored.Claim() + `"}}`)
			return next(ctx, m)
		}
	}
	b.Consume(c, client.Consumer{Queue: "jobs", Middleware: []client.Middleware{unwrap}},
		client.Handle(func(ctx context.Context, m *client.Message, doc IndexDocument) error {
			return m.Reply(ctx, doc.Content)
		}))
	reply, err := c.Request(ctx, toJobs, IndexDocument{})
	check(t, err)
	equal(t, "reply", string(content(t, reply.Body)), "attached")
}

func TestAVeryLargeReplyIsReadLazily(t *testing.T) {
	ctx, b, c := start(t)
	const size = 32<<20 + 1
	b.Consume(c, jobs, client.HandleAny(func(ctx context.Context, m *client.Message) error { return m.Reply(ctx, make([]byte, size)) }))
	reply, err := c.Request(ctx, toJobs, nil)
	check(t, err)
	b.Advance(2 * time.Minute) // past the upload's extra TTL
	equal(t, "lazy", reply.Body.Claim() != "", true)
	equal(t, "size", len(content(t, reply.Body)), size)
}

func TestAnotherClientsRelativeTTLAlsoRunsWhilePrefetched(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Send(ctx, toJobs, Job{0}))
	channel := plainChannel(t, b)
	check(t, channel.Publish("", "jobs", false, false, amqp.Publishing{Type: "Job", Expiration: "3600000", Body: []byte(`{"N":1}`)}))
	check(t, channel.Close())
	read, dialer := make(chan struct{}, 8), b.Dialer()
	dialer.Now = func() time.Time {
		defer func() { read <- struct{}{} }()
		return b.Now()
	}
	proceed := make(chan struct{})
	b.Consume(dial(t, dialer, b.URL), client.Consumer{Queue: "jobs", Prefetch: 2}, client.Handle(func(_ context.Context, _ *client.Message, job Job) error {
		equal(t, "handled", job, Job{0})
		<-proceed
		return nil
	}))
	await(t, read) // the second message has arrived
	b.Advance(2 * time.Hour)
	close(proceed)
	b.WaitIdle("jobs")
}
