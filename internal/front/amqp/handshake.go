package amqp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net/netip"
	"runtime"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/front/certname"
	"github.com/cloakroom-mq/cloakroom/internal/relay"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// What the broker proposes, as RabbitMQ does.
const (
	channelMax       = 2047
	frameMax         = wire.DefaultFrameMax
	heartbeatSeconds = 60
)

const (
	handshakeTimeout = 10 * time.Second
	// handshakeFrameMax bounds the frames of a client that has not logged in.
	handshakeFrameMax = 32 << 10
)

var errOtherProtocol = errors.New("the client does not speak AMQP 0-9-1")

func (c *conn) admit(overLimit bool) error {
	if overLimit {
		return reply.Errorf(reply.NotAllowed, "this node has its limit of %d connections", maxConnections)
	}
	err := c.config.Host.Admit(c.ctx)
	if errors.Is(err, relay.ErrNoLeader) {
		if obstacle := c.config.Obstacle(); obstacle != "" {
			return reply.Errorf(reply.ConnectionForced, "no leader is serving: %s", obstacle)
		}
	}
	return err
}

// handshake takes the connection from its first byte to an open session.
func (c *conn) handshake(overLimit bool) error {
	if err := cmp.Or(c.setReadDeadline(time.Now().Add(handshakeTimeout)), c.readProtocolHeader()); err != nil {
		return err
	}
	// This comes before connection.start, because clients report any later refusal as a wrong
	// password or virtual host.
	if err := c.admit(overLimit); err != nil {
		return err
	}
	c.in.SetFrameMax(handshakeFrameMax)
	peer := session.Peer{Protocol: "AMQP 0-9-1", RemoteAddr: c.socket.RemoteAddr().String(), LocalAddr: c.socket.LocalAddr().String()}
	if secure, ok := c.socket.(interface{ ConnectionState() tls.ConnectionState }); ok {
		state := secure.ConnectionState()
		peer.TLS, peer.Certified = true, c.config.CertificateName.Of(&state)
		peer.Subject, peer.TLSVersion = certname.Subject.Of(&state), strings.Replace(tls.VersionName(state.Version), "TLS ", "tlsv", 1)
	}
	identity, err := c.logIn(&peer)
	if err != nil {
		return err
	}
	// The wait for a slow hash is the broker's time, not the client's.
	if err := c.setReadDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	if err := c.tune(&peer); err != nil {
		return err
	}
	open, err := expect[*wire.ConnectionOpen](c)
	if err != nil {
		return err
	}
	c.session, err = c.config.Host.Connect(identity, open.VirtualHost, peer, c)
	if err != nil {
		return err
	}
	c.log = c.log.With("user", identity.Name, "vhost", open.VirtualHost)
	c.out.open(peer.FrameMax, c.session.Resume)
	c.out.send(0, c.openOk(identity))
	c.pulse.start(peer.Heartbeat, c.out.heartbeat, c.Disconnect)
	return c.setReadDeadline(time.Time{})
}

// openOk tells the Go client who it is, which it cannot know unless it has given a name and a password.
func (c *conn) openOk(identity access.Identity) *wire.ConnectionOpenOk {
	if !c.wantsDrops || len(identity.Name) > wire.MaxShortString {
		return &wire.ConnectionOpenOk{}
	}
	return &wire.ConnectionOpenOk{User: identity.Name}
}

func (c *conn) readProtocolHeader() error {
	var header [len(wire.ProtocolHeader)]byte
	if _, err := io.ReadFull(c.socket, header[:]); err != nil {
		return err
	}
	// The second is what clients of AMQP 0-9 send, which RabbitMQ serves as 0-9-1.
	if got := string(header[:]); got != wire.ProtocolHeader && got != "AMQP\x01\x01\x00\x09" {
		_, _ = io.WriteString(c.socket, wire.ProtocolHeader)
		return errOtherProtocol
	}
	return nil
}

// expect reads the handshake's next method.
func expect[M wire.Method](c *conn) (M, error) {
	var want M
	frame, err := c.in.Next()
	for err == nil && frame.Type == wire.FrameHeartbeat {
		frame, err = c.in.Next()
	}
	if err != nil {
		return want, err
	}
	if frame.Channel != 0 {
		return want, reply.Errorf(reply.ChannelError, "a frame came on channel %d before the connection was open", frame.Channel)
	}
	method, err := c.parse(frame)
	if err != nil {
		return want, err
	}
	got, ok := method.(M)
	if !ok {
		return want, reply.Errorf(reply.CommandInvalid, "unexpected method %s in the handshake", c.method)
	}
	return got, nil
}

func (c *conn) serverProperties() field.Table {
	var capabilities field.Table
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
		"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to", wire.Extensions, wire.Extensions2, wire.Links,
	} {
		capabilities = capabilities.Append(name, field.Bool(true))
	}
	if !c.config.Host.Alone() {
		capabilities = capabilities.Append(wire.Reclaims, field.Bool(true))
	}
	return field.Table(nil).
		Append("capabilities", field.Nested(capabilities)).
		Append("cluster_name", field.String(c.config.ClusterName())).
		Append("cluster_id", field.String(c.config.ClusterID())).
		Append("product", field.String("Cloakroom")).
		Append("version", field.String(c.config.Version)).
		Append("platform", field.String(runtime.Version())).
		Append("copyright", field.String("The Cloakroom authors")).
		Append("information", field.String("Licensed under the Apache License 2.0"))
}

