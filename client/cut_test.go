package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

// wantSequence checks that a queue holds the numbers 0 to n-1, in order, and nothing else.
func wantSequence(t *testing.T, b *brokertest.Broker, queue string, n int) {
	t.Helper()
	c := b.Client()
	count, err := c.Count(t.Context(), queue)
	check(t, err)
	if count != n {
		t.Fatalf("%s holds %d messages, want %d", queue, count, n)
	}
	got := make(chan int, n)
	defer b.Consume(c, client.Consumer{Queue: queue, Prefetch: 500}, client.HandleAny(func(ctx context.Context, m *client.Message) error {
		var job Job
		err := m.Decode(ctx, &job)
		got <- job.N
		return err
	}))()
	for want := range n {
		if number := await(t, got); number != want {
			t.Fatalf("message %d of %s is %d", want, queue, number)
		}
	}
}

func TestASendCutAtAnyByteIsStoredOnce(t *testing.T) {
	t.Parallel()
	const shards = 8 // each reconnection waits a little, so several run side by side
	for shard := range shards {
		t.Run(fmt.Sprint(shard), func(t *testing.T) {
			ctx, b, _ := start(t)
			p := startProxy(t, b.URL)
			c, sent := dial(t, b.Dialer(), p.url), 0
			send := func() {
				check(t, c.Send(ctx, toJobs, Job{sent}))
				sent++
			}
			send()
			cuts := 0
			for _, way := range []direction{toBroker, toClient} {
				for at, size := shard, p.measure(way, send); at <= size; at += shards {
					p.cutAfter(way, at)
					send()
					send()
					cuts++
				}
			}
			equal(t, "cuts", int(p.cuts.Load()), cuts)
			wantSequence(t, b, "jobs", sent)
		})
	}
}

func TestAsyncSendsKeepTheirOrderThroughCuts(t *testing.T) {
	ctx, b, _ := start(t)
	p := startProxy(t, b.URL)
	c, random, sent := dial(t, b.Dialer(), p.url), rand.New(rand.NewPCG(1, 2)), 0
	type padded struct {
		N       int
		Padding []byte
	}
	for round := range 30 {
		if round%3 == 0 {
			p.cutAfter(toClient, random.IntN(40))
		} else {
			p.cutAfter(toBroker, random.IntN(100_000))
		}
		confirms := make([]client.Confirm, 100)
		for i := range confirms {
			body, to := padded{N: sent}, toJobs
			if i%10 == 0 {
				body.Padding = noise(10_000) // through the blob store
			}
			if i == 55 {
				to = client.ToQueue("nowhere") // leaves a gap in the numbers that are sent again
			} else {
				sent++
			}
			confirms[i], _ = c.SendAsync(ctx, to, body)
		}
		for i, confirm := range confirms {
			if err := confirm.Wait(ctx); i == 55 {
				wantError(t, err, client.ErrUnroutable)
			} else {
				check(t, err)
			}
		}
	}
	if p.cuts.Load() < 20 {
		t.Errorf("only %d cuts", p.cuts.Load())
	}
	wantSequence(t, b, "jobs", sent)
}

func TestAnUploadCutAtAnyByteIsStoredOnce(t *testing.T) {
	t.Parallel()
	for name, source := range map[string]func([]byte) io.Reader{
		"file": func(b []byte) io.Reader { return bytes.NewReader(b) },
		"pipe": func(b []byte) io.Reader { return io.MultiReader(bytes.NewReader(b)) },
	} {
		for size, stride := range map[int]int{40: 1, 2 << 20: 400_009} {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				ctx, b, _ := start(t)
				p := startProxy(t, b.URL)
				dialer := b.Dialer()
				dialer.Data.Threshold = 10
				c, want, sent := dial(t, dialer, p.url), noise(size), 0
				put := func() client.Data {
					d, err := c.Put(ctx, source(want), 0)
					check(t, err)
					return d
				}
				for _, way := range []direction{toBroker, toClient} {
					for at, total := 0, p.measure(way, func() { put() }); at < total; at += stride {
						p.cutAfter(way, at)
						check(t, c.Send(ctx, toJobs, source(want)))
						sent++
					}
				}
				equal(t, "cuts", int(p.cuts.Load()), sent)
				for range sent {
					if !bytes.Equal(content(t, b.Receive("jobs").Body), want) {
						t.Fatal("a body differs")
					}
				}
				b.ExpectNone("jobs")
			})
		}
	}
}

