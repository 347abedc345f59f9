// Package harness gives the test kit a way into a node that is no part of package broker's API.
package harness

import (
	"context"
	"net"

	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/system/clock"
)

// A Listener is given as broker.Config.Listener. broker.Open then uses its Hooks, and fills in its Parts.
type Listener struct {
	net.Listener
	Hooks Hooks
	Parts Parts
}

// Hooks are what tests may replace. Each is optional.
type Hooks struct {
	// Clock is the source of message time.
	Clock clock.Clock
	// Dial opens the connections to peers.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// CheckpointBytes is that of cluster.Config. A small value soon makes followers need snapshots.
	CheckpointBytes int64
}

// Parts are what tests may look at in a running node.
type Parts interface {
	Leader() *leader.Leader
	State() *state.Machine
	Member() *cluster.Node
	Holds(index uint64) bool
	// Routes returns the patterns of the HTTP API, and of the console's own routes.
	Routes() []string
}
