package amqp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/relay"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// closeOkTimeout is how long a client has to answer connection.close, or to hang up after its own.
const closeOkTimeout = time.Second

// errClientClosed ends a connection whose client has said goodbye.
var errClientClosed = errors.New("the client closed the connection")

// errClientFailed is errClientClosed with the code of an error, as when its library could not take a frame.
var errClientFailed = fmt.Errorf("%w with an error", errClientClosed)

// A conn is one client's connection. The reader owns its fields; other goroutines use only its
// methods of session.Link, and out.
type conn struct {
	config *Config
	crowd  *crowd
	socket net.Conn
	log    *slog.Logger
	in     *wire.Reader
	out    *output
	pulse  pulse

	// ctx ends, with the cause, when something other than the reader ends the connection.
	ctx    context.Context //nolint:containedctx // it is the connection's lifetime
	cancel context.CancelCauseFunc

	// Settled by the handshake.
	session                   *relay.Session
	channelMax                uint16
	wantsCancels, wantsBlocks bool
	wantsDrops, wantsPlaces   bool
	wantsOrigins              bool

	channels map[uint16]*channel
	method   wire.ID // the one being handled, which a refusal names
	alarm    *leader.Alarm
	// stopUnblock withdraws the connection.unblocked that is owed for alarm.
	stopUnblock func()
}

func newConn(config *Config, crowd *crowd, socket net.Conn) *conn {
	c := &conn{config: config, crowd: crowd, socket: socket, log: config.Logger, channels: map[uint16]*channel{}}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.pulse.socket = socket
	c.in = wire.NewReader(&c.pulse)
	c.out = newOutput(socket, c.Disconnect)
	return c
}

// Backlog and Disconnect make a conn a session.Link.
func (c *conn) Backlog() int { return c.out.Backlog() }

func (c *conn) Disconnect(cause error) {
	if c.ctx.Err() == nil {
		c.cancel(cause)
		_ = c.socket.SetReadDeadline(time.Unix(1, 0))
	}
}

// setReadDeadline fails if it may have undone a Disconnect.
func (c *conn) setReadDeadline(t time.Time) error {
	_ = c.socket.SetReadDeadline(t) // a closed socket fails the read too
	return context.Cause(c.ctx)
}

func (c *conn) serve(overLimit bool) {
	err := c.handshake(overLimit)
	for err == nil {
		err = c.step()
	}
	c.cancel(err)
	if cause := context.Cause(c.ctx); cause != err && !errors.Is(err, errClientClosed) { //nolint:errorlint // identity is meant
		err, c.method = cause, 0
	}
	c.end(err)
}

// step handles one frame.
func (c *conn) step() error {
	if !c.in.Ready() {
		c.out.cork()
		c.session.Flush()
		c.out.uncork()
	}
	if err := c.out.awaitRoom(c.ctx); err != nil {
		return err
	}
	c.method = 0
	frame, err := c.in.Next()
	switch {
	case err != nil:
		return err
	case frame.Channel == 0:
		return c.handle(frame)
	case frame.Type == wire.FrameHeartbeat:
		return reply.Errorf(reply.UnexpectedFrame, "a heartbeat frame came on channel %d, and belongs on channel 0", frame.Channel)
	case frame.Type == wire.FrameMethod:
		c.method = wire.MethodID(frame.Payload)
	}
	if ch := c.channels[frame.Channel]; ch != nil {
		return ch.handle(frame)
	}
	return c.openChannel(frame)
}

// handle takes a frame of channel 0.
func (c *conn) handle(frame wire.Frame) error {
	if frame.Type == wire.FrameHeartbeat {
		return nil
	}
	method, err := c.parse(frame)
	if err != nil {
		return err
	}
	update, ok := method.(*wire.ConnectionUpdateSecret)
	if !ok {
		return reply.Errorf(reply.ChannelError, "unexpected method %s on channel 0 of an open connection", c.method)
	}
	if err := c.session.UpdateSecret(c.ctx, update.NewSecret); err != nil {
		return err
	}
	c.out.send(0, &wire.ConnectionUpdateSecretOk{})
	return nil
}

