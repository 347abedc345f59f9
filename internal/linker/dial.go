package linker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/ferry"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/linkdef"
	"github.com/cloakroom-mq/cloakroom/internal/pemtext"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

const (
	// localHeartbeat is long, since a connection within the process is never lost unnoticed.
	localHeartbeat = time.Minute
	// declarePatience bounds what a link asks of a broker before it starts to move messages.
	declarePatience = 2 * time.Minute
	maxPEMBytes     = 16 << 20
)

// An end dials one side of a link. It belongs to the link's goroutine.
type end struct {
	linker *Linker
	plan   *plan
	uris   []linkdef.URI
	// next is the index of the URI to try first.
	next int
	// prepare, unless it is nil, declares what the link needs there.
	prepare func(context.Context, ferry.Conn) error
}

// dial tries each URI once, from the one that worked last.
func (e *end) dial(ctx context.Context) (ferry.Conn, error) {
	var failures []error
	for range e.uris {
		uri := e.uris[e.next]
		conn, err := e.dialOne(ctx, uri)
		if err == nil {
			return conn, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", uri, err))
		e.next = (e.next + 1) % len(e.uris)
	}
	return ferry.Conn{}, errors.Join(failures...)
}

func (e *end) dialOne(ctx context.Context, uri linkdef.URI) (ferry.Conn, error) {
	dialer, err := e.dialer(uri)
	if err != nil {
		return ferry.Conn{}, err
	}
	dialer.Links, dialer.Product, dialer.Name = true, "Cloakroom link", e.plan.title()
	opened, err := dialer.DialAddress(ctx, 0)
	conn := ferry.Conn{Conn: opened, Dialer: dialer, URI: uri.String()}
	if err != nil || e.prepare == nil {
		return conn, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, declarePatience, fmt.Errorf("its declarations were not answered within %v", declarePatience))
	defer cancel()
	if err := e.prepare(ctx, conn); err != nil {
		conn.CloseAfter(err)
		return ferry.Conn{}, err
	}
	return conn, nil
}

func (e *end) dialer(uri linkdef.URI) (dialer *link.Dialer, err error) {
	if uri.IsLocal() {
		user, err := e.linker.userOf(e.plan.parameter, uri.VHost)
		if err != nil {
			return nil, err
		}
		dialer = e.linker.config.Local(user, uri.VHost)
		dialer.Heartbeat = localHeartbeat
		return dialer, nil
	}
	dialer = &link.Dialer{
		Addresses: []string{uri.Address}, User: uri.User, Password: uri.Password, VirtualHost: uri.VHost, Heartbeat: uri.Heartbeat, Certified: uri.External,
	}
	if uri.Secure {
		dialer.TLS, err = secure(uri)
	}
	return dialer, err
}

// userOf returns the user whose permissions a link has here. One that a node's own file or a token has imported has no
// creator, and gets those of the first administrator who has any in the virtual host.
func (k *Linker) userOf(p *state.Parameter, vhost string) (string, error) {
	l := k.config.Leader
	return leader.Ask(l.Do, func() (string, error) {
		v := l.State.VHosts[vhost]
		switch {
		case v == nil:
			return "", state.NoVHost(vhost)
		case p.User != "" && l.State.Users[p.User] == nil:
			return "", fmt.Errorf("the link has the permissions of user '%s', whom this broker does not have: set it again as another", p.User)
		case p.User != "":
			return p.User, nil
		}
		for _, name := range slices.Sorted(maps.Keys(v.Permissions)) {
			if slices.Contains(l.State.Users[name].Tags, state.AdministratorTag) {
				return name, nil
			}
		}
		return "", fmt.Errorf("no administrator has a permission in vhost '%s'", vhost)
	})
}

// secure reads the files at each attempt, so that a renewed certificate needs no restart.
func secure(uri linkdef.URI) (*tls.Config, error) {
	config := &tls.Config{ServerName: uri.ServerName, InsecureSkipVerify: uri.SkipVerify}
	if uri.CAFile != "" {
		trusted, err := readPEM(uri.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs, err = pemtext.Roots(trusted)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", uri.CAFile, err)
		}
	}
	if uri.CertFile == "" {
		return config, nil
	}
	chain, err := readPEM(uri.CertFile)
	key := chain
	if err == nil && uri.KeyFile != "" {
		key, err = readPEM(uri.KeyFile)
	}
	if err != nil {
		return nil, err
	}
	certificate, err := pemtext.Pair(chain, key)
	config.Certificates = []tls.Certificate{certificate}
	return config, err
}

// readPEM takes only a regular file, since opening a pipe may never return.
func readPEM(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is no regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxPEMBytes))
}
