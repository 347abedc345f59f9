package client_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

var onceQueue, toOnce = client.Queue{Name: "once", DedupWindow: time.Hour}, client.ToQueue("once")

func TestASendIsADuplicateOnlyIfEachOfItsQueuesHadIt(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx, onceQueue, client.Binding{Exchange: "amq.fanout", Queue: "once"}, client.Binding{Exchange: "amq.fanout", Queue: "results"}))
	for i, to := range []client.Address{toOnce, toOnce, client.ToExchange("amq.fanout", ""), client.ToQueue("missing")} {
		duplicate := i != 1
		check(t, c.Send(ctx, to, Job{}, client.WithID("a"), client.AllowUnroutable(), client.ReportDuplicate(&duplicate)))
		equal(t, to.String(), duplicate, i == 1)
	}

	check(t, c.Send(ctx, toJobs, Job{}))
	reported := make(chan [4]bool, 1)
	b.Consume(c, jobs, client.Handle(func(ctx context.Context, _ *client.Message, _ Job) (err error) {
		var duplicate [4]bool
		client.OnSettled(ctx, func(error) { reported <- duplicate })
		err = c.Send(ctx, client.ToQueue("missing"), Job{}, client.AllowUnroutable(), client.ReportDuplicate(&duplicate[0]))
		for i, id := range []string{"a", "b", "b"} {
			err = errors.Join(err, c.Send(ctx, toOnce, Job{}, client.WithID(id), client.ReportDuplicate(&duplicate[i+1])))
		}
		return err
	}))
	equal(t, "a handler's sends", await(t, reported), [4]bool{false, true, false, true})
}

func TestAResendIsADuplicateOnlyIfItsFirstTryWas(t *testing.T) {
	ctx, b, direct := start(t)
	check(t, direct.Declare(ctx, onceQueue))
	p := startProxy(t, b.URL)
	c := dial(t, b.Dialer(), p.url)
	p.muted.Store(p.opened.Load())
	var duplicate [3]bool
	var last client.Confirm
	for i, id := range []string{"a", "a", "b"} {
		var err error
		last, err = c.SendAsync(ctx, toOnce, Job{}, client.WithID(id), client.ReportDuplicate(&duplicate[i]))
		check(t, err)
	}
	awaitReady(ctx, t, direct, "once", 2)
	p.setDown(false)
	check(t, last.Wait(ctx))
	equal(t, "duplicates", duplicate, [3]bool{false, true, false})
}

func TestARequestThatFailsForGoodSaysSoAtOnce(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx, client.Queue{Name: "lettered", DeadLetter: toResults}, client.Queue{Name: "front"}))
	respond := client.Handle(func(ctx context.Context, m *client.Message, job Job) error {
		switch {
		case job.N == 0:
			return client.Permanent(errors.New("no such coat"))
		case job.N == 1 || len(m.Failures) == 0:
			return errors.New("no such coat")
		}
		return m.Reply(ctx, Result(job))
	})
	for _, queue := range []string{"jobs", "lettered"} {
		b.Consume(c, client.Consumer{Queue: queue, MaxAttempts: 2, RetryDelays: []time.Duration{0}}, respond)
	}
	b.Consume(c, client.Consumer{Queue: "front"}, client.Handle(func(ctx context.Context, m *client.Message, _ Job) error {
		return c.Forward(ctx, toJobs, m)
	}))
	for _, queue := range []string{"jobs", "lettered", "front"} {
		for n := range 2 {
			_, err := c.Request(ctx, client.ToQueue(queue), Job{n})
			if !errors.Is(err, client.ErrRequestFailed) || !strings.HasSuffix(err.Error(), "failed: no such coat") {
				t.Errorf("request %d to %s: %v", n, queue, err)
			}
		}
		_, err := c.Request(ctx, client.ToQueue(queue), Job{2})
		check(t, err)
	}

	// An earlier client would take the news for an answer.
	check(t, c.Declare(ctx, client.Queue{Name: "cloakroom.reply.old"}))
	check(t, c.Send(ctx, toJobs, Job{0}, client.WithReplyTo("cloakroom.reply.old")))
	awaitReady(ctx, t, c, "jobs.error", 5)
	b.ExpectNone("cloakroom.reply.old")
}

