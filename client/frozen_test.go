package client_test

import (
	"bytes"
	"context"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

func TestAllWorkLeavesAFrozenNode(t *testing.T) {
	ctx, b, direct := start(t)
	// Without the monitor, nothing below would end before the transfers' stall timeout of a minute.
	ctx, cancel := context.WithTimeout(ctx, 45*time.Second)
	defer cancel()
	first, second := startProxy(t, b.URL), startProxy(t, b.URL)
	dialer := b.Dialer()
	dialer.Heartbeat = time.Hour
	c, want := dial(t, dialer, first.url, second.url), noise(24<<20)
	stored, err := c.Put(ctx, bytes.NewReader(want), 0)
	check(t, err)
	download, err := stored.Open(ctx)
	check(t, err)
	defer download.Close()
	_, err = io.CopyN(io.Discard, download, 10)
	check(t, err)
	handled := make(chan Result, 2)
	b.Consume(c, client.Consumer{Queue: "results", RetryDelays: []time.Duration{0}}, client.Handle(func(_ context.Context, _ *client.Message, r Result) error {
		handled <- r
		return nil
	}))
	check(t, direct.Send(ctx, toResults, Result{1}))
	await(t, handled)
	b.WaitIdle("results")

	first.frozen.Store(true)
	began := time.Now()
	var work sync.WaitGroup
	for name, do := range map[string]func() error{
		"send":   func() error { return c.Send(ctx, toJobs, Job{0}) },
		"upload": func() error { _, err := c.Put(ctx, io.MultiReader(bytes.NewReader(want[:8<<20])), 0); return err },
		"cancel": func() error { _, err := c.Cancel(ctx, "jobs", client.Filter{All: true}); return err },
		"count":  func() error { _, err := c.Count(ctx, "jobs"); return err },
		"dial": func() error {
			other, err := dialer.Dial(ctx, first.url, second.url)
			if err != nil {
				return err
			}
			return other.Close()
		},
		"download": func() error {
			rest, err := io.ReadAll(download)
			equal(t, "the download is whole", bytes.Equal(rest, want[10:]), true)
			return err
		},
	} {
		work.Go(func() {
			if err := do(); err != nil {
				t.Errorf("%s: %v", name, err)
			}
			t.Logf("%s took %v", name, time.Since(began))
		})
	}
	work.Wait()
	first.frozen.Store(false) // so that the broker learns that the old connections are gone
	check(t, direct.Send(ctx, toResults, Result{2}))
	equal(t, "handled", await(t, handled), Result{2})
	wantSequence(t, b, "jobs", 1)
}

func TestANodeThatIsOnlyStalledIsNotLeft(t *testing.T) {
	ctx, b, _ := start(t)
	first, second := startProxy(t, b.URL), startProxy(t, b.URL)
	c := dial(t, b.Dialer(), first.url, second.url)
	first.stalled.Store(true)
	sent := make(chan error, 2)
	go func() { sent <- c.Send(ctx, toJobs, Job{0}) }()
	go func() { sent <- c.Send(ctx, toResults, bytes.NewReader(noise(1<<20))) }()
	for first.checks.Load() < 4 && ctx.Err() == nil && len(sent) == 0 { // which takes longer than leaving would
		time.Sleep(10 * time.Millisecond)
	}
	equal(t, "sends that went elsewhere", len(sent), 0)
	first.stalled.Store(false)
	check(t, await(t, sent))
	check(t, await(t, sent))
	equal(t, "stored", brokertest.Expect[Job](b, "jobs"), Job{0})
}

func TestAStreamThatCouldNotOutlastACutIsRefusedAtItsStart(t *testing.T) {
	ctx, b, _ := start(t)
	p, dialer := startProxy(t, b.URL), b.Dialer()
	dialer.Data.TempDir = filepath.Join(t.TempDir(), "missing")
	c := dial(t, dialer, p.url)
	pipe := func(size int) io.Reader { return io.MultiReader(bytes.NewReader(noise(size))) }
	moved := p.measure(toBroker, func() {
		if err := c.Send(ctx, toJobs, pipe(2<<20)); err == nil || !strings.Contains(err.Error(), "TempDir") {
			t.Errorf("got %v", err)
		}
	})
	equal(t, "it was refused before the upload", moved < 1000, true)

	p.cutAfter(toBroker, 500_000)
	check(t, c.Send(ctx, toJobs, pipe(1<<20)))
	equal(t, "what fits in memory is whole", bytes.Equal(content(t, b.Receive("jobs").Body), noise(1<<20)), true)
	check(t, c.Send(ctx, toJobs, bytes.NewReader(noise(2<<20))))
	dialer.Data.NoTempFile = true
	check(t, dial(t, dialer, b.URL).Send(ctx, toJobs, pipe(2<<20)))
}
