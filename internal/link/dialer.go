package link

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// dialTimeout bounds one attempt at one address, login included, so that a hung node is passed over.
const dialTimeout = 5 * time.Second

// A Dialer opens connections to one broker, at any of its addresses. It is safe for concurrent use.
type Dialer struct {
	Addresses      []string
	User, Password string
	// Certified means that the certificate in TLS is the login, in place of User and Password.
	Certified bool
	// Tokens, if set, are the login in place of any other.
	Tokens      *Tokens
	VirtualHost string
	TLS         *tls.Config                                                          // nil for plain TCP
	NetDial     func(ctx context.Context, network, address string) (net.Conn, error) // nil for TCP
	// Product and Name, if set, label the connections in the broker's lists.
	Product, Name string
	// Links asks for the origin of each delivery.
	Links bool
	// Set one of these two. With a Heartbeat the broker must show that it is alive, and may hold up a write
	// for any time. With a Timeout there are no heartbeats, and it bounds a dial, a read and a write.
	Heartbeat, Timeout time.Duration
	Logger             *slog.Logger
	Now                func() time.Time // message time, which no timeout uses

	preferred atomic.Uint32          // the index of the address that last worked
	named     atomic.Pointer[string] // the user, once the broker has told
	monitor   *monitor               // nil with only one address
}

// A GreetingError means that the other end did not begin as an AMQP broker does.
type GreetingError struct{ Err error }

func (e GreetingError) Error() string {
	if _, turnedAway := errors.AsType[*CloseError](e.Err); turnedAway { // by a broker that has said why
		return e.Err.Error()
	}
	return "no AMQP greeting (is the port right, and does it need amqps://?): " + e.Err.Error()
}

func (e GreetingError) Unwrap() error { return e.Err }

// Dial tries each address once.
func (d *Dialer) Dial(ctx context.Context) (*Conn, error) { return d.dialAny(ctx, d.open) }

