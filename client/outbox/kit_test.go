package outbox_test

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/client/outbox"
)

func TestMain(m *testing.M) {
	if script := os.Getenv(victimVariable); script != "" {
		os.Exit(runVictim(script))
	}
	goleak.VerifyTestMain(m)
}

// patience only ends a test that would otherwise hang.
const patience = 2 * time.Minute

// A tx is a transaction of any driver, so that one test serves them all.
type tx = outbox.Querier

type database = outbox.Database[tx]

// A backend is a database server with a driver.
type backend struct {
	name   string
	create func(testing.TB) (address string)
	open   func(address string) (db database, closeDB func(), err error)
}

type anyTx[Tx any] struct{ outbox.Database[Tx] }

func (anyTx[Tx]) In(t tx) outbox.Querier { return t }

func (d anyTx[Tx]) Transact(ctx context.Context, work func(tx) error) error {
	return d.Database.Transact(ctx, func(t Tx) error { return work(d.Database.In(t)) })
}

// A watched database calls step around each statement and commit.
type watched struct {
	database
	step func(statement string)
}

func (w watched) Exec(ctx context.Context, statement string, args ...any) (int64, error) {
	return watchedTx{w.database, w.step}.Exec(ctx, statement, args...)
}

func (w watched) Transact(ctx context.Context, work func(tx) error) error {
	w.step("begin")
	defer w.step("committed")
	return w.database.Transact(ctx, func(t tx) error { return work(watchedTx{t, w.step}) })
}

type watchedTx struct {
	tx
	step func(statement string)
}

func (w watchedTx) Exec(ctx context.Context, statement string, args ...any) (int64, error) {
	defer w.step(statement)
	return w.tx.Exec(ctx, statement, args...)
}

type Order struct {
	N       int
	Invoice client.Data `json:",omitzero"`
}

var toOrders = client.ToQueue("orders")

// A scene is an outbox, and a broker with the queue orders.
type scene struct {
	testing.TB
	ctx     context.Context
	broker  *brokertest.Broker
	client  *client.Client
	db      database
	address string
	options outbox.Options
	box     *outbox.Outbox[tx]
}

func onEachBackend(t *testing.T, test func(*scene), options ...brokertest.Option) {
	t.Parallel()
	for _, b := range backends {
		t.Run(b.name, func(t *testing.T) { test(newScene(t, b, options...)) })
	}
}

func newScene(t testing.TB, b backend, options ...brokertest.Option) *scene {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	s := &scene{TB: t, ctx: ctx, broker: brokertest.New(t, options...), address: b.create(t)}
	s.client = s.broker.Client()
	s.declare(client.Queue{Name: "orders"})
	db, closeDB, err := b.open(s.address)
	s.check(err)
	t.Cleanup(closeDB)
	s.db = db
	s.options = outbox.Options{Prefix: "t" + strings.ToLower(rand.Text()), Dialer: s.broker.Dialer(), PollInterval: 5 * time.Millisecond}
	s.options.Dialer.Logger = slog.New(slog.DiscardHandler)
	s.box = s.open(db)
	s.check(s.box.Migrate(ctx))
	return s
}

// open returns the scene's outbox as another process would have it.
func (s *scene) open(db database) *outbox.Outbox[tx] {
	box, err := outbox.New(db, s.options)
	s.check(err)
	return box
}

func (s *scene) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) wantError(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("got the error %v, want %q", err, want)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (s *scene) declare(things ...client.Declaration) {
	s.Helper()
	s.check(s.client.Declare(s.ctx, things...))
}

func (s *scene) commit(to client.Address, body any, options ...client.SendOption) {
	s.Helper()
	s.check(s.db.Transact(s.ctx, func(t tx) error { return s.box.Add(s.ctx, t, to, body, options...) }))
}

func (s *scene) add(to client.Address, numbers ...int) {
	s.Helper()
	s.check(s.db.Transact(s.ctx, func(t tx) error {
		for _, n := range numbers {
			if err := s.box.Add(s.ctx, t, to, Order{N: n}); err != nil {
				return err
			}
		}
		return nil
	}))
}

func (s *scene) flush() {
	s.Helper()
	s.check(s.box.Flush(s.ctx, s.client))
}

// relay runs a relay until stop is called, or the test ends.
func (s *scene) relay(box *outbox.Outbox[tx], c *client.Client) (stop func()) {
	ctx, cancel := context.WithCancel(s.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		if err := box.Relay(ctx, c); err != nil {
			s.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	s.Cleanup(stop)
	return stop
}

func (s *scene) await(what string, done func() bool) {
	s.Helper()
	for !done() {
		select {
		case <-time.After(2 * time.Millisecond):
		case <-s.ctx.Done():
			s.Fatal("gave up waiting for", what)
		}
	}
}

func (s *scene) status() outbox.Status {
	s.Helper()
	status, err := s.box.Status(s.ctx)
	s.check(err)
	return status
}

func (s *scene) awaitEmpty() {
	s.Helper()
	s.await("an empty outbox", func() bool { return s.status().Waiting == 0 })
}

// numbers returns the first column of a query, in which @ is the prefix.
func (s *scene) numbers(query string) (all []int) {
	s.Helper()
	s.check(s.db.Query(s.ctx, strings.ReplaceAll(query, "@", s.options.Prefix), nil, func(row outbox.Row) error {
		var n int
		err := row.Scan(&n)
		all = append(all, n)
		return err
	}))
	return all
}

func (s *scene) exec(statement string) {
	s.Helper()
	_, err := s.db.Exec(s.ctx, strings.ReplaceAll(statement, "@", s.options.Prefix))
	s.check(err)
}

func (s *scene) expectNoRows() {
	s.Helper()
	for _, table := range []string{"outbox", "outbox_turns", "outbox_chunks", "outbox_holds"} {
		equal(s, "rows in "+table, s.numbers("SELECT count(*) FROM @_"+table), []int{0})
	}
}

// take empties a queue, and returns the numbers of its orders.
func (s *scene) take(queue string) (numbers []int) {
	s.Helper()
	for {
		err := s.client.Receive(s.ctx, queue, func(m *client.Message) error {
			var order Order
			err := m.Decode(s.ctx, &order)
			if err == nil && order.Invoice.HasValue() {
				_, err = order.Invoice.Bytes(s.ctx)
			}
			numbers = append(numbers, order.N)
			return err
		})
		if errors.Is(err, client.ErrEmpty) {
			return numbers
		}
		s.check(err)
	}
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i + 1
	}
	return numbers
}
