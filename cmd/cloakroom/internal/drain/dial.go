package drain

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// Dial connects, logs in and opens the channel.
func Dial(ctx context.Context, b *remote.Broker) (*Conn, error) {
	c, err := login(ctx, b)
	if err != nil {
		return nil, err
	}
	c.send(0, &wire.ConnectionTuneOk{ChannelMax: channel, FrameMax: uint32(c.frameMax)})
	c.send(0, &wire.ConnectionOpen{VirtualHost: b.VHost})
	if _, err = await[*wire.ConnectionOpenOk](ctx, c); err == nil {
		err = c.openChannel(ctx)
	}
	if err != nil {
		_ = c.socket.Close()
		return nil, err
	}
	return c, nil
}

// Login checks the user's password alone. Any HTTP route would ask for a tag or a permission too.
func Login(ctx context.Context, b *remote.Broker) error {
	c, err := login(ctx, b)
	if err != nil {
		return err
	}
	return c.socket.Close()
}

func login(ctx context.Context, b *remote.Broker) (*Conn, error) {
	socket, err := connect(ctx, b)
	if err != nil {
		return nil, b.Unreachable(err)
	}
	c := &Conn{broker: b, socket: socket, in: wire.NewReader(socket), out: bufio.NewWriterSize(socket, 2*wire.DefaultFrameMax)}
	if err := c.greet(ctx); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return c, nil
}

func connect(ctx context.Context, b *remote.Broker) (net.Conn, error) {
	socket, err := b.Connect(ctx)
	if err != nil || b.TLS == nil {
		return socket, err
	}
	config := b.TLS.Clone()
	config.ServerName, _, _ = net.SplitHostPort(b.Address)
	secure := tls.Client(socket, config)
	ctx, cancel := context.WithTimeout(ctx, b.Timeout)
	defer cancel()
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return secure, nil
}

// ErrTurnedAway means that the broker takes no AMQP connection for now, whoever asks.
var ErrTurnedAway = errors.New("turned away")

func (c *Conn) greet(ctx context.Context) error {
	c.write([]byte(wire.ProtocolHeader))
	start, err := await[*wire.ConnectionStart](ctx, c)
	if err != nil && c.turnedAway {
		return fmt.Errorf("%w: %w", ErrTurnedAway, err)
	}
	if err != nil {
		return fmt.Errorf("%w (is that its AMQP port, and does it need amqps://?)", err)
	}
	offered, _ := start.ServerProperties.Get("capabilities")
	capabilities, _ := offered.Table()
	_, c.extended = capabilities.Get(wire.Extensions)

	var ours field.Table
	for _, name := range []string{"authentication_failure_close", "connection.blocked", "consumer_cancel_notify"} {
		ours = ours.Append(name, field.Bool(true))
	}
	c.send(0, &wire.ConnectionStartOk{
		ClientProperties: field.Table{}.Append("connection_name", field.String(remote.ConnectionName)).Append("capabilities", field.Nested(ours)),
		Mechanism:        "PLAIN", Response: "\x00" + c.broker.User + "\x00" + c.broker.Password, Locale: "en_US",
	})
	tune, err := await[*wire.ConnectionTune](ctx, c)
	if err != nil {
		return err
	}
	c.frameMax = int(max(min(cmp.Or(tune.FrameMax, wire.DefaultFrameMax), wire.DefaultFrameMax), wire.MinFrameMax))
	return nil
}

func (c *Conn) openChannel(ctx context.Context) error {
	_, err := call[*wire.ChannelOpenOk](ctx, c, &wire.ChannelOpen{})
	return err
}
