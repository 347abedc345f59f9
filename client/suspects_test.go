package client_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
)

func TestAMessageThatCostsTheConnectionParksNoNeighbour(t *testing.T) {
	const jobs, poison = 8, 3
	ctx, b, c := start(t)
	for n := range jobs {
		check(t, c.Send(ctx, toJobs, Job{n}))
	}
	p := startProxy(t, b.URL)
	var begun sync.WaitGroup
	begun.Add(jobs)
	var poisonRuns atomic.Int64
	consumer := client.Consumer{Queue: "jobs", Concurrency: jobs, Prefetch: jobs, MaxAttempts: 3, RetryDelays: []time.Duration{time.Millisecond}}
	b.Consume(dial(t, b.Dialer(), p.url), consumer, client.Handle(func(ctx context.Context, m *client.Message, job Job) error {
		if !m.Redelivered {
			begun.Done()
			begun.Wait()
		}
		if job.N == poison {
			poisonRuns.Add(1)
			p.setDown(false)
		}
		if job.N == poison || !m.Redelivered {
			<-ctx.Done()
		}
		return ctx.Err()
	}))
	var parked Job
	check(t, b.Receive("jobs.error").Decode(ctx, &parked))
	equal(t, "parked", parked.N, poison)
	b.WaitIdle("jobs")
	b.ExpectNone("jobs.error")
	equal(t, "runs", poisonRuns.Load(), 3)
}

func TestAHandlerThatOutlastsTheConsumerTimeoutIsParkedAlone(t *testing.T) {
	const hung = 0
	ctx, b, c := start(t)
	check(t, c.Declare(ctx, client.Queue{Name: "timed", Arguments: map[string]any{"x-consumer-timeout": time.Hour}}))
	for n := range 3 {
		check(t, c.Send(ctx, client.ToQueue("timed"), Job{n}))
	}
	hanging := make(chan struct{}, 8)
	consumer := client.Consumer{Queue: "timed", Concurrency: 1, Prefetch: 8, MaxAttempts: 1}
	b.Consume(c, consumer, client.Handle(func(ctx context.Context, _ *client.Message, job Job) error {
		if job.N == hung {
			hanging <- struct{}{}
			<-ctx.Done()
		}
		return ctx.Err()
	}))
	await(t, hanging)
	b.Advance(time.Hour)
	var parked Job
	check(t, b.Receive("timed.error").Decode(ctx, &parked))
	equal(t, "parked", parked.N, hung)
	b.WaitIdle("timed")
	b.ExpectNone("timed.error")
}
