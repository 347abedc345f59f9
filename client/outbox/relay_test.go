package outbox_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/client/outbox"
)

var toEvents = client.ToExchange("amq.fanout", "")

func small(name string, length int) client.Queue {
	return client.Queue{Name: name, Arguments: map[string]any{"x-max-length": length, "x-overflow": "reject-publish"}}
}

func (s *scene) refused() []outbox.Refusal {
	s.Helper()
	refused, err := s.box.Refused(s.ctx)
	s.check(err)
	return refused
}

// freeze starts a Flush of another process, and returns once that has stopped after a statement with the given text.
func (s *scene) freeze(after string) (thaw func() error) {
	frozen, thawed, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	stop := sync.OnceFunc(func() {
		close(frozen)
		select {
		case <-thawed:
		case <-s.ctx.Done():
		}
	})
	box := s.open(watched{s.db, func(statement string) {
		if strings.Contains(statement, after) {
			stop()
		}
	}})
	go func() { ended <- box.Flush(s.ctx, s.client) }()
	<-frozen
	return func() error {
		close(thawed)
		return <-ended
	}
}

const (
	batchOpened = "first_number = $2, turns"
	batchSent   = "begin"
)

func opening(s *scene) string {
	if s.db.Dialect() == outbox.DialectSQLite {
		return strings.ReplaceAll(batchOpened, "$", "?")
	}
	return batchOpened
}

func TestSeveralRelaysSendOnceAndInOrderThroughAFullQueue(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		const count = 300
		s.declare(small("small", 20), client.Binding{Exchange: "amq.fanout", Queue: "small"}, client.Binding{Exchange: "amq.fanout", Queue: "orders"})
		for range 3 {
			s.relay(s.open(s.db), s.broker.Client())
		}
		for n := 1; n <= count; n += 3 {
			s.add(toEvents, n, n+1, n+2)
		}
		var got []int
		s.await("all messages", func() bool {
			got = append(got, s.take("small")...)
			return len(got) >= count
		})
		s.awaitEmpty()
		equal(s, "the small queue", append(got, s.take("small")...), upTo(count))
		equal(s, "the other", s.take("orders"), upTo(count))
	})
}

func TestARelayTakesOverFromOneThatIsFrozen(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		s.add(toOrders, 1)
		asleep, woken := make(chan struct{}), make(chan struct{})
		nap := sync.OnceFunc(func() {
			close(asleep)
			<-woken
		})
		s.relay(s.open(watched{s.db, func(statement string) {
			if statement == "committed" { // its first batch is over, so it is no longer new
				nap()
			}
		}}), s.client)
		<-asleep
		s.add(toOrders, 2, 3)
		thaw := s.freeze(opening(s))
		close(woken)
		s.add(toOrders, 4)
		s.awaitEmpty()
		s.check(thaw())
		equal(s, "orders", s.take("orders"), upTo(4))
	})
}

func TestALateRelayCannotRepeatWhatWasRenumberedAfterARefusal(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		s.add(client.ToQueue("late"), 1)
		s.add(toOrders, 1, 2)
		thaw := s.freeze(opening(s))
		s.wantError(s.box.Flush(s.ctx, s.client), outbox.ErrRefused)
		s.declare(client.Queue{Name: "late"})
		_ = thaw() // it still finds the hold
		s.flush()
		equal(s, "late", s.take("late"), []int{1})
		equal(s, "orders", s.take("orders"), upTo(2))
		s.expectNoRows()
	})
}

