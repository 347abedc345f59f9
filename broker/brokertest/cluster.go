package brokertest

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/internal/harness"
	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
)

// A Cluster is several nodes that last as long as their test. They share one clock, and keep their
// data on disk. Its methods name a node by its number, from 0, and its clients know all the nodes.
type Cluster struct {
	// URLs and HTTP are those of [Broker], for each node.
	URLs, HTTP []string

	kit
	members []*member
	network *network
}

type member struct {
	config broker.Config
	port   *port
	node   atomic.Pointer[node] // nil while stopped
}

// NewCluster returns a cluster of the given size in which every node is ready. The options apply to each node.
func NewCluster(t testing.TB, size int, options ...Option) *Cluster {
	t.Helper()
	if size < 1 {
		t.Fatalf("brokertest: a cluster needs at least 1 node, not %d", size)
	}
	c := &Cluster{}
	c.init(t, c.currentLeader)
	var peers []string
	for range size {
		m := &member{config: c.configure(options), port: openPort(t)}
		m.config.DataDir, m.config.InMemory = t.TempDir(), false
		c.members, peers = append(c.members, m), append(peers, m.port.addr().String())
	}
	c.network = newNetwork(peers)
	t.Cleanup(c.stopAll)
	secret := []byte(rand.Text())
	for i, m := range c.members {
		m.config.Peers, m.config.Advertise, m.config.ClusterSecret = peers, peers[i], secret
		if m.config.Logger != nil {
			m.config.Logger = m.config.Logger.With("member", i)
		}
		c.Restart(i)
		url, scheme := m.node.Load().URL(), "http://"
		if strings.HasPrefix(url, "amqps:") {
			scheme = "https://"
		}
		c.URLs, c.HTTP = append(c.URLs, url), append(c.HTTP, scheme+peers[i])
	}
	c.urls = slices.Clone(c.URLs)
	c.WaitReady()
	return c
}

func (c *Cluster) member(i int) *member {
	c.t.Helper()
	if i < 0 || i >= len(c.members) {
		c.t.Fatalf("brokertest: there is no node %d: they are numbered from 0 to %d", i, len(c.members)-1)
	}
	return c.members[i]
}

// Stop shuts a node down cleanly, if it runs, and so a leader hands over first. To lose a node without
// warning, Partition it before. The port stays reserved, and hangs up on clients.
func (c *Cluster) Stop(i int) {
	c.t.Helper()
	n := c.member(i).node.Swap(nil)
	if n == nil {
		return
	}
	if err := n.Err(); err != nil {
		c.t.Errorf("brokertest: node %d had stopped by itself: %v", i, err)
	}
	if err := n.Close(); err != nil {
		c.t.Errorf("brokertest: stop node %d: %v", i, err)
	}
}

// stopAll leaves the leader till last, which spares the elections.
func (c *Cluster) stopAll() {
	leader, _ := c.leading()
	for i := range c.members {
		c.Stop((leader + 1 + i) % len(c.members))
	}
}

// Restart stops a node if it runs, and starts it on the same data and at the same URL. It does not
// wait for the node to find the others: see WaitReady.
func (c *Cluster) Restart(i int) {
	c.t.Helper()
	c.Stop(i)
	m := c.member(i)
	n, err := openNode(m.config, m.port, harness.Hooks{Clock: &c.clock, Dial: c.network.dialer(i)})
	if err != nil {
		c.t.Fatalf("brokertest: start node %d: %v", i, err)
	}
	m.node.Store(n)
}

// Partition cuts the given nodes off from the others, in place of any earlier partition. They still
// reach each other, and clients still reach every node.
func (c *Cluster) Partition(nodes ...int) {
	c.t.Helper()
	for _, i := range nodes {
		c.member(i)
	}
	c.network.split(slices.Clone(nodes))
}

// Heal ends the partition.
func (c *Cluster) Heal() { c.network.split(nil) }

// Leader waits until a node is serving as the leader, and returns its number. One that has lost its
// majority does not count, even before it has noticed.
func (c *Cluster) Leader() (number int) {
	c.t.Helper()
	c.await("wait for a leader", func(context.Context) error {
		var e *leader.Leader
		number, e = c.leading()
		if e == nil {
			return errNoLeader
		}
		return nil
	})
	return number
}

// WaitReady waits for a leader, and until every running node that can reach it serves clients and has
// caught up with it, blobs included.
func (c *Cluster) WaitReady() {
	c.t.Helper()
	c.await("wait for the nodes", func(ctx context.Context) error {
		leader, e := c.leading()
		if e == nil {
			return errNoLeader
		}
		applied := c.members[leader].node.Load().State().Applied()
		for _, n := range c.reachedBy(leader) {
			if err := n.WaitReady(ctx); err != nil {
				return err
			}
			isVoter := func(m cluster.Member) bool { return m.Voter && m.ID == n.Member().ID() }
			if !n.Holds(applied) || !slices.ContainsFunc(n.Member().Members(), isVoter) {
				return errors.New("a node is still catching up")
			}
		}
		return nil
	})
}

// reachedBy returns the running nodes on one's side of the partition.
func (c *Cluster) reachedBy(from int) (nodes []*node) {
	for i, m := range c.members {
		if n := m.node.Load(); n != nil && c.network.connects(from, i) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (c *Cluster) leading() (int, *leader.Leader) {
	for i, m := range c.members {
		if n := m.node.Load(); n != nil && 2*len(c.reachedBy(i)) > len(c.members) {
			if e := n.Leader(); e != nil {
				return i, e
			}
		}
	}
	return 0, nil
}

func (c *Cluster) currentLeader() *leader.Leader {
	_, e := c.leading()
	return e
}
