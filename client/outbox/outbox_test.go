package outbox_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/client/outbox"
)

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

// once returns a reader that cannot seek.
func once(content []byte) io.Reader { return io.MultiReader(bytes.NewReader(content)) }

func (s *scene) expectContent(d client.Data, want []byte) {
	s.Helper()
	got, err := d.Bytes(s.ctx)
	s.check(err)
	equal(s, "the content is the same", bytes.Equal(got, want), true)
}

func TestOnlyWhatCommitsIsSent(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		s.add(toOrders, 1, 2)
		undo := errors.New("undo")
		s.wantError(s.db.Transact(s.ctx, func(t tx) error {
			return errors.Join(s.box.Add(s.ctx, t, toOrders, Order{9, client.Bytes(noise(5000))}), undo)
		}), undo)
		s.commit(client.ToQueue("no one"), Order{N: 9}, client.AllowUnroutable())
		s.add(toOrders, 3)
		equal(s, "waiting", s.status().Waiting, 4)
		s.broker.ExpectNone("orders")
		s.flush()
		equal(s, "orders", s.take("orders"), upTo(3))
		equal(s, "status", s.status(), outbox.Status{})
		s.expectNoRows()
	})
}

func TestAMessageKeepsItsEnvelopeTraceAndAttachmentsThroughAnOutage(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		type Dossier struct{ Scan, Put, Empty client.Data }
		scan, sentAt := noise(2<<20+5), time.UnixMilli(1700000000123)
		put, err := s.client.Put(s.ctx, bytes.NewReader(noise(6000)), time.Minute)
		s.check(err)
		span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}})
		s.check(s.db.Transact(s.ctx, func(t tx) error {
			return s.box.Add(trace.ContextWithSpanContext(s.ctx, span), t, toOrders, Dossier{client.Stream(once(scan)), put, client.Text("")},
				client.WithID("d\x00\xff"), client.WithHeader("tenant", "a"), client.WithEnvelope(client.Envelope{SentAt: sentAt, CorrelationID: "c"}))
		}))
		s.broker.Stop()
		s.commit(toOrders, once(scan[:1<<20])) // which needs no broker
		s.relay(s.box, s.client)
		s.broker.Advance(10 * 24 * time.Hour)
		s.broker.Restart()

		m := s.broker.Receive("orders")
		equal(s, "envelope", []string{m.ID, m.CorrelationID, m.Type, m.User}, []string{"d\x00\xff", "c", "Dossier", "guest"})
		equal(s, "sent at", m.SentAt, sentAt)
		equal(s, "headers", m.Headers, map[string]any{"tenant": "a", "traceparent": "00-" + span.TraceID().String() + "-" + span.SpanID().String() + "-00"})
		var d Dossier
		s.check(m.Decode(s.ctx, &d))
		s.expectContent(d.Scan, scan)
		s.expectContent(d.Put, noise(6000))
		s.expectContent(d.Empty, nil)
		s.awaitEmpty()
		s.broker.Advance(10 * 24 * time.Hour)
		s.expectContent(s.broker.Receive("orders").Body, scan[:1<<20])
		s.expectNoRows()
	}, brokertest.OnDisk())
}

func TestAFailedAddLeavesNothingInATransactionThatCommits(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		broken := errors.New("broken")
		s.check(s.db.Transact(s.ctx, func(t tx) error {
			s.wantError(s.box.Add(s.ctx, t, toOrders, io.MultiReader(once(noise(1<<20+1)), iotest.ErrReader(broken))), broken)
			s.wantError(s.box.Add(s.ctx, t, client.ToQueue(strings.Repeat("q", 256)), Order{}), client.ErrInvalid)
			spent := Order{1, client.Stream(once(noise(5000)))}
			s.check(s.box.Add(s.ctx, t, toOrders, spent))
			s.wantError(s.box.Add(s.ctx, t, toOrders, spent), client.ErrInvalid)
			return nil
		}))
		s.flush()
		equal(s, "orders", s.take("orders"), []int{1})
		s.expectNoRows()
	})
}

func TestMiddlewareMayChangeABodyButNotHideItsClaims(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		add := func(change func([]byte) client.Data, options ...client.SendOption) error {
			s.options.Dialer.SendMiddleware = []client.SendMiddleware{func(next client.Sender) client.Sender {
				return func(ctx context.Context, m *client.Outgoing) error {
					body, err := m.Body.Bytes(ctx)
					m.Body = change(append(body, strings.Repeat(" ", 5000)...)) // so that a stream is stored apart
					return errors.Join(err, next(ctx, m))
				}
			}}
			box := s.open(s.db)
			return s.db.Transact(s.ctx, func(t tx) error {
				return box.Add(s.ctx, t, toOrders, Order{1, client.Bytes(noise(5000))}, options...)
			})
		}
		streamed := func(body []byte) client.Data { return client.Stream(iotest.OneByteReader(once(body))) }
		for _, form := range []func([]byte) client.Data{client.Bytes, streamed} {
			s.wantError(add(func(body []byte) client.Data { return form(bytes.ToUpper(body)) }), client.ErrInvalid)
			s.wantError(add(form, client.WithHeader("bad", struct{}{})), client.ErrInvalid)
			s.check(add(form))
		}
		s.flush()
		equal(s, "orders", s.take("orders"), []int{1, 1})
		s.expectNoRows()
	})
}

func TestMigrateMayRunAtEveryStartAndSchemaDoesTheSame(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		s.add(toOrders, 1)
		s.check(s.box.Migrate(s.ctx))
		s.flush()

		s.options.Prefix += "2"
		s.box = s.open(s.db)
		s.exec(s.box.Schema())
		s.add(toOrders, 2)
		s.flush()

		s.options.Prefix += "3"
		s.box = s.open(s.db)
		outcomes := make(chan error)
		for range 4 {
			go func() { outcomes <- s.box.Migrate(s.ctx) }()
		}
		s.check(errors.Join(<-outcomes, <-outcomes, <-outcomes, <-outcomes))
		s.add(toOrders, 3)
		s.flush()
		equal(s, "orders", s.take("orders"), upTo(3))
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, options := range []outbox.Options{
		{Prefix: "a; DROP TABLE b"}, {Prefix: strings.Repeat("a", 41)}, {PollInterval: -1}, {Dialer: client.Dialer{Data: client.DataOptions{TTL: -1}}},
	} {
		if _, err := outbox.New(outbox.SQLite(nil), options); !errors.Is(err, client.ErrInvalid) {
			t.Errorf("%+v: %v", options, err)
		}
	}
}

func TestARelayEndsWithItsClient(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		c, ended := s.broker.Client(), make(chan error)
		go func() { ended <- s.box.Relay(context.Background(), c) }()
		s.add(toOrders, 1)
		s.awaitEmpty()
		s.check(c.Close())
		s.wantError(<-ended, client.ErrClosed)
	})
}

func TestNoDriverIsLinked(t *testing.T) {
	t.Parallel()
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "..").Output()
	if err != nil {
		t.Fatal(err)
	}
	if driver := regexp.MustCompile(`.*(jackc|sqlite|bbolt).*`).Find(linked); driver != nil {
		t.Errorf("it links %s", driver)
	}
}
