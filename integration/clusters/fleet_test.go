//go:build unix

package clusters

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

type node struct {
	*daemon.Daemon
	door string
}

func (n *node) url() string { return "amqp://guest:guest@" + n.door + "/" }

// A fleet is a cluster of processes. Only the test's own goroutine changes it.
type fleet struct {
	t       testing.TB
	binary  daemon.Binary
	net     *network
	secret  string
	nodes   []*node // the members
	spare   *node   // has a door, and is not a member
	allURLs []string
}

func newEmptyFleet(t testing.TB, b daemon.Binary) *fleet {
	return &fleet{t: t, binary: b, net: newNetwork(t), secret: secretFile(t, "the secret of this test's cluster")}
}

func newFleet(t testing.TB, b daemon.Binary, size int) *fleet {
	f := newEmptyFleet(t, b)
	for range size {
		f.nodes = append(f.nodes, f.newNode())
	}
	f.spare = f.newNode()
	f.start(f.nodes...)
	f.awaitHealth()
	return f
}

func (f *fleet) newNode() *node {
	n := &node{Daemon: f.binary.New(f.t.TempDir())}
	n.door = f.net.addDoor(f.t, n)
	f.allURLs = append(f.allURLs, n.url())
	f.t.Cleanup(func() {
		if f.kill(n); f.t.Failed() {
			logs := n.Logs()
			f.t.Logf("the end of the log of %s:\n%s", n.door, logs[max(0, len(logs)-8000):])
		}
	})
	return n
}

func secretFile(t testing.TB, secret string) string {
	path := filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(path, []byte(secret+"\n"), 0o600))
	return path
}

func (f *fleet) flags(n *node, more ...string) []string {
	return append([]string{"--advertise", n.door, "--cluster-secret-file", f.secret}, more...)
}

// start launches members, each with the current list of them all.
func (f *fleet) start(nodes ...*node) {
	f.t.Helper()
	var doors []string
	for _, n := range f.nodes {
		doors = append(doors, n.door)
	}
	for _, n := range nodes {
		f.launch(n, "--peers", strings.Join(doors, ","))
	}
}

func (f *fleet) launch(n *node, flags ...string) {
	f.t.Helper()
	n.Flags = f.flags(n, flags...)
	check(f.t, n.Launch())
	match, err := n.WaitLog(`listening for peers" node=(\w+) port=(\S+) `)
	check(f.t, err)
	f.net.plug(n, match[1], match[2])
}

func (f *fleet) kill(nodes ...*node) {
	for _, n := range nodes {
		f.net.unplug(n)
		n.Kill()
	}
}

func (f *fleet) stop(n *node) {
	f.t.Helper()
	f.net.unplug(n)
	check(f.t, n.Stop())
}

func (f *fleet) wipe(n *node) {
	f.t.Helper()
	f.kill(n)
	check(f.t, os.RemoveAll(n.Data))
}

func (f *fleet) others(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(f.nodes), func(other *node) bool { return other == n })
}

// get decodes a node's answer to a management request.
func get[T any](n *node, path string) (answer T, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://guest:guest@"+n.door+path, nil)
	if err != nil {
		return answer, err
	}
	req.Close = true
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return answer, errors.New(response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}

type member struct {
	ID, Address       string
	Voter, Running    bool
	Lag               int
	Applied, Compared uint64
	MissingPacks      int `json:"missing_packs"`
}

type status struct {
	Leader  string
	Level   int
	Members []member
}

// leader returns the member that says that it leads.
func (f *fleet) leader() (leader *node) {
	f.t.Helper()
	eventually(f.t, "a leader", func() bool {
		return slices.ContainsFunc(f.nodes, func(n *node) bool {
			s, _ := get[status](n, "/api/cluster")
			leader = n
			return s.Leader == n.door
		})
	})
	return leader
}

// awaitHealth waits until every member knows a leader, and sees all the members as voters that answer.
func (f *fleet) awaitHealth() {
	f.t.Helper()
	var complaint string
	healthy := within(patience, func() bool {
		return !slices.ContainsFunc(f.nodes, func(n *node) bool {
			s, err := get[status](n, "/api/cluster")
			complaint = fmt.Sprintf("%s says %+v, %v", n.door, s, err)
			return s.Leader == "" || len(s.Members) != len(f.nodes) ||
				slices.ContainsFunc(s.Members, func(m member) bool { return !m.Voter || !m.Running })
		})
	})
	if !healthy {
		f.t.Fatalf("the cluster did not recover: %s", complaint)
	}
}

// command runs the command line against a node.
func (f *fleet) command(n *node, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), daemon.Patience)
	defer cancel()
	out, err := f.binary.Command(ctx, append(args, "--url", n.url())...).CombinedOutput()
	return string(out), err
}
