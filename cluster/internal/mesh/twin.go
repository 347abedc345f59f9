package mesh

import (
	"context"
	"errors"
	"time"
)

// A copy of a member's data directory has the member's id. If both ran, they would have two votes, and each
// would forget what the other had stored. So a node that calls from a new address is believed only once
// no one answers to its id at the old one.
const (
	// probeService asks for nothing but the greeting.
	probeService = "probe"
	// probeTimeout is spent once after a move, if the old address is silent. It is less than a caller waits.
	probeTimeout = 500 * time.Millisecond
)

// ErrTwin means that the caller's id belongs to a node that runs elsewhere.
var ErrTwin = errors.New("another node runs on a copy of this node's data")

// findTwin returns the address of another node that runs with the caller's id, or "".
func (m *Mesh) findTwin(ctx context.Context, caller greeting) string {
	known := m.Locate(caller.Node, m.config.Recorded(caller.Node))
	if known == "" || known == caller.Address || caller.Node == m.config.Node || caller.Service == probeService {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, found, err := m.dial(ctx, caller.Node, known, probeService)
	if err != nil {
		return ""
	}
	_ = conn.Close()
	if found.Address == caller.Address { // the old address still leads to the caller
		return ""
	}
	return found.Address
}
