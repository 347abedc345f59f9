package serve

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/internal/definitions"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

const maxSecret = 1 << 20

// check refuses flags that are wrong together.
func (c *Command) check() error {
	switch {
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case c.TLSCert == "" && (c.TLSOptional || c.TLSClientCA != ""):
		return errors.New("--tls-optional and --tls-client-ca need --tls-cert and --tls-key")
	case c.TLSClientName != nil && c.TLSClientCA == "":
		return errors.New("--tls-client-name needs --tls-client-ca, without which no client is asked for a certificate")
	case c.OldClusterSecretFile != "" && c.ClusterSecretFile == "":
		return errors.New("--old-cluster-secret-file needs --cluster-secret-file, with the secret that replaces it")
	case c.AdminPassword != "" && c.AdminPasswordFile != "":
		return errors.New("give --admin-password or --admin-password-file, not both")
	case (c.AdminUser == "") != (c.AdminPassword == "" && c.AdminPasswordFile == ""):
		return errors.New("--admin-user goes together with --admin-password or --admin-password-file")
	case !utf8.ValidString(c.AdminUser) || strings.TrimSpace(c.AdminUser) != c.AdminUser:
		return fmt.Errorf("--admin-user: want UTF-8 with no white space around it, not %.60q", c.AdminUser)
	case len(c.Peers) > 0 && c.Join != "":
		return errors.New("give --peers to found a cluster or --join to enter one, not both")
	case (len(c.Peers) > 0 || c.Join != "") && c.ClusterSecretFile == "":
		return errors.New("--peers and --join need --cluster-secret-file")
	}
	return nil
}

// config checks the flags and reads the files that they name. It leaves the blob store to the caller.
func (c *Command) config(logger *slog.Logger) (broker.Config, error) {
	config := broker.Config{
		Listen:          string(c.Listen.address),
		DataDir:         string(c.Data),
		InlineThreshold: max(int64(c.InlineThreshold), 1), // An empty body has nothing to offload.
		MaxMessageSize:  int64(c.MaxMessageSize.Size),
		DiskFreeLimit:   int64(c.DiskFreeLimit.Size),
		MemoryLimit:     int64(c.MemoryLimit.Size),
		BlobTTL:         c.BlobTTL.Std(),
		BlobExtraTTL:    cmp.Or(c.BlobExtraTTL.Std(), -1),
		KeepUnroutable:  c.KeepUnroutable,
		TLSOptional:     c.TLSOptional,
		AdminUser:       c.AdminUser,
		Join:            string(c.Join),
		Advertise:       string(c.Advertise),
		Logger:          logger,
	}
	if c.TLSClientName != nil {
		config.TLSClientName = *c.TLSClientName
	}
	for _, peer := range c.Peers {
		if peer != "" {
			config.Peers = append(config.Peers, string(peer))
		}
	}
	for _, proxy := range c.TrustedProxies {
		config.TrustedProxies = append(config.TrustedProxies, netip.Prefix(proxy))
	}
	for _, name := range c.strayVariables {
		logger.Warn("ignoring a variable that no flag has; is it misspelt?", "name", name)
	}
	err := c.check()
	if err != nil {
		return config, err
	}
	if c.AdminPassword != "" {
		config.AdminPassword, err = cli.ParseSecret(c.AdminPassword)
		if err != nil {
			return config, fmt.Errorf("--admin-password: %w", err)
		}
	}
	if c.TLSCert != "" {
		config.TLS, err = tlsConfig(c.TLSCert, c.TLSKey, logger)
		if err != nil {
			return config, err
		}
	}
	if c.TLSClientCA != "" {
		if err := askForCertificates(config.TLS, c.TLSClientCA, logger); err != nil {
			return config, err
		}
	}
	config.OAuth, err = c.OAuth.config()
	if err != nil {
		return config, err
	}
	err = c.readFiles(&config)
	return config, err
}

func (c *Command) readFiles(config *broker.Config) error {
	files := []struct {
		flag, path string
		limit      cli.Size
		use        func(text []byte) error
	}{
		{"--definitions", c.Definitions, cli.MaxDefinitions, func(text []byte) error {
			// The broker reads it again, but could not name the file in a refusal.
			_, err := definitions.Parse(text, definitions.Options{SkipUnsupported: c.DefinitionsSkipUnsupported})
			config.Definitions, config.DefinitionsSkipUnsupported = text, c.DefinitionsSkipUnsupported
			return err
		}},
		{"--cluster-secret-file", c.ClusterSecretFile, maxSecret, func(text []byte) error { return useClusterSecret(config, text) }},
		{"--old-cluster-secret-file", c.OldClusterSecretFile, maxSecret, func(text []byte) error {
			config.OldClusterSecret = bytes.TrimSpace(text)
			return nil
		}},
		{"--admin-password-file", c.AdminPasswordFile, maxSecret, func(text []byte) (err error) {
			config.AdminPassword, err = cli.ParseSecret(string(text))
			return err
		}},
		{"--blob-key-file", c.BlobKeyFile, maxSecret, func(text []byte) (err error) {
			config.BlobKeys, err = blobstore.ParseKeys(text)
			return err
		}},
	}
	for _, file := range files {
		if file.path == "" {
			continue
		}
		text, err := cli.ReadTextFile(file.path, file.limit)
		if err != nil {
			return fmt.Errorf("%s: %w", file.flag, err)
		}
		if len(bytes.TrimSpace(text)) == 0 {
			return fmt.Errorf("%s: %s is empty", file.flag, file.path)
		}
		if err := file.use(text); err != nil {
			return fmt.Errorf("%s: %s: %w", file.flag, file.path, err)
		}
	}
	return nil
}

// useClusterSecret drops white space first: no one types this secret, so that is not ambiguous. A member that has data
// starts with any secret, because it needs the one that its peers have.
func useClusterSecret(config *broker.Config, text []byte) error {
	config.ClusterSecret = bytes.TrimSpace(text)
	_, fault := cli.ParseSecret(string(config.ClusterSecret))
	if _, err := os.Stat(filepath.Join(config.DataDir, state.FileName)); fault == nil || err != nil {
		return fault
	}
	config.Logger.Warn("a new node would refuse this cluster secret: rotate it, with --old-cluster-secret-file", "reason", fault)
	return nil
}
