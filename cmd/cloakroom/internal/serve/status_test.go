package serve

import (
	"fmt"
	"io/fs"
	"net"
	"syscall"
	"testing"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
)

func TestWhatMayMendByItselfIsNoWrongSetting(t *testing.T) {
	refused := func(number syscall.Errno) error {
		return cli.Exit(cli.Usage, &fs.PathError{Op: "open", Path: "/mnt/share", Err: number})
	}
	for _, c := range []struct {
		err  error
		want cli.Code
	}{
		{settingsFailure(refused(syscall.ENOENT)), cli.Usage},
		{settingsFailure(refused(syscall.EIO)), cli.Failed},
		{storeFailure(refused(syscall.EACCES)), cli.Failed},
		{storeFailure(cli.Exit(cli.Usage, fmt.Errorf("MongoDB: %w", &net.DNSError{IsTimeout: true}))), cli.Failed},
		{storeFailure(cli.Exitf(cli.Usage, "unknown kind of store")), cli.Usage},
	} {
		if got := cli.CodeOf(c.err); got != c.want {
			t.Errorf("%v has status %d, want %d", c.err, got, c.want)
		}
	}
}
