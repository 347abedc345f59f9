package broker

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cloakroom-mq/cloakroom/blobstore"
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
	TLS *tls.Config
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

	// Logger defaults to discarding. Its handler is called from a goroutine of the broker's, a moment
	// after the event. If it falls 8 MiB behind, lines are dropped and counted. Close waits up to 3 s for it.
	Logger *slog.Logger
	// Registerer, if set, gets the broker's metrics until it stops. They are the cloakroom_ series of /metrics, without
	// the Go runtime's and the process's.
	Registerer prometheus.Registerer
}