func TestADownloadResumesWhereItWasCut(t *testing.T) {
	ctx, b, direct := start(t)
	want := noise(3 << 20)
	stored, err := direct.Put(ctx, bytes.NewReader(want), time.Hour)
	check(t, err)
	p := startProxy(t, b.URL)
	r, err := dial(t, b.Dialer(), p.url).Blob(stored.Claim()).Open(ctx)
	check(t, err)
	defer r.Close()

	var got bytes.Buffer
	p.cutAfter(toClient, 20) // inside the response's header
	for err == nil {
		if _, err = io.CopyN(&got, r, 256<<10); got.Len() <= 2<<20 {
			p.setDown(false)
		}
	}
	if !errors.Is(err, io.EOF) || !bytes.Equal(got.Bytes(), want) {
		t.Fatalf("read %d bytes that differ: %v", got.Len(), err)
	}
	for _, at := range []int{0, 100, 1 << 20, 3<<20 - 1} {
		before := p.cuts.Load()
		p.cutAfter(toClient, at)
		_, err = r.Seek(1, io.SeekStart)
		check(t, err)
		if rest, err := io.ReadAll(r); err != nil || !bytes.Equal(rest, want[1:]) || p.cuts.Load() == before {
			t.Fatalf("cut at %d: read %d bytes, %v", at, len(rest), err)
		}
	}
}

func TestClosingADownloadInterruptsItsRead(t *testing.T) {
	ctx, _, c := start(t)
	stored, err := c.Put(ctx, bytes.NewReader(noise(3<<20)), time.Hour)
	check(t, err)
	r, err := stored.Open(ctx)
	check(t, err)
	read, begun := make(chan error), make(chan struct{})
	go func() {
		_, err := r.Read(make([]byte, 1))
		close(begun)
		for err == nil {
			if _, err = io.Copy(io.Discard, r); err == nil {
				_, err = r.Seek(0, io.SeekStart)
			}
		}
		read <- err
	}()
	await(t, begun)
	check(t, r.Close())
	wantError(t, await(t, read), context.Canceled)
}

func TestAHandlersSendsCommitOnceThroughCuts(t *testing.T) {
	ctx, b, direct := start(t)
	p := startProxy(t, b.URL)
	c := dial(t, b.Dialer(), p.url)
	const n = 60
	for i := range n {
		check(t, direct.Send(ctx, toJobs, Job{i}))
	}
	tried := map[int]bool{}
	consumer := client.Consumer{Queue: "jobs", MaxAttempts: -1, RetryDelays: []time.Duration{0}}
	stop := b.Consume(c, consumer, client.Handle(func(ctx context.Context, _ *client.Message, job Job) error {
		if !tried[job.N] {
			tried[job.N] = true
			p.cutAfter(toBroker, job.N*13) // the unit has about 700 bytes
		}
		if err := c.Send(ctx, toResults, Result{2 * job.N}); err != nil {
			return err
		}
		return c.Send(ctx, toResults, Result{2*job.N + 1})
	}))
	seen := map[int]bool{}
	for range 2 * n {
		seen[brokertest.Expect[Result](b, "results").N] = true
	}
	stop()
	equal(t, "distinct results", len(seen), 2*n)
	b.ExpectNone("results")
	b.ExpectNone("jobs")
	if p.cuts.Load() < n/2 {
		t.Errorf("only %d cuts", p.cuts.Load())
	}
}

func TestALateAckFromALostConnectionSettlesNothing(t *testing.T) {
	ctx, b, direct := start(t)
	p := startProxy(t, b.URL)
	check(t, direct.Send(ctx, toJobs, Job{1}))
	attempts := make(chan *client.Message, 2)
	consumer := client.Consumer{Queue: "jobs", RetryDelays: []time.Duration{0}}
	b.Consume(dial(t, b.Dialer(), p.url), consumer, client.HandleAny(func(ctx context.Context, m *client.Message) error {
		if attempts <- m; !m.Redelivered {
			p.setDown(false)
			<-ctx.Done()
		}
		return nil
	}))
	first, second := await(t, attempts), await(t, attempts)
	equal(t, "id", second.ID, first.ID)
	equal(t, "recorded failures", len(second.Failures), 1)
}