func TestABatchIsNotRepeatedAfterMonthsOrUnderAnotherLogin(t *testing.T) {
	users := brokertest.WithConfig(func(c *broker.Config) {
		// These are RabbitMQ's quick hashes. Under the race detector, our own can take longer than a dial may.
		c.Definitions = []byte(`{"users": [
				{"name": "guest", "password_hash": "c2FsdDRwMuw4kgNZhm0cEYx1m4NAR6BCdplxDdFbnDjbRIKq", "tags": ["administrator"]},
				{"name": "next", "password_hash": "c2FsdBbOGprEmbuS4NQkJMWFgsOtBIH8VSqtOMnRVtMcWW19", "tags": []}],
			"permissions": [
				{"user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"},
				{"user": "next", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}]}`)
	})
	onEachBackend(t, func(s *scene) {
		s.add(toOrders, 1, 2)
		thaw := s.freeze(batchSent)
		s.broker.Advance(300 * 24 * time.Hour)
		s.add(toOrders, 3)
		next, err := s.broker.Dialer().Dial(s.ctx, "amqp://next:a%20long%20password@"+s.broker.URL[strings.Index(s.broker.URL, "@")+1:])
		s.check(err)
		defer next.Close()
		s.check(s.box.Flush(s.ctx, next))
		s.check(thaw())
		equal(s, "orders", s.take("orders"), upTo(3))
	}, users)
}

func TestARefusedMessageIsShownAndHoldsBackOnlyItsOwnPlace(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		unbound, bound := client.ToExchange("amq.direct", "unbound"), client.ToExchange("amq.direct", "bound")
		s.declare(client.Queue{Name: "late"}, client.Binding{Exchange: "amq.direct", Key: "bound", Queue: "orders"})
		s.add(bound, 1)
		s.commit(unbound, Order{1, client.Bytes(noise(5000))}, client.WithID("stuck"))
		s.add(client.ToExchange("missing", "a"), 8)
		s.add(client.ToExchange("missing", "b"), 9)
		s.add(unbound, 2)
		s.add(bound, 2)
		s.wantError(s.box.Flush(s.ctx, s.client), outbox.ErrRefused)
		equal(s, "the others", s.take("orders"), upTo(2))
		refused, status := s.refused(), s.status()
		equal(s, "waiting and refused", []int64{status.Waiting, status.Refused}, []int64{4, 2})
		equal(s, "the first", []string{refused[0].ID, refused[0].Type, refused[0].To.Key}, []string{"stuck", "Order", "unbound"})
		equal(s, refused[0].Reason, strings.Contains(refused[0].Reason, "no route"), true)

		s.check(s.box.Discard(s.ctx, refused[1]))
		s.wantError(s.box.Discard(s.ctx, refused[1]), client.ErrNotFound)
		s.relay(s.box, s.client)
		s.await("another try", func() bool { return s.refused()[0].Tries > 2 })
		s.broker.Advance(48 * time.Hour) // the relay's upload expires
		s.declare(client.Binding{Exchange: "amq.direct", Key: "unbound", Queue: "late"},
			client.Exchange{Name: "missing", Kind: client.Fanout}, client.Binding{Exchange: "missing", Queue: "orders"})
		s.awaitEmpty()
		equal(s, "once bound", s.take("late"), upTo(2))
		equal(s, "behind the discarded one", s.take("orders"), []int{9})
		s.expectNoRows()
	})
}

func TestAQueueThatStaysFullHoldsItsExchangeAndGivesNoOtherQueueACopyTwice(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		s.declare(small("small", 1), client.Queue{Name: "other"},
			client.Binding{Exchange: "amq.fanout", Queue: "small"}, client.Binding{Exchange: "amq.fanout", Queue: "orders"})
		s.add(toEvents, 1, 2)
		s.add(client.ToExchange("amq.fanout", "another key"), 3)
		s.add(client.ToQueue("other"), 1)
		s.wantError(s.box.Flush(s.ctx, s.client), outbox.ErrRefused)
		equal(s, "other", s.take("other"), []int{1})
		s.broker.Advance(72 * time.Hour)
		s.relay(s.box, s.client)
		var got []int
		s.await("all three", func() bool {
			got = append(got, s.take("small")...)
			return len(got) >= 3
		})
		s.awaitEmpty()
		equal(s, "small", got, upTo(3))
		equal(s, "orders", s.take("orders"), upTo(3))
	})
}

