package broker

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/internal/front/certname"
)

// Config describes a node. Its zero value is the node that `cloakroom serve` starts with no flag.
type Config struct {
	// Listen is the address of the one port. The default is 127.0.0.1:5672.
	Listen string
	// Listener, if set, is used instead of binding Listen. The broker closes it, even if Open fails.
	Listener net.Listener
	// NoPort binds no port. The broker is then a lone node that only [Broker.DialContext] reaches.
	NoPort bool
	// TLS, if set, is required of clients. Peers have their own, derived from ClusterSecret.
	// If it verifies client certificates, a client with one can log in by that alone.
	TLS *tls.Config
	// TLSOptional takes clients in the clear too, for the time that they need to move to TLS.
	TLSOptional bool
	// TLSClientName is where a client certificate names its user: "common-name", "subject", "dns", "email" or "uri".
	// The default is the common name, or the first alternative name of a certificate that has none.
	TLSClientName string
	// TrustedProxies are the load balancers whose PROXY protocol headers are believed.
	TrustedProxies []netip.Prefix

	// DataDir holds all state. The default is ./cloakroom-data.
	DataDir string
	// InMemory keeps all state in memory instead, where it is lost at Close. It is for tests and demonstrations.
	InMemory bool
	// DiskFreeLimit is the free bytes below which publishers are blocked. The default is 512 MiB, or a
	// quarter of a disk smaller than 2 GiB.
	DiskFreeLimit int64
	// MemoryLimit is the bytes that the whole process may use, the embedding program's share included. From
	// 80% of it publishers are blocked, and new connections, declarations and consumers are refused. The
	// default is the least that the machine, the cgroup and the resource limits allow. The broker runs the
	// garbage collector near the limit, but neither reads nor sets GOMEMLIMIT, which is the program's own.
	MemoryLimit int64

	// InlineThreshold is the size in bytes from which a body goes to the blob store. The default is 4 KiB.
	InlineThreshold int64
	// MaxMessageSize is the size in bytes of the largest body. The default is 16 GiB.
	MaxMessageSize int64
	// BlobStore, if set, is a store that all nodes share. It stays the caller's to close, after the
	// broker. By default each node keeps a copy of the blobs in its DataDir.
	BlobStore blobstore.Store
	// BlobKeys, if set, encrypt the blobs. Every body then goes to the blob store, whatever InlineThreshold says.
	BlobKeys *blobstore.Keys
	// BlobTTL is how long an upload with no TTL of its own waits for a message to name it. The default is 24 hours.
	BlobTTL time.Duration
	// BlobExtraTTL is how long an upload outlives its last message. The default is a minute, and a
	// negative value means not at all.
	BlobExtraTTL time.Duration

	// KeepUnroutable keeps what no exchange could route in the queue cloakroom.unroutable.
	KeepUnroutable bool
	// Definitions is the JSON of a RabbitMQ definitions export. What is missing is created at start.
	Definitions []byte
	// DefinitionsSkipUnsupported leaves out, and logs, what the broker does not have. Otherwise that stops the start.
	DefinitionsSkipUnsupported bool
	// AdminUser and AdminPassword, if set, are the administrator that a new broker has in place of
	// guest. They change nothing in a broker that has started before.
	AdminUser, AdminPassword string
	// OAuth, if set, lets clients log in with the tokens of an OpenID provider, beside the broker's own users.
	OAuth *OAuth

	// Peers are the addresses of the founding nodes, this one included. The same list on each forms a cluster.
	// It may name this node alone.
	Peers []string
	// Join is the address of any member of a running cluster.
	Join string
	// Advertise is the address at which peers reach this node. The default is that of the port.
	Advertise string
	// ClusterSecret is shared by all members, and needed with Peers and Join. A node without one accepts no peer.
	// A node that has one, and no data yet, needs Peers or Join.
	ClusterSecret []byte
	// OldClusterSecret is the one that ClusterSecret replaces. The node works with peers that have either.
	OldClusterSecret []byte

	// Logger defaults to discarding. Its handler is called from a goroutine of the broker's, a moment
	// after the event. If it falls 8 MiB behind, lines are dropped and counted. Close waits up to 3 s for it.
	Logger *slog.Logger
	// Registerer, if set, gets the broker's metrics until it stops. They are the cloakroom_ series of /metrics, without
	// the Go runtime's and the process's.
	Registerer prometheus.Registerer
}

