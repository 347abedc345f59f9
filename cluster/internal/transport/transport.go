package transport

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/cluster/internal/raftlog"
)

const (
	callTimeout = 5 * time.Second
	pooledConns = 2 // one for heartbeats and one for entries
)

// The mesh services that a transport uses.
const (
	CallService     = "raft"
	SnapshotService = "raft-snapshot"
)

// Local is what the transport needs to know of its own node.
type Local interface {
	// Term returns Raft's current term.
	Term() uint64
	// Settled returns the index and term of the last snapshot, and the commit index.
	Settled() (index, term, commit uint64)
	// Committed returns entries that the node knows to be committed, its latest among them. Some may be zero.
	Committed() []Point
	// TermStarts returns where the latest terms begin among the committed entries.
	TermStarts() []raftlog.TermStart
	// ExpectSnapshot is given the leader's TermStarts up to a snapshot that is about to be installed.
	ExpectSnapshot(index uint64, starts []raftlog.TermStart)
	// Entry returns an entry, if the log holds it.
	Entry(index uint64) (entry raft.Log, held bool)
	// AwaitDurable returns nil once the node's own entries through an index are on its disk.
	AwaitDurable(ctx context.Context, index uint64) error
	// Diverge is told that the leader's history is not the node's, and must cut the node off.
	Diverge(cause error)
	// Backlogged reports whether too much is committed but not yet applied.
	Backlogged() bool
	// Stalled reports whether the disk hangs.
	Stalled() bool
}

// Config connects a transport to its node.
type Config struct {
	Address          string
	Calls, Snapshots net.Listener
	Dial             func(ctx context.Context, node, address, service string) (net.Conn, error)
	Local            Local
	Logger           hclog.Logger
}

// A Transport is a raft.Transport with pre-vote.
type Transport struct {
	local   Local
	address raft.ServerAddress
	streams *streams
	network *raft.NetworkTransport
	calls   chan raft.RPC
	ctx     context.Context
	cancel  context.CancelFunc
	tasks   sync.WaitGroup

	abstained atomic.Pointer[time.Time] // when the node last stepped aside

	mu        sync.Mutex
	followers map[raft.ServerID]*follower
}

// Raft turns pre-vote off, with only a warning, if this does not hold.
var _ raft.WithPreVote = (*Transport)(nil)

// New starts a transport.
func New(config Config) *Transport {
	t := &Transport{
		local: config.Local, address: raft.ServerAddress(config.Address),
		calls: make(chan raft.RPC), followers: map[raft.ServerID]*follower{},
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.streams = newStreams(t.ctx, config)
	t.network = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: t.streams, Logger: config.Logger, Timeout: callTimeout,
		MaxPool: pooledConns, MaxRPCsInFlight: 1, MsgpackUseNewTimeFormat: true,
	})
	t.network.SetHeartbeatHandler(t.receiveHeartbeat)
	t.tasks.Go(func() { t.streams.accept(config.Calls, false) })
	t.tasks.Go(func() { t.streams.accept(config.Snapshots, true) })
	t.tasks.Go(t.receive)
	return t
}

// Cut ends all traffic before it returns, and waits for nothing.
func (t *Transport) Cut() {
	t.cancel()
	_ = t.network.Close() // closes the streams, and cannot fail
}

// Close cuts the transport and waits for its goroutines.
func (t *Transport) Close() error {
	t.Cut()
	t.tasks.Wait()
	return nil
}

// Consumer implements raft.Transport.
func (t *Transport) Consumer() <-chan raft.RPC { return t.calls }

// LocalAddr implements raft.Transport.
func (t *Transport) LocalAddr() raft.ServerAddress { return t.address }

// EncodePeer implements raft.Transport. It gives the id, so that a vote is recorded for a node and
// not for whoever has its address. Nothing dials what it returns.
func (t *Transport) EncodePeer(id raft.ServerID, _ raft.ServerAddress) []byte { return []byte(id) }

// DecodePeer implements raft.Transport.
func (t *Transport) DecodePeer(peer []byte) raft.ServerAddress { return raft.ServerAddress(peer) }

// SetHeartbeatHandler implements raft.Transport. It declines the handler, which would race with
// Raft's main loop.
func (t *Transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline implements raft.Transport, and declines.
func (t *Transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}
