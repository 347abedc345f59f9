package node

import (
	"cmp"
	"context"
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
	"github.com/cloakroom-mq/cloakroom/internal/system/clock"
)

// Config is broker.Config, which documents the fields, and converts to this.
type Config struct {
	Listen         string
	Listener       net.Listener
	NoPort         bool
	TLS            *tls.Config
	TrustedProxies []netip.Prefix

	DataDir       string
	InMemory      bool
	DiskFreeLimit int64
	MemoryLimit   int64

	InlineThreshold int64
	MaxMessageSize  int64
	BlobStore       blobstore.Store
	BlobKeys        *blobstore.Keys
	BlobTTL         time.Duration
	BlobExtraTTL    time.Duration

	KeepUnroutable             bool
	Definitions                []byte
	DefinitionsSkipUnsupported bool
	AdminUser, AdminPassword   string

	Peers         []string
	Join          string
	Advertise     string
	ClusterSecret []byte

	Logger     *slog.Logger
	Registerer prometheus.Registerer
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
	}
	return nil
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
