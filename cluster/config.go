package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"time"
)

// A StateMachine is the state that a cluster replicates. All methods but Restore may be
// called while Apply runs. Indexes have gaps, since some entries carry no commands.
type StateMachine interface {
	// Apply applies one entry atomically. It is never called for an index at or below Applied. The
	// slices stay valid and must not be changed. It may block. An error stops the node.
	Apply(index, term uint64, commands [][]byte) error
	// Applied returns the index of the last entry applied.
	Applied() uint64
	// AppliedTerm returns the term of that entry.
	AppliedTerm() uint64
	// FormatLevel returns the level of the commands that the state may be sent. It must not block.
	FormatLevel() int
	// Digests returns a few digests of the state, by the index of the entry after which each was taken.
	// Replicas that take one at the same entry must get the same. It must not block.
	Digests() map[uint64]uint64
	// Checkpoint makes all that is applied durable, and returns the index of its last entry.
	Checkpoint() (index uint64, err error)
	// Snapshot streams the last checkpoint. It is called only when a follower needs it.
	Snapshot() (index uint64, size int64, data io.ReadCloser, err error)
	// Restore verifies a snapshot and durably replaces the state with it, or else changes nothing.
	Restore(data io.Reader) error
}

// Config describes a node. With only Listener set, it is a lone node in memory.
type Config struct {
	// Listener yields the peers' connections, with PeerPrefix unread. The node closes it, even if Open fails.
	Listener net.Listener
	// Dir holds the log. If it is empty the log is in memory.
	Dir string
	// Logger defaults to discarding.
	Logger *slog.Logger

	// Advertise is the address at which peers reach this node. It defaults to the listener's.
	Advertise string
	// Peers are the addresses of the founding nodes, this one included. It may be the only one.
	Peers []string
	// Join is the address of any member of a running cluster.
	Join string
	// Secret is shared by all members. A node without one accepts no peer. A new node with one needs Peers or Join.
	Secret []byte
	// OldSecret, if set, is accepted too, and used with peers that lack Secret.
	OldSecret []byte
	// Dial, if set, opens the connections to peers. Tests use it to make partitions.
	Dial func(ctx context.Context, address string) (net.Conn, error)

	// Level is the highest format level that this build's state machine knows.
	Level int
	// Settings are those that should be the same on every member, by name. Status warns of any that differs.
	Settings map[string]string

	// diskTimeout is how long a write to the log may hang before a leader steps aside. The state
	// machine gets four times as long. The default is 5 s.
	diskTimeout time.Duration
	// CheckpointBytes is how much log is written between checkpoints. The default is 32 MiB. A member
	// of a cluster keeps as much again for followers, and 16 times as much for one that is catching up.
	CheckpointBytes int64
	// OnCommit, if set, is told how long each entry took from proposal to commit. It must not block.
	OnCommit func(time.Duration)
}

// A ConfigError is a fault in a node's settings, which no later attempt will find mended.
type ConfigError struct{ Err error }

func (e ConfigError) Error() string { return e.Err.Error() }

// Unwrap returns Err.
func (e ConfigError) Unwrap() error { return e.Err }

const advisedSecretBytes = 16

// complete checks a configuration, and fills in its defaults.
func (c Config) complete() (Config, error) {
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	if c.Dial == nil {
		c.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	if c.diskTimeout <= 0 {
		c.diskTimeout = 5 * time.Second
	}
	if c.CheckpointBytes <= 0 {
		c.CheckpointBytes = 32 << 20
	}
	if c.Advertise == "" {
		c.Advertise = c.Listener.Addr().String()
	}
	c.Peers = slices.Compact(slices.Sorted(slices.Values(c.Peers)))
	return c, c.checkPeering()
}

func (c Config) checkPeering() error {
	switch {
	case len(c.Peers) > 0 && c.Join != "":
		return errors.New("give either the founding peers or a member to join, not both")
	case len(c.Peers) > maxMembers:
		return fmt.Errorf("%d peers are listed, but a cluster has at most %d members", len(c.Peers), maxMembers)
	case len(c.Secret) == 0 && len(c.contacts()) > 0:
		return errors.New("a node that founds or joins a cluster needs the cluster secret")
	case len(c.Secret) == 0:
		return nil
	case len(c.Secret) < advisedSecretBytes:
		c.Logger.Warn("the cluster secret is short enough to be guessed", "bytes", len(c.Secret), "advised", advisedSecretBytes)
	}
	if err := checkAddress(c.Advertise); err != nil {
		return fmt.Errorf("cannot advertise %q: %w; advertise the address at which peers reach this node", c.Advertise, err)
	}
	for _, address := range c.contacts() {
		if err := checkAddress(address); err != nil {
			return fmt.Errorf("peer address %q: %w", address, err)
		}
	}
	return nil
}

// foundsAlone reports whether a new node has no one to meet.
func (c Config) foundsAlone() bool {
	return len(c.contacts()) == 0 || slices.Equal(c.Peers, []string{c.Advertise})
}

// checkNew refuses a node that has no cluster yet, is meant for one, and is not told which. It may be a
// member that has lost its data, and alone it would confirm messages that the cluster never gets.
func (c Config) checkNew() error {
	if len(c.Secret) == 0 || len(c.contacts()) > 0 {
		return nil
	}
	return fmt.Errorf("%w: give --join with a member's address to enter a cluster or to replace one of its members, "+
		"or --peers to found a new one. To found it with this node alone, give --peers %s", ErrNoContacts, c.Advertise)
}

// contacts returns the addresses through which the node was told to find its cluster.
func (c Config) contacts() []string {
	if c.Join != "" {
		return []string{c.Join}
	}
	return c.Peers
}

func checkAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if _, portErr := netip.ParseAddrPort("0.0.0.0:" + port); err != nil || portErr != nil || port == "0" {
		return errors.New("it must have the form host:port")
	}
	if ip, err := netip.ParseAddr(host); host == "" || err == nil && ip.IsUnspecified() {
		return errors.New("a wildcard names no node")
	}
	return nil
}
