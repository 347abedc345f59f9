//go:build postgres

package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/client/outbox"
	"github.com/cloakroom-mq/cloakroom/client/outbox/pgxoutbox"
)

var backends = []backend{
	{"pgx", postgresAddress, func(address string) (database, func(), error) {
		config, err := pgxpool.ParseConfig(address)
		if err != nil {
			return nil, nil, err
		}
		config.MaxConns = 10
		pool, err := pgxpool.NewWithConfig(context.Background(), config)
		return anyTx[pgx.Tx]{pgxoutbox.Pool(pool)}, pool.Close, err
	}},
	{"sql", postgresAddress, func(address string) (database, func(), error) {
		db, err := sql.Open("pgx", address)
		return anyTx[*sql.Tx]{outbox.Postgres(db)}, func() { db.Close() }, err
	}},
}

func postgresAddress(t testing.TB) string {
	address := os.Getenv("CLOAKROOM_TEST_POSTGRES")
	if address == "" {
		t.Fatal("run `.ci/run postgres`, or set CLOAKROOM_TEST_POSTGRES to the URL of a database that may be filled with tables")
	}
	return address
}

func TestMessagesFollowTheOrderOfCommitsAndAnOpenTransactionHoldsNothingUp(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		s.check(s.db.Transact(s.ctx, func(slow tx) error {
			s.check(s.box.Add(s.ctx, slow, toOrders, Order{N: 3}))
			s.add(toOrders, 1)
			s.flush()
			s.add(toOrders, 2)
			return s.box.Add(s.ctx, slow, toOrders, Order{N: 4})
		}))
		s.flush()
		equal(s, "orders", s.take("orders"), upTo(4))
	})
}

func TestWritersThatAddBeforeTheyLockAreSentInTheOrderOfTheirChanges(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		const writers, each = 5, 40
		s.exec("CREATE TABLE @_history (position bigserial, n bigint)")
		for range 3 {
			s.relay(s.open(s.db), s.broker.Client())
		}
		var writing sync.WaitGroup
		for w := range writers {
			writing.Go(func() {
				for n := w * each; n < (w+1)*each; n++ {
					err := s.db.Transact(s.ctx, func(t tx) error {
						added := s.box.Add(s.ctx, t, toOrders, Order{N: n})
						_, err := t.Exec(s.ctx, fmt.Sprintf("LOCK %[1]s_history; INSERT INTO %[1]s_history (n) VALUES (%d)", s.options.Prefix, n))
						return errors.Join(added, err)
					})
					if err != nil {
						s.Error(err)
					}
				}
			})
		}
		writing.Wait()
		s.awaitEmpty()
		equal(s, "orders", s.take("orders"), s.numbers("SELECT n FROM @_history ORDER BY position"))
	})
}

func TestAddingCausesNoSerializationFailure(t *testing.T) {
	onEachBackend(t, func(s *scene) {
		serializably := func(n int, meanwhile func() error) error {
			return s.db.Transact(s.ctx, func(t tx) error {
				_, err := t.Exec(s.ctx, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
				return errors.Join(err, s.box.Add(s.ctx, t, toOrders, Order{N: n}), meanwhile())
			})
		}
		s.check(serializably(2, func() error { return serializably(1, func() error { return nil }) }))
		s.flush()
		equal(s, "orders", s.take("orders"), upTo(2))
	})
}

func TestARelayOutlastsTheLossOfItsConnections(t *testing.T) {
	t.Parallel()
	s := newScene(t, backends[0])
	db, closeDB, err := backends[0].open(s.address + "&application_name=" + s.options.Prefix)
	s.check(err)
	t.Cleanup(closeDB)
	s.relay(s.open(db), s.client)
	for n := 1; n <= 100; n += 2 {
		s.add(toOrders, n, n+1)
		s.exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '@'")
	}
	s.awaitEmpty()
	equal(s, "orders", s.take("orders"), upTo(100))
}

// BenchmarkRelay drains a backlog of messages of about 1 KB into a broker on disk.
func BenchmarkRelay(b *testing.B) {
	type Event struct{ Text string }
	event := Event{fmt.Sprintf("%x", noise(500))}
	for _, backend := range backends {
		b.Run(backend.name, func(b *testing.B) {
			s := newScene(b, backend, brokertest.OnDisk())
			for left := b.N; left > 0; left -= 1000 {
				s.check(s.db.Transact(s.ctx, func(t tx) (err error) {
					for range min(left, 1000) {
						err = errors.Join(err, s.box.Add(s.ctx, t, client.ToQueue("orders"), event))
					}
					return err
				}))
			}
			b.ResetTimer()
			s.flush()
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
			stored, err := s.client.Count(s.ctx, "orders")
			s.check(err)
			equal(b, "stored", stored, b.N)
		})
	}
}
