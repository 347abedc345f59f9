package demo

import "net"

// Listen binds the preferred address, or else a free port of loopback: a real broker may have the usual one.
func Listen(preferred string) (net.Listener, error) {
	if l, err := net.Listen("tcp", preferred); err == nil {
		return l, nil
	}
	return net.Listen("tcp", "127.0.0.1:0")
}
