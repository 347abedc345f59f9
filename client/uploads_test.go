package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/iotest"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

type Scan struct{ Front, Back client.Data }

func scanOf(size int) Scan { return Scan{Front: client.Bytes(noise(size))} }

// unseekable hides all but Read.
func unseekable(content []byte) io.Reader { return struct{ io.Reader }{bytes.NewReader(content)} }

func askAPI[T any](t *testing.T, b *brokertest.Broker, path string) (answer T) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, b.HTTP+"/api/"+path, nil)
	check(t, err)
	request.SetBasicAuth("guest", "guest")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	check(t, json.NewDecoder(response.Body).Decode(&answer))
	return answer
}

// awaitBlobs waits until just so many are alive.
func awaitBlobs(t *testing.T, b *brokertest.Broker, want int) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		got := askAPI[struct{ Blobs int }](t, b, "blobs").Blobs
		if got == want {
			return
		}
		if time.Since(start) > time.Minute {
			t.Fatalf("%d blobs are alive, want %d", got, want)
		}
	}
}

type queueSize struct {
	Bytes int `json:"message_bytes"`
}

var fullQueue = client.Queue{Name: "full", Overflow: client.RejectPublish, Arguments: map[string]any{"x-max-length": 0}}

func TestAttachmentsCountInSizesAndLimits(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx,
		client.Queue{Name: "rejecting", MaxLengthBytes: 25_000, Overflow: client.RejectPublish},
		client.Queue{Name: "dropping", MaxLengthBytes: 25_000, DeadLetter: toResults},
		client.Queue{Name: "small", MaxLengthBytes: 15_000}))
	for i := range 4 {
		err := c.Send(ctx, client.ToQueue("rejecting"), scanOf(10_000))
		equal(t, "refused", errors.Is(err, client.ErrFull), i >= 2)
		check(t, c.Send(ctx, client.ToQueue("dropping"), scanOf(10_000)))
	}
	for _, queue := range []string{"rejecting", "dropping", "results"} {
		awaitReady(ctx, t, c, queue, 2)
		size := askAPI[queueSize](t, b, "queues/%2F/"+queue).Bytes
		equal(t, "thousands of bytes in "+queue, size/1000, 20)
	}
	resent, err := c.Redrive(ctx, "results", client.Filter{All: true}, "small")
	wantError(t, err, client.ErrFull)
	equal(t, "redriven", resent.Count, 1)
	equal(t, "the body is only the JSON", len(content(t, b.Receive("small").Body)) < 200, true)

	shared, err := c.Put(ctx, bytes.NewReader(noise(10_000)), 0)
	check(t, err)
	check(t, c.Send(ctx, client.ToQueue("small"), shared, client.WithAttachments(shared)))
	equal(t, "a blob that is named twice counts once", len(content(t, b.Receive("small").Body)), 10_000)
}

func TestWhatWasUploadedForASendThatIsNotStoredIsFreed(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx, fullQueue, client.Queue{Name: "once", DedupWindow: time.Hour},
		client.Binding{Exchange: "amq.fanout", Queue: "full"}, client.Binding{Exchange: "amq.fanout", Queue: "results"}))
	check(t, c.Send(ctx, client.ToQueue("once"), Job{}, client.WithID("a")))
	own, err := c.Put(ctx, bytes.NewReader(noise(7000)), 0)
	check(t, err)
	scan := Scan{client.Bytes(noise(5000)), own}

	wantError(t, c.Send(ctx, client.ToQueue("full"), scan), client.ErrFull)
	wantError(t, c.Send(ctx, client.ToQueue("full"), unseekable(noise(5000))), client.ErrFull)
	wantError(t, c.Send(ctx, client.ToQueue("missing"), scan), client.ErrUnroutable)
	check(t, c.Send(ctx, client.ToQueue("missing"), scan, client.AllowUnroutable()))
	check(t, c.Send(ctx, client.ToQueue("once"), scan, client.WithID("a")))
	wantError(t, c.Send(ctx, toJobs, Scan{scan.Front, client.Stream(iotest.ErrReader(io.ErrClosedPipe))}), io.ErrClosedPipe)
	confirm, err := c.SendAsync(ctx, client.ToQueue("full"), scan)
	check(t, err)
	wantError(t, confirm.Wait(ctx), client.ErrFull)
	awaitBlobs(t, b, 1)

	wantError(t, c.Send(ctx, client.ToExchange("amq.fanout", ""), scan), client.ErrFull)
	check(t, c.Close()) // which waits for the withdrawal
	got := brokertest.Expect[Scan](b, "results")
	equal(t, "bytes of a message that one queue took", len(content(t, got.Front))+len(content(t, got.Back)), 12_000)
}

func TestARefusedSendsDeadLetterKeepsItsUploadAndCountsIt(t *testing.T) {
	ctx, b, c := start(t)
	refusing := fullQueue
	refusing.Overflow, refusing.DeadLetter = client.RejectPublishDLX, toResults
	check(t, c.Declare(ctx, refusing))
	wantError(t, c.Send(ctx, client.ToQueue("full"), scanOf(5000)), client.ErrFull)
	awaitReady(ctx, t, c, "results", 1)
	equal(t, "thousands of bytes", askAPI[queueSize](t, b, "queues/%2F/results").Bytes/1000, 5)
	equal(t, "bytes", len(content(t, brokertest.Expect[Scan](b, "results").Front)), 5000)
}

