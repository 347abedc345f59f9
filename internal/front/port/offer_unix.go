//go:build unix

package port

import "syscall"

// Offer writes as much of p as the socket takes without waiting. An error is left for the next Write to find.
func (c *plainConn) Offer(p []byte) (written int) {
	socket, ok := c.raw.(syscall.Conn)
	if !ok {
		return 0
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Write(func(fd uintptr) bool {
			written, _ = syscall.Write(int(fd), p)
			return true
		})
	}
	return max(written, 0)
}
