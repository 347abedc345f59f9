package serve

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
)

// An address is HOST:PORT, or empty.
type address string

func (a *address) UnmarshalText(text []byte) error {
	*a = address(strings.TrimSpace(string(text)))
	if *a == "" {
		return nil
	}
	_, port, err := net.SplitHostPort(string(*a))
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return fmt.Errorf("%.60q is not an address: want HOST:PORT, such as 10.0.0.1:5672 or [::1]:5672", text)
	}
	return nil
}

// A network is a CIDR prefix, or one IP address.
type network netip.Prefix

func (n *network) UnmarshalText(text []byte) error {
	trimmed := strings.TrimSpace(string(text))
	prefix, err := netip.ParsePrefix(trimmed)
	if ip, ipErr := netip.ParseAddr(trimmed); ipErr == nil {
		prefix, err = ip.Prefix(ip.BitLen())
	}
	if err != nil {
		return fmt.Errorf("%.60q is not a network: want an IP address or a CIDR prefix, such as 10.0.0.7 or 10.0.0.0/24", text)
	}
	*n = network(prefix.Masked())
	return nil
}

// A memorySize is a positiveSize that is not so small that it must lack its unit.
type memorySize struct{ positiveSize }

func (s *memorySize) UnmarshalText(text []byte) error {
	err := s.positiveSize.UnmarshalText(text)
	if err == nil && s.Size < 1<<20 {
		return errors.New("want a size of 1MiB or more, such as 2GiB")
	}
	return err
}

// These four refuse the zero value, which broker.Config would silently read as its default.
type (
	listenAddress    struct{ address }
	directory        string
	positiveSize     struct{ cli.Size }
	positiveDuration struct{ cli.Duration }
)

func (a *listenAddress) UnmarshalText(text []byte) error {
	return nonZero(&a.address, a.address.UnmarshalText(text), "HOST:PORT, such as 0.0.0.0:5672")
}

func (d *directory) UnmarshalText(text []byte) error {
	*d = directory(text)
	return nonZero(d, nil, "the path of a directory")
}

func (s *positiveSize) UnmarshalText(text []byte) error {
	return nonZero(&s.Size, s.Size.UnmarshalText(text), "a size above 0, such as 128MiB")
}

func (d *positiveDuration) UnmarshalText(text []byte) error {
	return nonZero(&d.Duration, d.Duration.UnmarshalText(text), "a duration above 0, such as 1h")
}

func nonZero[T comparable](value *T, err error, want string) error {
	if err == nil && *value == *new(T) {
		return errors.New("want " + want)
	}
	return err
}