func TestWhatAHandlerUploadedForSendsThatAreNotStoredIsFreed(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx, fullQueue))
	for n := range 3 {
		check(t, c.Send(ctx, toJobs, Job{n}))
	}
	b.Consume(c, jobs, client.Handle(func(ctx context.Context, _ *client.Message, job Job) error {
		err := c.Send(ctx, toResults, scanOf(5000+job.N))
		switch job.N {
		case 0:
			return errors.New("failed")
		case 1:
			return c.Send(ctx, client.ToQueue("full"), scanOf(6000))
		}
		return errors.Join(err, c.Send(ctx, client.ToQueue("missing"), scanOf(6000), client.AllowUnroutable()))
	}))
	b.WaitIdle("jobs")
	awaitBlobs(t, b, 1)
	equal(t, "bytes", len(content(t, brokertest.Expect[Scan](b, "results").Front)), 5002)
}

func TestAStreamThatCannotSeekCanBeSentAgainAfterItsUploadWasFreed(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx, fullQueue))
	want := noise(2 << 20)
	scan := Scan{Front: client.Stream(unseekable(want))}
	for range 2 {
		wantError(t, c.Send(ctx, client.ToQueue("full"), scan), client.ErrFull)
		awaitBlobs(t, b, 0)
	}
	check(t, c.Send(ctx, toJobs, scan))
	wantError(t, c.Send(ctx, client.ToQueue("full"), scan), client.ErrFull)
	check(t, c.Send(ctx, toResults, scan))
	awaitBlobs(t, b, 1)
	equal(t, "the same content", bytes.Equal(content(t, brokertest.Expect[Scan](b, "results").Front), want), true)
}

func TestASendInDoubtKeepsItsUploadIfItWasStored(t *testing.T) {
	ctx, b, direct := start(t)
	p := startProxy(t, b.URL)
	c := dial(t, b.Dialer(), p.url)
	p.muted.Store(p.opened.Load())
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	sent := make(chan error)
	go func() { sent <- c.Send(waiting, toJobs, scanOf(5000)) }()
	awaitReady(ctx, t, direct, "jobs", 1)
	giveUp()
	wantError(t, await(t, sent), client.ErrUnconfirmed)
	p.setDown(false)
	check(t, c.Close())
	equal(t, "bytes", len(content(t, brokertest.Expect[Scan](b, "jobs").Front)), 5000)
}

func awaitReady(ctx context.Context, t *testing.T, c *client.Client, queue string, want int) {
	t.Helper()
	for count := -1; count != want; time.Sleep(time.Millisecond) {
		var err error
		count, err = c.Count(ctx, queue)
		check(t, err)
	}
}

func TestAShortTTLStartsOnlyOnceTheMessageIsStored(t *testing.T) {
	ctx, b, c := start(t, brokertest.WithConfig(func(config *broker.Config) { config.BlobExtraTTL = -1 }))
	dialer := b.Dialer()
	dialer.Data.TTL = time.Minute
	hasty := dial(t, dialer, b.URL)
	check(t, c.Send(ctx, toJobs, Job{}))
	uploaded, goOn := make(chan error, 1), make(chan struct{})
	b.Consume(hasty, jobs, client.Handle(func(ctx context.Context, _ *client.Message, _ Job) error {
		uploaded <- hasty.Send(ctx, toResults, scanOf(5000))
		<-goOn
		return nil
	}))
	check(t, await(t, uploaded))
	b.Advance(10 * time.Minute)
	close(goOn)
	var got Scan
	b.WaitIdle("jobs")
	check(t, c.Receive(ctx, "results", func(m *client.Message) error { return m.Decode(ctx, &got) }))
	b.Advance(10 * time.Second)
	equal(t, "bytes after the last message", len(content(t, got.Front)), 5000)
	b.Advance(2 * time.Minute)
	awaitBlobs(t, b, 0)
}

func TestACourierFreesWhatItUploadedInVain(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx, fullQueue, onceQueue))
	composer, err := b.Dialer().Composer()
	check(t, err)
	var parcels []client.Parcel
	for _, to := range []client.Address{toOnce, toOnce, client.ToQueue("full")} {
		var kept bytes.Buffer
		keep := func(_ context.Context, _ int, r io.Reader) error {
			_, err := kept.ReadFrom(r)
			return err
		}
		composed, err := composer.Compose(ctx, keep, to, scanOf(5000), client.WithID("a"))
		check(t, err)
		open := func(context.Context, int, int64) io.ReadSeeker { return bytes.NewReader(kept.Bytes()) }
		parcels = append(parcels, client.Parcel{Encoded: composed.Encoded, Open: open})
	}
	courier := c.Courier()
	check(t, courier.Connect(ctx))
	receipt, err := courier.Send(ctx, "sequence", 1, parcels)
	check(t, err)
	wantError(t, receipt.Refusal, client.ErrFull)
	awaitBlobs(t, b, 2) // the refused one's is for the next try
	courier.Close()
	awaitBlobs(t, b, 1)
}
