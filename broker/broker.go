package broker

import (
	"context"
	"net"

	"github.com/cloakroom-mq/cloakroom/broker/internal/node"
)

// A Broker is a running node. Its methods may be called from any goroutine.
type Broker struct{ node *node.Node }

// Open starts a node, which the caller must Close. A lone node is serving when Open returns. A
// member of a cluster does not wait for its peers: see [Broker.WaitReady].
func Open(config Config) (*Broker, error) {
	n, err := node.Open(node.Config(config), node.Hooks{})
	if err != nil {
		return nil, err
	}
	return &Broker{n}, nil
}

// Addr returns the address of the port. With Config.NoPort it is 127.0.0.1:0.
func (b *Broker) Addr() net.Addr { return b.node.Addr() }

// URL returns the AMQP URL at which this machine reaches the virtual host "/". It holds the login
// of Config.AdminUser, password included, or else guest's. With Config.NoPort it works only
// through [Broker.DialContext].
func (b *Broker) URL() string { return b.node.URL() }

// WaitReady returns once a leader is serving this node's clients. It fails when ctx ends or the broker stops.
func (b *Broker) WaitReady(ctx context.Context) error { return b.node.WaitReady(ctx) }

// Done is closed once the broker has stopped, by itself or through Close.
func (b *Broker) Done() <-chan struct{} { return b.node.Done() }

// Err returns why the broker stopped by itself, such as a failed disk, or nil if it has not.
func (b *Broker) Err() error { return b.node.Err() }

// Close commits what clients have sent, says goodbye to them, hands over the leadership and waits
// for the node to stop. It returns what went wrong in that, and may be called again.
func (b *Broker) Close() error { return b.node.Close() }

// Version returns the release of Cloakroom that is linked into the program.
func Version() string { return node.Version() }
