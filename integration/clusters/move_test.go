//go:build unix && planted

package clusters

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cloakroom-mq/cloakroom/client"
)

func TestAHandlerMovesWithItsClient(t *testing.T) {
	kill := func(f *fleet, n *node) { f.kill(n) }
	for name, c := range map[string]struct {
		atLeader bool
		lose     func(*fleet, *node)
	}{
		"the leader is killed": {true, kill}, "a follower is killed": {false, kill},
		"the leader stops": {true, (*fleet).stop}, "a follower stops": {false, (*fleet).stop},
	} {
		t.Run(name, func(t *testing.T) {
			// A machine that stalls can miss a lease. A broken client misses it every time.
			for range 3 {
				kept := false
				t.Run("try", func(t *testing.T) { kept = loseTheNodeOfAHandler(t, c.atLeader, c.lose) })
				if kept {
					return
				}
			}
			t.Error("the handler was cancelled each time")
		})
	}
}

// loseTheNodeOfAHandler does so in the middle of the download of a body, and reports whether the handler went on.
func loseTheNodeOfAHandler(t *testing.T, atLeader bool, lose func(*fleet, *node)) (kept bool) {
	f := newFleet(t, binary(t), 3)
	victim := f.leader()
	if !atLeader {
		victim = f.others(victim)[0]
	}
	survivors := f.others(victim)
	c, err := client.Dialer{Logger: slog.New(slog.DiscardHandler)}.Dial(t.Context(), victim.url(), survivors[0].url(), survivors[1].url())
	check(t, err)
	defer c.Close()
	body := bytes.Repeat(largeBody(), 20)
	check(t, c.Declare(t.Context(), client.Queue{Name: "jobs"}, client.Queue{Name: "results"}))
	check(t, c.Send(t.Context(), client.ToQueue("jobs"), body))

	var runs atomic.Int64
	started, proceed, settled := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	handle := func(ctx context.Context, m *client.Message, _ client.Data) error {
		if runs.Add(1) > 1 {
			return nil
		}
		client.OnSettled(ctx, func(err error) { settled <- err })
		if err := readAround(ctx, m.Body, body, func() { close(started); <-proceed }); err != nil {
			return err
		}
		return c.Send(ctx, client.ToQueue("results"), []byte("done"))
	}
	ctx, cancel := context.WithCancel(t.Context())
	var consuming sync.WaitGroup
	defer consuming.Wait()
	defer cancel()
	consuming.Go(func() {
		if err := c.Consume(ctx, client.Consumer{Queue: "jobs", Concurrency: 2}, client.Handle(handle)); err != nil {
			t.Error(err)
		}
	})

	<-started
	lose(f, victim)
	eventually(t, "the end of the lease", func() bool {
		return slices.ContainsFunc(survivors, func(n *node) bool { return strings.Contains(n.Logs(), "lease has ended") })
	})
	close(proceed)
	if err := <-settled; err != nil {
		t.Logf("the handler's work did not commit: %v", err)
		return false
	}
	for queue, want := range map[string]int{"jobs": 0, "results": 1} {
		got, err := get[struct{ Messages int }](survivors[0], "/api/queues/%2F/"+queue)
		if got.Messages != want || err != nil {
			t.Errorf("%s holds %d messages, want %d: %v", queue, got.Messages, want, err)
		}
	}
	if runs.Load() != 1 {
		t.Errorf("the handler ran %d times", runs.Load())
	}
	return true
}

// readAround compares data with want, and calls pause once it has begun to read.
func readAround(ctx context.Context, data client.Data, want []byte, pause func()) error {
	var got bytes.Buffer
	r, err := data.Open(ctx)
	if err == nil {
		defer r.Close()
		_, err = io.CopyN(&got, r, 1024)
	}
	pause()
	if err == nil {
		_, err = got.ReadFrom(r)
	}
	if err == nil && !bytes.Equal(got.Bytes(), want) {
		return errors.New("the body is not the one that was sent")
	}
	return err
}