func (d *Dialer) dialAny(ctx context.Context, handshake func(context.Context, *Conn) error) (*Conn, error) {
	var failures []error
	first := int(d.preferred.Load())
	for i := range d.Addresses {
		index := (first + i) % len(d.Addresses)
		if d.Avoids(ctx, index) {
			failures = append(failures, fmt.Errorf("%s does not answer", d.Addresses[index]))
			continue
		}
		conn, err := d.dial(ctx, index, handshake)
		if err == nil {
			d.preferred.Store(uint32(index))
			return conn, nil
		}
		err = fmt.Errorf("%s: %w", d.Addresses[index], err)
		if Final(err) || ctx.Err() != nil {
			return nil, err
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// dialConfirming returns a connection on which the broker answers each publish.
func (d *Dialer) dialConfirming(ctx context.Context) (*Conn, error) {
	conn, err := d.Dial(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := Call[*wire.ConfirmSelectOk](ctx, conn, &wire.ConfirmSelect{}); err != nil {
		conn.CloseAfter(err)
		return nil, err
	}
	return conn, nil
}

// DialAddress tries only the address with this index.
func (d *Dialer) DialAddress(ctx context.Context, index int) (*Conn, error) {
	return d.dial(ctx, index, d.open)
}

// CheckLogin has the first address check the password alone, and opens no virtual host.
func (d *Dialer) CheckLogin(ctx context.Context) error {
	conn, err := d.dial(ctx, 0, d.login)
	if err == nil {
		conn.Drop()
	}
	return err
}

// UserName returns the user as whom the broker knows the connections, or User until it has told.
func (d *Dialer) UserName() string {
	if name := d.named.Load(); name != nil {
		return *name
	}
	return d.User
}

// DialTimeout returns how long one attempt at one address may take.
func (d *Dialer) DialTimeout() time.Duration { return cmp.Or(d.Timeout, dialTimeout) }

func (d *Dialer) dial(ctx context.Context, index int, handshake func(context.Context, *Conn) error) (*Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, d.DialTimeout(), fmt.Errorf("no AMQP answer within %v", d.DialTimeout()))
	defer cancel()
	unfrozen, cut := context.WithCancelCause(context.Background())
	watch := d.Watch(index, cut)
	ctx, stop := Join(ctx, unfrozen)
	defer stop()

	raw, err := d.Socket(ctx, d.Addresses[index])
	socket := raw
	if err == nil && d.TLS != nil {
		socket, err = d.secure(ctx, raw, d.Addresses[index])
	}
	if err != nil {
		watch.End()
		return nil, err
	}
	context.AfterFunc(unfrozen, func() { _ = raw.Close() }) // beneath TLS, which would wait to say goodbye
	conn := d.newConn(socket, watch)
	if err := handshake(ctx, conn); err != nil {
		conn.Drop()
		return nil, err
	}
	if d.monitor != nil && conn.Extended {
		d.monitor.reached.Store(true)
	}
	return conn, nil
}

// Socket opens a plain connection to an address.
func (d *Dialer) Socket(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, d.DialTimeout())
	defer cancel()
	if d.NetDial != nil {
		return d.NetDial(ctx, "tcp", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// secure closes socket if it fails.
func (d *Dialer) secure(ctx context.Context, socket net.Conn, address string) (net.Conn, error) {
	config := d.TLS.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(address) // which JoinHostPort has made
	}
	conn := tls.Client(socket, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = socket.Close() // err is the one to report
		return nil, err
	}
	return conn, nil
}

func (d *Dialer) login(ctx context.Context, conn *Conn) error {
	if d.Tokens != nil {
		var err error
		conn.token, err = d.Tokens.Get(ctx)
		if err != nil {
			return err
		}
	}
	conn.out.raw(wire.ProtocolHeader)
	start, err := Call[*wire.ConnectionStart](ctx, conn, nil)
	if err != nil {
		return GreetingError{err}
	}
	offered, _ := start.ServerProperties.Get("capabilities")
	capabilities, _ := offered.Table()
	extensions, _ := capabilities.Get(wire.Extensions)
	conn.Extended, _ = extensions.Bool()
	_, conn.Extended2 = capabilities.Get(wire.Extensions2)
	_, offersReclaims := capabilities.Get(wire.Reclaims)
	conn.reclaims = conn.reclaims && offersReclaims
	_, offersLinks := capabilities.Get(wire.Links)
	conn.Links = d.Links && offersLinks
	name, _ := start.ServerProperties.Get("cluster_name")
	id, _ := start.ServerProperties.Get("cluster_id")
	conn.ClusterName, _ = name.Text()
	conn.ClusterID, _ = id.Text()

	answer := &wire.ConnectionStartOk{
		ClientProperties: d.properties(conn.reclaims),
		Mechanism:        "PLAIN",
		Response:         "\x00" + d.User + "\x00" + d.Password,
		Locale:           "en_US",
	}
	if d.Certified {
		answer.Mechanism, answer.Response = "EXTERNAL", ""
	}
	if d.Tokens != nil {
		answer.Mechanism, answer.Response = "PLAIN", "\x00\x00"+conn.token
	}
	tune, err := Call[*wire.ConnectionTune](ctx, conn, answer)
	if refused, ok := reply.Of(err); ok && refused.Code == reply.AccessRefused && d.Tokens != nil {
		return d.Tokens.Refused(conn.token, err)
	}
	if err == nil && tune.FrameMax >= wire.MinFrameMax {
		conn.out.frameMax = int(min(tune.FrameMax, wire.DefaultFrameMax))
	}
	return err
}

// open logs in, and opens the virtual host and the channel.
func (d *Dialer) open(ctx context.Context, conn *Conn) error {
	if err := d.login(ctx, conn); err != nil {
		return err
	}
	seconds := uint16((d.Heartbeat + time.Second - 1) / time.Second)
	conn.Send(&wire.ConnectionTuneOk{ChannelMax: channel, FrameMax: uint32(conn.out.frameMax), Heartbeat: seconds})
	opened, err := Call[*wire.ConnectionOpenOk](ctx, conn, &wire.ConnectionOpen{VirtualHost: d.VirtualHost})
	if err != nil {
		return err
	}
	if conn.Extended && opened.User != "" {
		d.named.Store(&opened.User)
	}
	conn.out.opened.Store(true)
	if d.Tokens != nil {
		conn.stopRenewing = d.Tokens.keepRenewed(conn)
	}
	_, err = Call[*wire.ChannelOpenOk](ctx, conn, &wire.ChannelOpen{})
	return err
}

// openToReclaim is for a connection whose deliveries a node that stops is to leave in doubt, and not hand back.
func (d *Dialer) openToReclaim(ctx context.Context, conn *Conn) error {
	conn.reclaims = true
	return d.open(ctx, conn)
}

func (d *Dialer) properties(reclaims bool) field.Table {
	var capabilities field.Table
	for _, name := range []string{
		"publisher_confirms", "basic.nack", "consumer_cancel_notify", "connection.blocked", "authentication_failure_close", wire.Extensions2,
	} {
		capabilities = capabilities.Append(name, field.Bool(true))
	}
	if reclaims {
		capabilities = capabilities.Append(wire.Reclaims, field.Bool(true))
	}
	if d.Links {
		capabilities = capabilities.Append(wire.Links, field.Bool(true))
	}
	properties := field.Table{}.Append("capabilities", field.Nested(capabilities))
	if d.Product != "" {
		properties = properties.Append("product", field.String(d.Product))
	}
	if d.Name != "" {
		properties = properties.Append("connection_name", field.String(d.Name))
	}
	return properties
}