// parse returns the method in a frame of channel 0, or errClientClosed.
func (c *conn) parse(frame wire.Frame) (wire.Method, error) {
	if frame.Type != wire.FrameMethod {
		return nil, reply.Errorf(reply.UnexpectedFrame, "a content frame came on channel 0")
	}
	c.method = wire.MethodID(frame.Payload)
	if c.method == wire.IDConnectionClose {
		return nil, closeCause(frame.Payload)
	}
	return wire.ParseMethod(frame.Payload)
}

// closeCause takes even a malformed connection.close as a goodbye.
func closeCause(payload []byte) error {
	method, _ := wire.ParseMethod(payload)
	if m, ok := method.(*wire.ConnectionClose); ok && m.Code >= reply.FrameError {
		return errClientFailed
	}
	return errClientClosed
}

func (c *conn) openChannel(frame wire.Frame) error {
	if frame.Type == wire.FrameMethod {
		if _, err := wire.ParseMethod(frame.Payload); err != nil {
			return err
		}
	}
	switch {
	case c.method == wire.IDChannelCloseOk: // both sides closed it at once
		return nil
	case c.method != wire.IDChannelOpen:
		return reply.Errorf(reply.ChannelError, "expected 'channel.open'")
	case frame.Channel > c.channelMax:
		return reply.Errorf(reply.NotAllowed, "channel %d is over the negotiated channel_max of %d", frame.Channel, c.channelMax)
	}
	ch := &channel{outlet: outlet{conn: c, number: frame.Channel}}
	opened, err := c.session.OpenChannel(int(frame.Channel), &ch.outlet)
	if err != nil {
		return err
	}
	ch.session, c.channels[frame.Channel] = opened, ch
	ch.send(&wire.ChannelOpenOk{})
	return nil
}

// end hands back what the session holds, and then says whatever the cause calls for. So a client
// that has been answered finds its acks committed and its exclusive queues gone.
func (c *conn) end(cause error) {
	defer c.socket.Close()
	c.pulse.stop()
	if c.stopUnblock != nil {
		c.stopUnblock()
	}
	refusal, refused := reply.Of(cause)
	goodbye := errors.Is(cause, errClientClosed)
	if c.session != nil {
		// The loss is not the client's doing if the broker had stopped reading, which makes some clients give up.
		c.session.Close(errors.Is(cause, errClientFailed) || !refused && !goodbye && !c.pulse.leftUnread())
	}
	switch {
	case goodbye:
		c.out.finish(wire.AppendMethod(nil, 0, &wire.ConnectionCloseOk{}))
		// The client hangs up first: some would take the end of the stream for a failure.
		_ = c.socket.SetReadDeadline(time.Now().Add(closeOkTimeout))
		_, _ = io.Copy(io.Discard, c.socket)
	case refused:
		if refusal.Code != reply.ConnectionForced {
			c.log.Warn("connection refused or closed", "client", c.socket.RemoteAddr().String(), "error", refusal.Error())
		}
		c.out.finish(wire.AppendMethod(nil, 0, &wire.ConnectionClose{
			Code: refusal.Code, Text: refusal.Error(), ClassID: c.method.Class(), MethodID: c.method.Method(),
		}))
		c.awaitCloseOk()
	default:
		if c.session != nil {
			c.log.Info("connection lost", "client", c.socket.RemoteAddr().String(), "error", cause.Error())
		}
		_ = c.socket.Close()
		c.out.finish(nil)
	}
}

// awaitCloseOk reads on for a while, since closing a socket with unread input resets it, and the
// client might never see the reason.
func (c *conn) awaitCloseOk() {
	_ = c.socket.SetDeadline(time.Now().Add(closeOkTimeout))
	for {
		frame, err := c.in.Next()
		if err != nil {
			if half, ok := c.socket.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
				_, _ = io.Copy(io.Discard, c.socket)
			}
			return
		}
		if frame.Channel != 0 || frame.Type != wire.FrameMethod {
			continue
		}
		switch wire.MethodID(frame.Payload) {
		case wire.IDConnectionClose:
			_, _ = c.socket.Write(wire.AppendMethod(nil, 0, &wire.ConnectionCloseOk{}))
			return
		case wire.IDConnectionCloseOk:
			return
		}
	}
}
