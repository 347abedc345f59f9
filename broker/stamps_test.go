package broker

import (
	"context"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/broker/internal/harness"
)

func TestACopyOfAWholeClusterStopsItsLeadersAndLeavesTheOriginalAlone(t *testing.T) {
	t.Parallel()
	store := blobstore.NewMemory()
	start := func(dirs []string) (nodes []*node) {
		var listeners []net.Listener
		var peers []string
		for range dirs {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			listeners, peers = append(listeners, listener), append(peers, listener.Addr().String())
		}
		// The members remember their earlier ports, which may be someone else's by now.
		hooks := harness.Hooks{Dial: func(ctx context.Context, address string) (net.Conn, error) {
			if !slices.Contains(peers, address) {
				return nil, net.ErrClosed
			}
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}}
		for i, dir := range dirs {
			n, err := openNode(Config{DataDir: dir, Listener: listeners[i], Peers: peers, ClusterSecret: []byte("the secret of this test"), BlobStore: store}, hooks)
			must(t, err)
			t.Cleanup(func() { must(t, n.Close()) })
			nodes = append(nodes, n)
		}
		return nodes
	}
	run := func(dirs []string) {
		nodes := start(dirs)
		for _, n := range nodes {
			must(t, n.WaitReady(t.Context()))
		}
		for _, n := range nodes {
			must(t, n.Close())
			must(t, n.Err())
		}
	}
	original, copied := []string{t.TempDir(), t.TempDir(), t.TempDir()}, []string{t.TempDir(), t.TempDir(), t.TempDir()}
	run(original)
	for i := range original {
		must(t, os.CopyFS(copied[i], os.DirFS(original[i])))
	}
	run(original)

	nodes := start(copied)
	eventually(t, "a majority of the copy to stop", func() bool {
		stopped := 0
		for _, n := range nodes {
			if n.Leader() != nil {
				t.Fatal("the copy serves")
			}
			if err := n.Err(); err != nil && strings.Contains(err.Error(), "only the one that ran last") {
				stopped++
			}
		}
		return stopped >= 2
	})
	for _, n := range nodes {
		must(t, n.Close())
	}
	run(original)
}
