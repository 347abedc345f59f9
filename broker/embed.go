package broker

import (
	"context"
	"net"
)

// DialContext returns a connection to the broker that stays within the process. It speaks all that the
// port does, with the same logins and TLS, and counts as coming from this machine. The network and the
// address are ignored: they are there so that the method fits client.Dialer.NetDial and
// [net/http.Transport.DialContext].
func (b *Broker) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return b.node.Dial(ctx)
}

// Dial is [Broker.DialContext] in the form that amqp091.Config.Dial takes.
func (b *Broker) Dial(network, address string) (net.Conn, error) {
	return b.DialContext(context.Background(), network, address)
}

// Shutdown is [Broker.Close] with a limit on the wait. If ctx ends first it returns an error with the
// cause, and the stop goes on until [Broker.Done] is closed. The program may exit at that point: no
// confirmed message is lost.
func (b *Broker) Shutdown(ctx context.Context) error { return b.node.Shutdown(ctx) }
