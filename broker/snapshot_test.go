package broker

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker/internal/harness"
	"github.com/cloakroom-mq/cloakroom/client"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(poll) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// startMember starts a node that keeps little log.
func startMember(t *testing.T, config Config) *node {
	t.Helper()
	return startMemberWith(t, config, harness.Hooks{})
}

func startMemberWith(t *testing.T, config Config, hooks harness.Hooks) *node {
	t.Helper()
	hooks.CheckpointBytes = 16 << 10
	config.Listen, config.ClusterSecret = "127.0.0.1:0", []byte("the secret of this test")
	if config.Join == "" {
		config.Peers = []string{config.Listen}
	}
	config.InMemory = config.DataDir == ""
	n, err := openNode(config, hooks)
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	return n
}

func dial(t *testing.T, n *node) *client.Client {
	t.Helper()
	must(t, n.WaitReady(t.Context()))
	c, err := client.Dialer{Logger: slog.New(slog.DiscardHandler)}.Dial(t.Context(), n.URL())
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *transcript) has(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), text)
}

func TestAJoinerGetsASnapshotAndEveryPackBeforeItsVote(t *testing.T) {
	for _, onDisk := range []bool{false, true} {
		t.Run(fmt.Sprint("on disk ", onDisk), func(t *testing.T) {
			t.Parallel()
			var log transcript
			firstConfig, secondConfig := Config{}, Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}
			if onDisk {
				firstConfig.DataDir, secondConfig.DataDir = t.TempDir(), t.TempDir()
			}
			first := startMember(t, firstConfig)
			c := dial(t, first)
			must(t, c.Declare(t.Context(), client.Queue{Name: "q"}))
			bodyOf := func(n int) []byte { return bytes.Repeat([]byte{byte(n)}, 3000+n%5/4*50_000) }
			sent := 0
			send := func() {
				must(t, c.Send(t.Context(), client.ToQueue("q"), bodyOf(sent)))
				sent++
			}
			for range 100 {
				send()
			}
			before := first.State().Applied()

			secondConfig.Join = first.Addr().String()
			second := startMember(t, secondConfig)
			eventually(t, "the joiner's vote", func() bool {
				send()
				members := first.Member().Members()
				return len(members) == 2 && members[1].Voter
			})
			if !second.Holds(before) || !log.has("installed a snapshot") {
				t.Errorf("the joiner has its vote; complete: %v, from a snapshot: %v", second.Holds(before), log.has("installed a snapshot"))
			}
			must(t, c.Close())
			eventually(t, "the removal", func() bool {
				_ = second.Member().Remove(t.Context(), first.Member().ID()) // the outcome can be unknown
				return len(second.Member().Members()) == 1
			})
			<-first.Done()
			c = dial(t, second)
			for n := range sent {
				must(t, c.Receive(t.Context(), "q", func(m *client.Message) error {
					body, err := m.Body.Bytes(t.Context())
					if !bytes.Equal(body, bodyOf(n)) {
						t.Errorf("message %d has %d bytes that are not its own", n, len(body))
					}
					return err
				}))
			}
		})
	}
}

// A lateSnapshot is a connection between nodes that carries a snapshot only once held is done.
type lateSnapshot struct {
	net.Conn
	held <-chan struct{}
}

func (c lateSnapshot) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(":raft-snapshot;")) {
		<-c.held
	}
	return c.Conn.Write(p)
}

func TestAJoinerThatKnowsNoMemberYetDoesNotTakeABodyForLost(t *testing.T) {
	t.Parallel()
	holding, release := context.WithCancel(t.Context())
	defer release()
	first := startMemberWith(t, Config{}, harness.Hooks{Dial: func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return lateSnapshot{conn, holding.Done()}, err
	}})
	c, body := dial(t, first), bytes.Repeat([]byte("large"), 10_000)
	must(t, c.Declare(t.Context(), client.Queue{Name: "q"}, client.Queue{Name: "filler"}))
	must(t, c.Send(t.Context(), client.ToQueue("q"), body))
	for range 100 {
		must(t, c.Send(t.Context(), client.ToQueue("filler"), body[:3000]))
	}

	var log transcript
	second := startMember(t, Config{Join: first.Addr().String(), Logger: slog.New(slog.NewTextHandler(&log, nil))})
	var conn *amqp.Connection
	eventually(t, "the joiner to take a client", func() bool {
		conn, _ = amqp.Dial(second.URL())
		return conn != nil
	})
	defer conn.Close()
	ch, err := conn.Channel()
	must(t, err)
	deliveries, err := ch.Consume("q", "", false, false, false, false, nil)
	must(t, err)
	eventually(t, "the joiner to wait for the body", func() bool { return log.has("a pack cannot be read for now") })
	release()
	if d := <-deliveries; !bytes.Equal(d.Body, body) {
		t.Errorf("got %d bytes", len(d.Body))
	}
}
