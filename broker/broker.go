package broker

import (
	"context"
	"net"

	"github.com/cloakroom-mq/cloakroom/broker/internal/harness"
)

// A Broker is a running node. Its methods may be called from any goroutine.
type Broker struct{ node *node }

// Open starts a node, which the caller must Close. A lone node is serving when Open returns. A
// member of a cluster does not wait for its peers: see [Broker.WaitReady].
func Open(config Config) (*Broker, error) {
	kit, ok := config.Listener.(*harness.Listener)
	if !ok {
		kit = new(harness.Listener)
	}
	n, err := openNode(config, kit.Hooks)
	if err != nil {
		return nil, err
	}
	kit.Parts = n
	return &Broker{n}, nil
}

// Addr returns the address of the port. With Config.NoPort it is 127.0.0.1:0.
func (b *Broker) Addr() net.Addr { return b.node.Addr() }

// URL returns the AMQP URL at which this machine reaches the virtual host "/". It holds the login
// of Config.AdminUser, password included, or else guest's. With Config.NoPort it works only
// through [Broker.DialContext].
func (b *Broker) URL() string { return b.node.URL() }

// WaitReady returns once a leader is serving this node's clients, and the node is not draining. It fails
// when ctx ends or the broker stops.
func (b *Broker) WaitReady(ctx context.Context) error { return b.node.WaitReady(ctx) }

// Done is closed once the broker has stopped, by itself or through Close.
func (b *Broker) Done() <-chan struct{} { return b.node.Done() }

// Err returns why the broker stopped by itself, such as a failed disk, or nil if it has not.
func (b *Broker) Err() error { return b.node.Err() }

// Close commits what clients have sent, says goodbye to them, hands over the leadership and waits
// for the node to stop. It returns what went wrong in that, and may be called again.
func (b *Broker) Close() error { return b.node.Close() }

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
