package admin

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// awaitReader returns once the reader of a pipe has taken all that is in it, or fails if the reader
// leaves first.
func awaitReader(ctx context.Context, pipe *os.File) error {
	const shortMillis, longMillis = 1, 100
	fd := pipe.Fd()
	size, err := unix.FcntlInt(fd, unix.F_GETPIPE_SZ, 0)
	if err != nil {
		return fmt.Errorf("measure the pipe: %w", err)
	}
	defer func() { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size) }() // a small pipe is only slower
	for closed, interrupted := false, error(nil); ; {
		unread, err := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		switch {
		case err != nil || unread == 0:
			return err
		case closed:
			return &os.PathError{Op: "write", Path: pipe.Name(), Err: unix.EPIPE}
		case interrupted != nil:
			return interrupted
		}
		// A pipe has no event for being empty. But one of a single page is writable only then.
		// It cannot shrink to that while it holds more.
		watch, wait := []unix.PollFd{{Fd: int32(fd)}}, shortMillis
		if _, err := unix.FcntlInt(fd, unix.F_SETPIPE_SZ, os.Getpagesize()); err == nil {
			watch[0].Events, wait = unix.POLLOUT, longMillis
		}
		interrupted = ctx.Err() // before the wait, so that a live reader still gets this message
		if _, err := unix.Poll(watch, wait); err != nil && !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("wait for the pipe's reader: %w", err)
		}
		closed = watch[0].Revents&unix.POLLERR != 0
	}
}