func TestTopologyAndConsumersComeBackAtAnotherAddress(t *testing.T) {
	ctx, b, _ := start(t)
	first, second := startProxy(t, b.URL), startProxy(t, brokertest.New(t).URL) // which has nothing
	second.setDown(true)
	c := dial(t, b.Dialer(), first.url, second.url)
	events, mine := client.Exchange{Name: "events"}, client.Queue{Name: "mine", AutoDelete: true}
	check(t, c.Declare(ctx, events, mine, client.Binding{Exchange: "events", Queue: "mine"}, client.Queue{Name: "deleted"}))
	check(t, c.Delete(ctx, client.Queue{Name: "deleted"}))
	got := make(chan client.Data, 1)
	b.Consume(c, client.Consumer{Queue: "mine"}, client.Handle(func(_ context.Context, _ *client.Message, doc IndexDocument) error {
		got <- doc.Content
		return nil
	}))

	first.setDown(true)
	second.setDown(false)
	check(t, c.Send(ctx, client.ToExchange("events", ""), IndexDocument{Content: client.Bytes(noise(5000))}))
	if !bytes.Equal(content(t, await(t, got)), noise(5000)) {
		t.Error("the attachment differs")
	}
	_, err := c.Count(ctx, "deleted")
	wantError(t, err, client.ErrNotFound)
}

func TestASendGivenUpDuringAnOutageIsNotSentLater(t *testing.T) {
	ctx, b, _ := start(t)
	p := startProxy(t, b.URL)
	c := dial(t, b.Dialer(), p.url)
	p.setDown(true)
	short, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	wantError(t, c.Send(short, toJobs, Job{-1}), context.DeadlineExceeded)
	confirm, err := c.SendAsync(ctx, toJobs, Job{0})
	check(t, err)
	wantError(t, confirm.Wait(short), context.DeadlineExceeded)
	wantError(t, confirm.Wait(short), client.ErrUnconfirmed)
	p.setDown(false)
	check(t, confirm.Wait(ctx))
	wantSequence(t, b, "jobs", 1)
}

func TestASendWhoseConfirmIsLostSaysThatItMayBeStored(t *testing.T) {
	ctx, b, _ := start(t)
	p := startProxy(t, b.URL)
	c := dial(t, b.Dialer(), p.url)
	if err := c.Send(ctx, client.ToQueue("missing"), Job{0}); !errors.Is(err, client.ErrUnroutable) || errors.Is(err, client.ErrUnconfirmed) {
		t.Errorf("a plain refusal gave %v", err)
	}

	p.muted.Store(p.opened.Load())
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	sent := make(chan error)
	go func() { sent <- c.Send(waiting, toJobs, Job{1}) }()
	equal(t, "stored", brokertest.Expect[Job](b, "jobs").N, 1)
	giveUp()
	err := await(t, sent)
	wantError(t, err, client.ErrUnconfirmed)
	wantError(t, err, context.Canceled)

	confirm, err := c.SendAsync(ctx, toJobs, Job{2})
	check(t, err)
	equal(t, "stored", brokertest.Expect[Job](b, "jobs").N, 2)
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, b.HTTP+"/api/users/guest", strings.NewReader(`{"password":"new","tags":"administrator"}`))
	check(t, err)
	request.SetBasicAuth("guest", "guest")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	check(t, response.Body.Close())
	equal(t, "status", response.StatusCode, http.StatusNoContent)
	p.setDown(false)
	wantError(t, confirm.Wait(ctx), client.ErrUnconfirmed)
	wantError(t, confirm.Wait(ctx), client.ErrAccessRefused)
}

func TestASilentConnectionIsReplaced(t *testing.T) {
	ctx, b, _ := start(t)
	p, dialer := startProxy(t, b.URL), b.Dialer()
	dialer.Heartbeat = time.Second
	c := dial(t, dialer, p.url)
	p.muted.Store(p.opened.Load())
	check(t, c.Send(ctx, toJobs, Job{0}))
	wantSequence(t, b, "jobs", 1)
}
