package broker_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
)

func TestAStuckLogHandlerHoldsUpNeitherClientsNorClose(t *testing.T) {
	unread, log := io.Pipe()
	defer unread.Close()
	b := open(t, broker.Config{Logger: slog.New(slog.NewTextHandler(log, nil))})
	ch := channel(t, b.URL())
	for i := range 20 {
		publish(t, ch, fmt.Sprint("q", i), nil)
	}
	must(t, b.Close())
}

// A hangingStore takes no bytes, or commits no object, while it is told so.
type hangingStore struct {
	blobstore.Store
	writes, commits atomic.Bool
}

type hangingWriter struct {
	blobstore.Writer
	store *hangingStore
	ctx   context.Context
}

func (s *hangingStore) Create(ctx context.Context, name string, size int64) (blobstore.Writer, error) {
	w, err := s.Store.Create(ctx, name, size)
	return hangingWriter{w, s, ctx}, err
}

func (w hangingWriter) hang(while *atomic.Bool) {
	for while.Load() && w.ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
}

func (w hangingWriter) Write(p []byte) (int, error) {
	w.hang(&w.store.writes)
	return w.Writer.Write(p)
}

func (w hangingWriter) Commit() error {
	w.hang(&w.store.commits)
	return w.Writer.Commit()
}

func TestAPublisherOutlivesAHungBlobStore(t *testing.T) {
	for name, c := range map[string]struct {
		atCommit          bool
		size, large, tiny int
	}{
		"one large body":               {size: 100 << 20, large: 1},
		"many bodies":                  {size: 1 << 20, large: 48},
		"small ones behind its commit": {atCommit: true, size: 1 << 20, large: 1, tiny: 5000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := &hangingStore{Store: blobstore.NewMemory()}
			ch := channel(t, open(t, broker.Config{BlobStore: store}).URL()+"?heartbeat=4")
			publish(t, ch, "q", []byte("held"))
			held, _, err := ch.Get("q", false)
			must(t, err)
			store.writes.Store(!c.atCommit)
			store.commits.Store(c.atCommit)
			var last *amqp.DeferredConfirmation
			body := make([]byte, c.size)
			for range c.large {
				last, err = ch.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{Body: body})
				must(t, err)
			}
			for range c.tiny {
				must(t, ch.Publish("", "q", false, false, amqp.Publishing{Body: body[:4000]}))
			}
			store.writes.Store(false)
			store.commits.Store(false)
			if c.large == 1 && last.Wait() {
				t.Error("a body that the store never took was confirmed")
			}
			must(t, held.Ack(false))
			last.Wait()
			if c.large == 1 {
				publish(t, ch, "q", body[:1<<20])
			}
			publish(t, ch, "q", nil)
		})
	}
}

func TestAnAutoDeleteQueueWaitsAMinuteForConsumersLostWithALeader(t *testing.T) {
	b := brokertest.New(t, brokertest.OnDisk())
	ch := channel(t, b.URL)
	for _, name := range []string{"forsaken", "resumed", "unused"} {
		_, err := ch.QueueDeclare(name, false, true, false, false, nil)
		must(t, err)
	}
	consume := func(ch *amqp.Channel, name string) {
		_, err := ch.Consume(name, name, false, false, false, false, nil)
		must(t, err)
	}
	expect := func(name string, want bool) {
		t.Helper()
		if _, err := channel(t, b.URL).QueueDeclarePassive(name, false, true, false, false, nil); (err == nil) != want {
			t.Errorf("queue %s: %v; want it to exist: %t", name, err, want)
		}
	}
	consume(ch, "forsaken")
	consume(ch, "resumed")
	b.Restart()
	b.Restart()
	b.Advance(30 * time.Second)
	expect("forsaken", true)
	consume(channel(t, b.URL), "resumed")
	b.Advance(30 * time.Second)
	expect("forsaken", false)
	expect("resumed", true)
	expect("unused", true)
}

func TestLimitsOnWhatChannelsAndConsumersHold(t *testing.T) {
	b := open(t, broker.Config{})
	_, err := channel(t, b.URL()).QueueDeclare("q", true, false, false, false, nil)
	must(t, err)
	// hog adds consumers until it is refused, and leaves them on channels that stay open.
	hog := func(argumentBytes int) (conn *amqp.Connection, count int, refusal error) {
		conn, err := amqp.Dial(b.URL())
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		arguments := amqp.Table{"note": strings.Repeat("x", argumentBytes)}
		for ; count < 10_000; count += 4 {
			ch, err := conn.Channel()
			for i := 0; i < 4 && err == nil; i++ {
				_, err = ch.Consume("q", "", false, false, false, false, arguments)
			}
			if err != nil {
				return conn, count, err
			}
		}
		return conn, count, nil
	}
	var conns []*amqp.Connection
	expect := func(argumentBytes, least int, words string) {
		t.Helper()
		conn, count, err := hog(argumentBytes)
		if err == nil || !strings.Contains(err.Error(), words) || count < least {
			t.Fatalf("after %d consumers got %v; want at least %d, and then %q", count, err, least, words)
		}
		conns = append(conns, conn)
	}
	expect(100_000, 0, "the limit is 8 KiB")
	expect(8000, 1900, "limit of 32 MiB")
	expect(8000, 1900, "limit of")
	expect(8000, 4, "limit of 64 MiB")
	var closing sync.WaitGroup
	for _, conn := range conns {
		closing.Go(func() { _ = conn.Close() })
	}
	closing.Wait()
	expect(8000, 1900, "limit of 32 MiB")
}

func TestAPublishThatIsTooCostlyToRouteIsRefused(t *testing.T) {
	ch := channel(t, open(t, broker.Config{}).URL())
	publish(t, ch, "q", nil)
	must(t, ch.QueueBind("q", strings.Repeat("#.a.", 60)+"#", "amq.topic", false, nil))
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	keys := slices.Repeat([]any{strings.Repeat("a.", 120)}, 400)
	must(t, ch.Publish("amq.topic", "", false, false, amqp.Publishing{Headers: amqp.Table{"CC": keys}}))
	if refusal := <-closed; refusal.Code != amqp.PreconditionFailed || !strings.Contains(refusal.Reason, "limit of 200000 steps") {
		t.Errorf("the channel ended with %v", refusal)
	}
}

func TestADeadLetterThatIsTooCostlyToRouteIsParked(t *testing.T) {
	ch := channel(t, open(t, broker.Config{}).URL())
	_, err := ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-dead-letter-exchange": "amq.topic"})
	must(t, err)
	must(t, ch.QueueBind("q", strings.Repeat("#.a.", 60)+"#", "amq.topic", false, nil))
	keys := slices.Repeat([]any{strings.Repeat("a.", 120)}, 400)
	must(t, ch.Publish("", "q", false, false, amqp.Publishing{Headers: amqp.Table{"BCC": keys}}))
	d, _, err := ch.Get("q", false)
	must(t, err)
	must(t, d.Reject(false))
	parked, _, err := ch.Get("q.error", true)
	must(t, err)
	if failures := fmt.Sprint(parked.Headers["x-failures"]); !strings.Contains(failures, "limit of 200000 steps") {
		t.Errorf("its failures are %s", failures)
	}
}
