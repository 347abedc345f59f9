//go:build unix

package clusters

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

func sendNumbered(t *testing.T, n *node, prefix string, count int) {
	t.Helper()
	c := dial(t, n)
	check(t, c.Declare(t.Context(), client.Queue{Name: "q"}))
	for i := range count {
		check(t, c.Send(t.Context(), client.ToQueue("q"), fmt.Append(nil, prefix, i)))
	}
	check(t, c.Close())
}

// expectNumbered requires that so many of the queue's messages have the prefix. It takes none.
func expectNumbered(t *testing.T, url, prefix string, want int) {
	t.Helper()
	got := 0
	eventually(t, "the whole queue to be read", func() bool {
		conn, err := amqp.Dial(url)
		if err != nil {
			return false
		}
		defer conn.Close()
		got = 0
		ch, err := conn.Channel()
		for more := true; more && err == nil; {
			var d amqp.Delivery
			d, more, err = ch.Get("q", false)
			if strings.HasPrefix(string(d.Body), prefix) {
				got++
			}
		}
		return err == nil
	})
	if got != want {
		t.Errorf("%d messages begin with %q, want %d", got, prefix, want)
	}
}

func (f *fleet) expectStop(n *node, reason string) {
	f.t.Helper()
	_, err := n.WaitLog("this node's data is not its cluster's: " + reason + ".*keep the old directory")
	check(f.t, err)
	f.net.unplug(n)
	if n.Wait() == nil {
		f.t.Fatal("the node ended with status 0")
	}
}

func TestANodeStopsWhenAnOldCopyHasCostTheClusterItsHistory(t *testing.T) {
	t.Parallel()
	f := newFleet(t, binary(t), 3)
	l := f.leader()
	a, b := f.others(l)[0], f.others(l)[1]
	sendNumbered(t, l, "early", 5)
	f.stop(a)
	old := filepath.Join(t.TempDir(), "old")
	check(t, os.CopyFS(old, os.DirFS(a.Data)))
	f.start(a)
	f.awaitHealth()

	f.stop(b)
	sendNumbered(t, l, "forgotten", 50)
	f.stop(a)
	f.stop(l)
	a.Data = old
	f.start(a, b)
	sendNumbered(t, a, "later", 80)
	f.start(l)
	f.expectStop(l, "")
	check(t, l.Launch())
	f.expectStop(l, "")

	// The remedy: the node joins anew, and the directory that was set aside gives up what only it has.
	aside := f.binary.Prepare(t)
	aside.Data, l.Data = l.Data, t.TempDir()
	f.start(l)
	f.awaitHealth()
	f.stop(a)
	expectNumbered(t, l.url(), "later", 80)
	if out, err := f.binary.Command(t.Context(), "cluster", "recover", "--data", aside.Data, "--yes").CombinedOutput(); err != nil {
		t.Fatalf("cluster recover: %v\n%s", err, out)
	}
	aside.Restart(t)
	expectNumbered(t, aside.URL(), "forgotten", 50)
}

func TestAReplicaWhoseStateDiffersStops(t *testing.T) {
	t.Parallel()
	f := newFleet(t, binary(t), 3)
	sendNumbered(t, f.leader(), "kept", 5)
	odd := f.leader()
	f.stop(odd)

	// Its last entry comes to have done more than it did on the others. Every checksum is right.
	m, err := state.Open(filepath.Join(odd.Data, state.FileName))
	check(t, err)
	purge := state.AppendCommand(nil, &state.Purge{Queue: m.VHosts["/"].Queues["q"].ID}, 0)
	check(t, leader.NewReplica(m).Apply(m.Applied()+1, m.AppliedTerm(), [][]byte{purge}))
	last := m.Applied() - 1
	_, err = m.Checkpoint()
	check(t, err)
	check(t, leader.NewReplica(m).Apply(last, m.AppliedTerm(), nil))
	check(t, m.Close())

	f.start(odd)
	f.expectStop(odd, `after entry \d+ its state differs`)
	expectNumbered(t, f.others(odd)[0].url(), "kept", 5)
}
