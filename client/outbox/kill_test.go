package outbox_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/client/outbox"
)

const (
	victimVariable = "OUTBOX_TEST_VICTIM"
	dying          = "dying\n"
)

// A victim is a service in a process of its own, which is killed after so many steps. A step is a
// statement, a commit, or a write to the broker.
type victim struct {
	Backend, Address, Prefix, URL string
	Steps                         int64
}

func runVictim(script string) (exitCode int) {
	var v victim
	err := json.Unmarshal([]byte(script), &v)
	if err == nil {
		err = v.run()
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}

func (v victim) run() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var steps atomic.Int64
	step := func(string) {
		if steps.Add(1) == v.Steps {
			fmt.Print(dying)
			self, _ := os.FindProcess(os.Getpid())
			_ = self.Kill()
			select {}
		}
	}
	dialer := client.Dialer{Logger: slog.New(slog.DiscardHandler), NetDial: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return &watchedConn{Conn: conn, step: step}, err
	}}
	db, _, err := backends[slices.IndexFunc(backends, func(b backend) bool { return b.name == v.Backend })].open(v.Address)
	if err != nil {
		return err
	}
	db = watched{db, step}
	box, err := outbox.New(db, outbox.Options{Prefix: v.Prefix, Dialer: dialer})
	if err != nil {
		return err
	}
	c, err := dialer.Dial(ctx, v.URL)
	if err != nil {
		return err
	}
	return service{db, box, c, v.Prefix}.run(ctx)
}

type watchedConn struct {
	net.Conn
	step   func(string)
	writes int
	amqp   bool
}

func (c *watchedConn) Write(p []byte) (int, error) {
	const loginWrites = 5 // kills among those would all be alike
	n, err := c.Conn.Write(p)
	c.writes++
	c.amqp = c.amqp || string(p[:min(len(p), 4)]) == "AMQP"
	if !c.amqp || c.writes > loginWrites {
		c.step("write")
	}
	return n, err
}

// A service takes every step that the outbox and the inbox have, and can start again after any.
type service struct {
	db     database
	box    *outbox.Outbox[tx]
	client *client.Client
	prefix string
}

func (s service) run(ctx context.Context) error {
	err := s.db.Transact(ctx, func(t tx) error {
		added, err := t.Exec(ctx, "INSERT INTO "+s.prefix+"_orders VALUES (1) ON CONFLICT DO NOTHING")
		if err != nil || added == 0 {
			return err
		}
		return errors.Join(
			s.box.Add(ctx, t, toEvents, Order{1, client.Bytes(noise(5000))}),
			s.box.Add(ctx, t, client.ToQueue("late"), Order{N: 1}),
			s.box.Add(ctx, t, toEvents, Order{N: 2}),
			s.box.Add(ctx, t, client.ToQueue("late"), Order{N: 2}))
	})
	if err != nil {
		return err
	}
	if err := s.box.Flush(ctx, s.client); err != nil && !errors.Is(err, outbox.ErrRefused) {
		return err
	}
	if err := errors.Join(s.client.Declare(ctx, client.Queue{Name: "late"}), s.consume(ctx)); err != nil {
		return err
	}
	return s.box.Flush(ctx, s.client)
}

// consume returns once both orders have been acknowledged.
func (s service) consume(ctx context.Context) error {
	consuming, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() {
		ended <- s.client.Consume(consuming, client.Consumer{Queue: "work", RetryDelays: []time.Duration{time.Millisecond}},
			outbox.Handle(s.box, "shipping", func(ctx context.Context, t tx, _ *client.Message, order Order) error {
				return errors.Join(ship(ctx, t, s.prefix, order.N), s.client.Send(ctx, client.ToQueue("shipped"), Order{N: order.N}))
			}))
	}()
	acknowledged := 0
	for _, err := range s.client.Journal("work").Follow(ctx, client.Spy{}) {
		acknowledged++
		if err != nil || acknowledged == 2 {
			stop()
			return errors.Join(err, <-ended)
		}
	}
	return nil
}

func TestAKillAfterAnyStepLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	for _, b := range backends {
		t.Run(b.name, func(t *testing.T) {
			s := newScene(t, b)
			s.ctx = t.Context()
			s.options.InboxRetention = -1 // the victims' clocks do not advance, so their records would look old
			s.box = s.open(s.db)
			s.exec("CREATE TABLE @_orders (n bigint PRIMARY KEY)")
			s.exec("CREATE TABLE @_shipments (n bigint)")
			s.declare(client.Queue{Name: "work", Journal: true, Arguments: map[string]any{"x-journal-max-age": 1000 * time.Hour}},
				client.Queue{Name: "shipped"},
				client.Binding{Exchange: "amq.fanout", Queue: "work"}, client.Binding{Exchange: "amq.fanout", Queue: "orders"})
			steps := int64(1)
			for s.killAndRecover(victim{b.name, s.address, s.options.Prefix, s.broker.URL, steps}) {
				steps++
			}
			t.Log(steps-1, "kills")
			equal(s, "the service has dozens of steps", steps > 40, true)
		})
	}
}

// killAndRecover reports false once the victim has outlived its steps.
func (s *scene) killAndRecover(v victim) (killed bool) {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	script, err := json.Marshal(v)
	s.check(err)
	process := exec.CommandContext(ctx, os.Args[0])
	process.Env = append(os.Environ(), victimVariable+"="+string(script), "GORACE=atexit_sleep_ms=0")
	output, err := process.CombinedOutput()
	killed = string(output) == dying
	if err != nil && !killed {
		s.Fatalf("the victim of step %d: %v: %s", v.Steps, err, output)
	}
	s.broker.Advance(72 * time.Hour)
	s.check(service{s.db, s.box, s.client, v.Prefix}.run(ctx))

	after := fmt.Sprint(", after a kill at step ", v.Steps)
	equal(s, "orders"+after, s.take("orders"), upTo(2))
	equal(s, "late"+after, s.take("late"), upTo(2))
	equal(s, "shipments"+after, s.numbers("SELECT n FROM @_shipments ORDER BY n"), upTo(2))
	equal(s, "shipped"+after, slices.Sorted(slices.Values(s.take("shipped"))), upTo(2))
	s.expectNoRows()

	s.exec("DELETE FROM @_orders")
	s.exec("DELETE FROM @_shipments")
	s.check(s.client.Delete(ctx, client.Queue{Name: "late"}))
	_, err = s.client.Journal("work").Purge(ctx)
	s.check(err)
	return killed
}
