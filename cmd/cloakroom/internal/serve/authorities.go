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

// authorities follows the file of those who sign client certificates, as a certificate follows its own.
type authorities struct {
	file   string
	base   *tls.Config
	logger *slog.Logger

	mu        sync.Mutex // guards the rest
	pem       []byte     // what current was made of
	current   *tls.Config
	complaint string // the last failure that was logged
}

// askForCertificates makes config verify the certificate of a client that has one. The others can still use a password.
func askForCertificates(config *tls.Config, file string, logger *slog.Logger) error {
	// A resumed session would not be judged by the present file.
	config.SessionTicketsDisabled = true
	a := &authorities{file: file, base: config.Clone(), logger: logger}
	if err := a.load(); err != nil {
		return cli.Exit(cli.Usage, err)
	}
	config.GetConfigForClient = a.get
	return nil
}

func (a *authorities) get(*tls.ClientHelloInfo) (*tls.Config, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.load(); err == nil {
		a.complaint = ""
	} else if err.Error() != a.complaint {
		a.complaint = err.Error()
		a.logger.Warn("keeping the previous authorities for client certificates", "error", err)
	}
	return a.current, nil
}

func (a *authorities) load() error {
	text, err := cli.ReadTextFile(a.file, maxPEM)
	if err != nil {
		return fmt.Errorf("--tls-client-ca: %w", err)
	}
	if a.current != nil && bytes.Equal(text, a.pem) {
		return nil
	}
	trusted, err := pemtext.Roots(text)
	if err != nil {
		return fmt.Errorf("--tls-client-ca: %s: %w", a.file, err)
	}
	a.pem, a.current = text, a.base.Clone()
	a.current.ClientCAs, a.current.ClientAuth = trusted, tls.VerifyClientCertIfGiven
	a.logger.Info("loaded the authorities for client certificates", "file", a.file)
	return nil
}
