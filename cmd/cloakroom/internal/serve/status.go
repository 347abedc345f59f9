package serve

import (
	"errors"
	"io/fs"
	"net"
	"syscall"

	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
)

// A supervisor does not restart a node that exits with cli.Usage. So that status is for a wrong setting,
// and never for what may mend by itself.

// settingsFailure gives a status to an error in reading the settings, or the files that they name.
func settingsFailure(err error) error {
	_, fromSystem := errors.AsType[syscall.Errno](err)
	wrongPath := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) ||
		errors.Is(err, syscall.EISDIR) || errors.Is(err, syscall.ENOTDIR)
	if fromSystem && !wrongPath {
		return cli.Exit(cli.Failed, err)
	}
	return cli.Exit(cli.Usage, err)
}

// storeFailure gives a status to an error in opening the blob store. Any refusal by the file system may
// be from a share that is not mounted yet, and DNS may be down.
func storeFailure(err error) error {
	if errors.As(err, new(*fs.PathError)) || errors.As(err, new(*net.DNSError)) {
		return cli.Exit(cli.Failed, err)
	}
	return cli.Exit(cli.Usage, err)
}

// startFailure gives a status to an error in opening the broker.
func startFailure(err error) error {
	if errors.As(err, new(cluster.ConfigError)) {
		return cli.Exit(cli.Usage, err)
	}
	return cli.Exit(cli.Failed, err)
}