func TestOtherClientsAreNotToldOfDuplicates(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx, onceQueue))
	conn, err := amqp.Dial(b.URL)
	check(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	check(t, err)
	check(t, ch.Confirm(false))
	for range 2 {
		confirm, err := ch.PublishWithDeferredConfirm("", "once", false, false, amqp.Publishing{MessageId: "a"})
		check(t, err)
		equal(t, "confirmed", confirm.Wait(), true)
	}
}

func TestABatchsAcksCommitWithItsSends(t *testing.T) {
	ctx, b, direct := start(t)
	p := startProxy(t, b.URL)
	c := dial(t, b.Dialer(), p.url)
	for n := range 5 {
		check(t, direct.Send(ctx, toJobs, Job{n}))
	}
	b.Consume(c, jobs, client.HandleBatch(5, time.Hour, func(ctx context.Context, batch []*client.Item[Job]) error {
		p.muted.Store(p.opened.Load()) // so nothing can follow from the broker's answer
		return c.Send(ctx, toResults, Result{len(batch)})
	}))
	equal(t, "handled", brokertest.Expect[Result](b, "results").N, 5)
	equal(t, "messages left", askAPI[struct{ Messages int }](t, b, "queues/%2F/jobs").Messages, 0)
	p.setDown(false)
}

func TestAReconnectDeclaresOnlyWhatTheBrokerHasLost(t *testing.T) {
	ctx, b, operator := start(t, brokertest.OnDisk())
	p := startProxy(t, b.URL)
	c := dial(t, b.Dialer(), p.url)
	bound := func(queue string) client.Binding {
		return client.Binding{Exchange: "amq.direct", Key: queue, Queue: queue}
	}
	matching := client.Binding{Exchange: "amq.headers", Queue: "jobs", Arguments: map[string]any{"x-match": "all"}}
	unbound := client.Binding{Exchange: "amq.direct", Key: "unbound", Queue: "expired"}
	early, late, passing := client.Queue{Name: "early"}, client.Queue{Name: "late"}, client.Queue{Name: "passing", AutoDelete: true}
	expired, remade := client.Queue{Name: "expired", Expires: time.Minute}, client.Queue{Name: "remade"}
	check(t, operator.Declare(ctx, expired))
	check(t, operator.Delete(ctx, expired)) // which a later declaration overrules
	check(t, c.Declare(ctx, early, late, passing, expired, remade, client.Exchange{Name: "events"}, bound("expired"), bound("remade"), matching, unbound))

	check(t, operator.Delete(ctx, early))
	p.setDown(true)
	check(t, operator.Delete(ctx, late, passing, remade, client.Exchange{Name: "events"}, matching, unbound))
	check(t, operator.Declare(ctx, remade))
	b.Advance(2 * time.Minute)
	b.Restart()
	p.setDown(false)

	check(t, c.Send(ctx, client.ToExchange("amq.direct", "expired"), Job{}))
	for _, to := range []client.Address{
		client.ToQueue("early"), client.ToQueue("late"), client.ToQueue("passing"),
		client.ToExchange("amq.direct", "remade"), client.ToExchange("amq.direct", "unbound"), client.ToExchange("amq.headers", ""),
	} {
		wantError(t, c.Send(ctx, to, Job{}), client.ErrUnroutable)
	}
	wantError(t, c.Send(ctx, client.ToExchange("events", ""), Job{}), client.ErrNotFound)
}

func TestAConsumerOutlivesTheLossOfItsQueueButNotItsDeletion(t *testing.T) {
	ctx, b, operator := start(t)
	p := startProxy(t, b.URL)
	c := dial(t, b.Dialer(), p.url)
	mine := client.Queue{Name: "mine", AutoDelete: true}
	check(t, c.Declare(ctx, mine))
	got, ended := make(chan int, 8), make(chan error, 1)
	go func() {
		ended <- c.Consume(ctx, client.Consumer{Queue: "mine"}, client.Handle(func(_ context.Context, _ *client.Message, job Job) error {
			got <- job.N
			return nil
		}))
	}()
	check(t, c.Send(ctx, client.ToQueue("mine"), Job{1}))
	await(t, got)
	p.setDown(true)
	for err := error(nil); !errors.Is(err, client.ErrNotFound) && ctx.Err() == nil; {
		_, err = operator.Count(ctx, "mine")
	}
	p.setDown(false)
	check(t, c.Send(ctx, client.ToQueue("mine"), Job{2}))
	equal(t, "after the loss", await(t, got), 2)

	check(t, operator.Delete(ctx, mine))
	wantError(t, await(t, ended), client.ErrNotFound)
}
