package broker

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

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
	config.Listen, config.ClusterSecret = "127.0.0.1:0", []byte("the secret of this test")
	if config.Join == "" {
		config.Peers = []string{config.Listen}
	}
	config.InMemory = config.DataDir == ""
	n, err := openNode(config, harness.Hooks{CheckpointBytes: 16 << 10})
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