func TestAnAttachmentThatIsTooLargeOrDamagedIsARefusal(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		s.commit(client.ToQueue("a"), Order{1, client.Bytes(noise(200_000))})
		s.commit(client.ToQueue("b"), Order{2, client.Bytes(noise(5000))})
		s.exec("DELETE FROM @_outbox_chunks WHERE length(content) = 5000")
		s.add(client.ToQueue("c"), 3)
		s.exec("UPDATE @_outbox SET content = substr(content, 1, 20) WHERE routing_key = 'c'")
		s.add(toOrders, 4)
		s.declare(client.Queue{Name: "a"}, client.Queue{Name: "b"}, client.Queue{Name: "c"})
		s.wantError(s.box.Flush(s.ctx, s.client), outbox.ErrRefused)
		equal(s, "orders", s.take("orders"), []int{4})
		equal(s, "refusals", len(s.refused()), 3)
		for _, refusal := range s.refused() {
			s.check(s.box.Discard(s.ctx, refusal))
		}
		s.expectNoRows()
	}, brokertest.WithConfig(func(c *broker.Config) { c.MaxMessageSize = 100_000 }))
}

func TestAMessageDeletedByHandStopsNothing(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		s.add(toOrders, 1, 2, 3, 4)
		s.exec("DELETE FROM @_outbox WHERE id = 1")
		stopped := errors.New("stopped")
		func() {
			defer func() { s.wantError(recover().(error), stopped) }()
			_ = s.open(watched{s.db, func(statement string) {
				if strings.Contains(statement, opening(s)) {
					panic(stopped)
				}
			}}).Flush(s.ctx, s.client)
		}()
		s.exec("DELETE FROM @_outbox WHERE id = 3")
		s.flush()
		equal(s, "orders", s.take("orders"), []int{2, 4})
		s.expectNoRows()
	})
}

func TestNoMessageIsTakenForARepeatAfterTheDatabaseIsRestored(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		s.add(toOrders, 1)
		s.relay(s.box, s.client)
		s.awaitEmpty()
		s.exec("CREATE TABLE @_backup AS SELECT * FROM @_outbox_batch")
		s.add(toOrders, 2)
		s.awaitEmpty()
		s.exec("UPDATE @_outbox_batch SET (version, sequence, first_number, turns) = (SELECT version, sequence, first_number, turns FROM @_backup)")
		s.add(toOrders, 3)
		s.awaitEmpty()
		equal(s, "orders", s.take("orders"), upTo(3))
	})
}

func TestARelayGoesOnWithABrokerThatHasLostItsSequences(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		s.add(toOrders, 1)
		s.add(client.ToQueue("late"), 1)
		s.wantError(s.box.Flush(s.ctx, s.client), outbox.ErrRefused)
		s.broker = brokertest.New(s)
		s.client = s.broker.Client()
		s.declare(client.Queue{Name: "orders"}, client.Queue{Name: "late"})
		s.relay(s.box, s.client)
		s.add(toOrders, 2)
		s.awaitEmpty()
		s.broker.Advance(400 * 24 * time.Hour)
		s.add(toOrders, 3, 4)
		s.awaitEmpty()
		equal(s, "late", s.take("late"), []int{1})
		equal(s, "orders", s.take("orders"), []int{2, 3, 4})
	})
}

func TestAnElectionRepeatsNothing(t *testing.T) {
	t.Parallel()
	s, cluster := newScene(t, backends[0]), brokertest.NewCluster(t, 3)
	s.client = cluster.Client()
	s.declare(client.Queue{Name: "orders"})
	s.add(toOrders, upTo(20)...)
	thaw := s.freeze(batchSent)
	cluster.Stop(cluster.Leader())
	s.add(toOrders, 21)
	s.relay(s.box, s.client)
	s.awaitEmpty()
	s.check(thaw())
	equal(s, "orders", s.take("orders"), upTo(21))
}