func (c Config) check() error {
	switch {
	case c.InMemory && c.DataDir != "":
		return errors.New("a broker in memory has no data directory: set only one of InMemory and DataDir")
	case c.InlineThreshold < 0 || c.InlineThreshold > maxInlineThreshold:
		return fmt.Errorf("the inline threshold is %d bytes, but must be from 1 byte to %d MiB", c.InlineThreshold, maxInlineThreshold>>20)
	case c.MaxMessageSize < 0:
		return fmt.Errorf("the largest message size is %d bytes, but must be positive", c.MaxMessageSize)
	case c.DiskFreeLimit < 0:
		return fmt.Errorf("the limit of free disk space is %d bytes, but must be positive", c.DiskFreeLimit)
	case c.MemoryLimit < 0 || c.MemoryLimit > 0 && c.MemoryLimit < minMemoryLimit:
		return fmt.Errorf("the memory limit is %d bytes, but must be %d MiB or more", c.MemoryLimit, minMemoryLimit>>20)
	case c.BlobTTL < 0:
		return fmt.Errorf("the blob TTL is %s, but must be positive", c.BlobTTL)
	case (c.AdminUser == "") != (c.AdminPassword == ""):
		return errors.New("the first administrator needs both a name and a password")
	case c.TLSOptional && c.TLS == nil:
		return errors.New("TLSOptional needs TLS")
	case c.TLSClientName != "" && !mayVerifyClients(c.TLS):
		return errors.New("TLSClientName needs a TLS that verifies client certificates")
	case len(c.OldClusterSecret) > 0 && len(c.ClusterSecret) == 0:
		return errors.New("OldClusterSecret needs the ClusterSecret that replaces it")
	}
	return certname.Source(c.TLSClientName).Check()
}

func mayVerifyClients(config *tls.Config) bool {
	return config != nil && (config.ClientAuth >= tls.VerifyClientCertIfGiven || config.GetConfigForClient != nil)
}

// minMemoryLimit catches a size that lacks its unit.
const minMemoryLimit = 1 << 20

// maxInlineThreshold keeps a body that travels in the log well below the largest command.
const maxInlineThreshold = 16 << 20

func (c Config) withDefaults() Config {
	if c.NoPort {
		c.Listener = noListener()
	} else if c.Listener == nil {
		c.Listen = cmp.Or(c.Listen, "127.0.0.1:5672")
	}
	if !c.InMemory {
		c.DataDir = cmp.Or(c.DataDir, "cloakroom-data")
	}
	c.InlineThreshold = cmp.Or(c.InlineThreshold, 4<<10)
	if c.BlobKeys != nil { // the log and the state are not encrypted, so no body may be in them
		c.InlineThreshold = 1
	}
	c.MaxMessageSize = cmp.Or(c.MaxMessageSize, 16<<30)
	c.BlobTTL = cmp.Or(c.BlobTTL, 24*time.Hour)
	c.BlobExtraTTL = max(0, cmp.Or(c.BlobExtraTTL, time.Minute))
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	return c
}

// advertised returns the address at which peers reach the node, and the founding peers. Listener must be set.
func (c Config) advertised() (address string, peers []string) {
	address = c.Listener.Addr().String()
	if _, port, err := net.SplitHostPort(c.Listen); err == nil && port != "0" && port != "" {
		address = c.Listen // a name outlasts the address that it has today
	}
	address, peers = cmp.Or(c.Advertise, address), slices.Compact(slices.Clone(c.Peers))
	if len(peers) == 1 && peers[0] == c.Listen { // which may leave the port to the system
		peers[0] = address
	}
	return address, peers
}
