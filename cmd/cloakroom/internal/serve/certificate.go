package serve

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/internal/pemtext"
)

const maxPEM = 1 << 20

// A certificate follows a pair of files. It reads them at each handshake, which costs little beside
// the handshake itself, and unlike a look at their times misses no way of replacing them.
type certificate struct {
	certFile, keyFile string
	logger            *slog.Logger

	mu              sync.Mutex // guards the rest
	certPEM, keyPEM []byte     // what current was made of
	current         *tls.Certificate
	complaint       string // the last failure that was logged
}

// tlsConfig fails if the files are of no use now. Later it keeps the last good pair, since a renewal
// replaces the two files one after the other.
func tlsConfig(certFile, keyFile string, logger *slog.Logger) (*tls.Config, error) {
	c := &certificate{certFile: certFile, keyFile: keyFile, logger: logger}
	if err := c.load(); err != nil {
		return nil, cli.Exit(cli.Usage, err)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: c.get}, nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.load(); err == nil {
		c.complaint = ""
	} else if err.Error() != c.complaint {
		c.complaint = err.Error()
		c.logger.Warn("keeping the previous TLS certificate", "error", err)
	}
	return c.current, nil
}

func (c *certificate) load() error {
	certPEM, err := cli.ReadTextFile(c.certFile, maxPEM)
	if err != nil {
		return fmt.Errorf("--tls-cert: %w", err)
	}
	keyPEM, err := cli.ReadTextFile(c.keyFile, maxPEM)
	if err != nil {
		return fmt.Errorf("--tls-key: %w", err)
	}
	if c.current != nil && bytes.Equal(certPEM, c.certPEM) && bytes.Equal(keyPEM, c.keyPEM) {
		return nil
	}
	pair, err := pemtext.Pair(certPEM, keyPEM)
	if err != nil {
		return fmt.Errorf("%s and %s are not a certificate and its key, in PEM form: %w", c.certFile, c.keyFile, err)
	}
	c.certPEM, c.keyPEM, c.current = certPEM, keyPEM, &pair
	c.logger.Info("loaded the TLS certificate", "file", c.certFile, "expires", pair.Leaf.NotAfter)
	return nil
}