func (c *conn) logIn(peer *session.Peer) (access.Identity, error) {
	c.out.send(0, &wire.ConnectionStart{VersionMinor: 9, ServerProperties: c.serverProperties(), Mechanisms: mechanisms(peer), Locales: "en_US"})
	start, err := expect[*wire.ConnectionStartOk](c)
	if err != nil {
		return access.Identity{}, err
	}
	peer.Mechanism, peer.Properties = start.Mechanism, start.ClientProperties
	c.wantsCancels = hasCapability(start.ClientProperties, "consumer_cancel_notify")
	c.wantsDrops = hasCapability(start.ClientProperties, wire.Extensions2)
	c.wantsPlaces = hasCapability(start.ClientProperties, wire.Reclaims) && !c.config.Host.Alone()
	c.wantsOrigins = hasCapability(start.ClientProperties, wire.Links)
	c.wantsBlocks = hasCapability(start.ClientProperties, "connection.blocked")
	product, _ := start.ClientProperties.Get("product")
	name, _ := product.Text()
	peer.Patient, peer.Reclaims = name == wire.OwnClient || c.wantsOrigins, c.wantsPlaces
	login, err := loginOf(peer, start.Response)
	if err != nil {
		return access.Identity{}, err
	}
	identity, err := c.config.Host.Login(c.ctx, login)
	if err != nil {
		c.log = c.log.With("user", login.Name[:min(len(login.Name), wire.MaxShortString)])
	}
	return identity, err
}

func hasCapability(properties field.Table, name string) bool {
	value, _ := properties.Get("capabilities")
	capabilities, _ := value.Table()
	value, _ = capabilities.Get(name)
	has, _ := value.Bool()
	return has
}

// external is the mechanism in which the client certificate names the user.
const external = "EXTERNAL"

func mechanisms(peer *session.Peer) string {
	if peer.Certified != "" {
		return "PLAIN AMQPLAIN " + external
	}
	return "PLAIN AMQPLAIN"
}

// loginOf ignores the response of EXTERNAL, as RabbitMQ does: clients put all sorts of things there.
func loginOf(peer *session.Peer, response string) (login relay.Credentials, err error) {
	from, _ := netip.ParseAddrPort(peer.RemoteAddr) // any other kind of address counts as remote
	login.From = from.Addr()
	switch {
	case peer.Mechanism != external:
		login.Name, login.Password, err = credentials(peer.Mechanism, response)
	case peer.Certified == "":
		err = reply.Errorf(reply.AccessRefused, "Login was refused: EXTERNAL needs a client certificate that the broker trusts, with a user's name in it")
	default:
		login.Name, login.Certified = peer.Certified, true
	}
	return login, err
}

func credentials(mechanism, response string) (user, password string, err error) {
	switch mechanism {
	case "PLAIN":
		if parts := strings.SplitN(response, "\x00", 3); len(parts) == 3 {
			return parts[1], parts[2], nil
		}
	case "AMQPLAIN":
		table, _ := field.ParseTable([]byte(response))
		userValue, _ := table.Get("LOGIN")
		passwordValue, _ := table.Get("PASSWORD")
		user, hasUser := userValue.Text()
		if password, hasPassword := passwordValue.Text(); hasUser && hasPassword {
			return user, password, nil
		}
	default:
		return "", "", reply.Errorf(reply.CommandInvalid, "unknown authentication mechanism '%s': use PLAIN, AMQPLAIN or EXTERNAL", mechanism)
	}
	return "", "", reply.Errorf(reply.SyntaxError, "the response is not in the form of the mechanism %s", mechanism)
}

func (c *conn) tune(peer *session.Peer) error {
	c.out.send(0, &wire.ConnectionTune{ChannelMax: channelMax, FrameMax: frameMax, Heartbeat: heartbeatSeconds})
	tuned, err := expect[*wire.ConnectionTuneOk](c)
	if err != nil {
		return err
	}
	frames, channels := cmp.Or(tuned.FrameMax, frameMax), cmp.Or(tuned.ChannelMax, channelMax)
	if frames < wire.MinFrameMax || frames > frameMax {
		return reply.Errorf(reply.NotAllowed, "negotiated frame_max = %d is not from %d to %d", frames, wire.MinFrameMax, frameMax)
	}
	if channels > channelMax {
		return reply.Errorf(reply.NotAllowed, "negotiated channel_max = %d is higher than the maximum allowed value (%d)", channels, channelMax)
	}
	c.channelMax = channels
	c.in.SetFrameMax(int(frames))
	peer.FrameMax, peer.ChannelMax, peer.Heartbeat = int(frames), int(channels), time.Duration(tuned.Heartbeat)*time.Second
	return nil
}
