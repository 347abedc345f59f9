//go:build stores

package integration

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

// storeCluster is three real nodes, each of which keeps the port that it first got.
type storeCluster struct {
	t      *testing.T
	nodes  []*daemon.Daemon
	secret string
}

func newStoreCluster(t *testing.T) *storeCluster {
	c := &storeCluster{t: t, secret: filepath.Join(t.TempDir(), "secret")}
	check(t, os.WriteFile(c.secret, []byte("a secret that is long enough for a cluster"), 0o600))
	c.nodes = append(c.nodes, binary(t).Start(t, "--cluster-secret-file", c.secret, daemon.Founder))
	for range 2 {
		c.nodes = append(c.nodes, binary(t).Start(t, "--cluster-secret-file", c.secret, "--join", c.nodes[0].Address))
	}
	eventually(t, "three voters", func() bool { _, voters := c.status(); return voters == 3 })
	return c
}

func (c *storeCluster) status() (leader string, voters int) {
	answer, err := http.Get("http://guest:guest@" + c.nodes[0].Address + "/api/cluster")
	check(c.t, err)
	defer answer.Body.Close()
	var status struct {
		Leader  string
		Members []struct{ Voter bool }
	}
	check(c.t, json.NewDecoder(answer.Body).Decode(&status))
	for _, member := range status.Members {
		if member.Voter {
			voters++
		}
	}
	return status.Leader, voters
}

func (c *storeCluster) stop() {
	for _, d := range c.nodes {
		check(c.t, d.Stop())
	}
}

func (c *storeCluster) start(flags ...string) {
	for _, d := range c.nodes {
		d.Flags = append([]string{"--listen", d.Address, "--cluster-secret-file", c.secret}, flags...)
		check(c.t, d.Launch())
	}
	for _, d := range c.nodes {
		check(c.t, d.WaitReady())
	}
}

// loseLeader kills the leader, and returns a client of the next.
func (c *storeCluster) loseLeader() (*amqpClient, *daemon.Daemon) {
	leader, _ := c.status()
	i := slices.IndexFunc(c.nodes, func(d *daemon.Daemon) bool { return d.Address == leader })
	c.nodes[i].Kill()
	survivor := c.nodes[(i+1)%len(c.nodes)]
	eventually(c.t, "a new leader", func() bool {
		answer, err := http.Get("http://" + survivor.Address + "/readyz")
		return err == nil && answer.Body.Close() == nil && answer.StatusCode == http.StatusOK
	})
	return dial(c.t, survivor.URL()), c.nodes[i]
}

func TestStoreOfAClusterMovesToASharedOneAndBack(t *testing.T) {
	t.Parallel()
	cluster, store, keys := newStoreCluster(t), sharedFolder(t), newKeyFile(t)
	c := dial(t, cluster.nodes[1].URL())
	queue, bodies := c.queue("q", nil), storedBodies()[:5]
	c.send(queue, bodies...)

	cluster.stop()
	for _, d := range cluster.nodes {
		requireSuccess(t, "blobs", "move", "--data", d.Data, "--to", store.url, "--blob-key-file", keys)
	}
	requireSuccess(t, "keygen", "--rotate", keys)
	cluster.start("--blob-store", store.url, "--blob-key-file", keys)
	dial(t, cluster.nodes[2].URL()).send(queue, bodies...)
	c, lost := cluster.loseLeader()
	for _, body := range bodies {
		equal(t, "a moved body is intact", string(c.take(queue).Body) == body, true)
	}
	eventually(t, "the new leader to sweep", func() bool { return len(store.packs()) == len(bodies) })
	for _, d := range cluster.nodes {
		equal(t, "bytes that a node keeps of a shared store", blobUse(t, d), 0)
	}

	lost.Restart(t)
	cluster.stop()
	for i, d := range cluster.nodes {
		requireSuccess(t, "blobs", "move", "--data", d.Data, "--from", store.url, "--to", "local",
			"--blob-key-file", keys, "--decrypt", "--keep="+strconv.FormatBool(i < 2))
	}
	equal(t, "packs left in the shared store", len(store.packs()), 0)
	cluster.start()
	c, _ = cluster.loseLeader()
	c.expect(queue, bodies...)
}
