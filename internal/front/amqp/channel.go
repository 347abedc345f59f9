package amqp

import (
	"github.com/cloakroom-mq/cloakroom/internal/relay"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// A channel is the reader's side of an AMQP channel.
type channel struct {
	outlet
	session   *relay.Channel // nil once it is closed
	lastQueue string         // which an empty queue name stands for

	// The publish under way.
	publish   wire.BasicPublish
	expecting wire.FrameType // 0 between publishes
	missing   uint64         // bytes of its body
}

// handle takes a frame of the channel. It returns only errors that end the connection.
func (ch *channel) handle(frame wire.Frame) error {
	c := ch.conn
	if ch.closing.Load() {
		return ch.handleWhileClosing()
	}
	var err error
	switch {
	case ch.expecting != 0:
		err = ch.content(frame)
	case frame.Type != wire.FrameMethod:
		err = reply.Errorf(reply.UnexpectedFrame, "expected a method frame, got a content frame")
	case c.method == wire.IDBasicPublish:
		if err = ch.publish.Parse(frame.Payload); err == nil && ch.publish.Immediate {
			err = reply.Errorf(reply.NotImplemented, "immediate=true")
		}
		ch.expecting = wire.FrameHeader
	case c.method == wire.IDBasicAck:
		var ack wire.BasicAck
		if err = ack.Parse(frame.Payload); err == nil {
			err = ch.session.Settle(ack.DeliveryTag, ack.Multiple, session.Outcome{Verb: session.Acked})
		}
	default:
		err = ch.call(frame.Payload)
	}
	if err == nil || reply.From(err).Code.ClosesConnection() {
		return err
	}
	if err := ch.closeSessionSide(); err != nil {
		return err
	}
	ch.close(err, c.method)
	return nil
}

func (ch *channel) content(frame wire.Frame) error {
	c := ch.conn
	switch {
	case frame.Type != ch.expecting && ch.expecting == wire.FrameHeader:
		return reply.Errorf(reply.UnexpectedFrame, "expected content header for class 60, got non content header frame instead")
	case frame.Type != ch.expecting:
		return reply.Errorf(reply.UnexpectedFrame, "expected content body, got non content body frame instead")
	}
	c.method = wire.IDBasicPublish
	if frame.Type == wire.FrameHeader {
		if err := ch.beginPublish(frame.Payload); err != nil {
			return err
		}
	} else {
		size := uint64(len(frame.Payload))
		if size > ch.missing {
			return reply.Errorf(reply.FrameError, "the body is %d bytes longer than its header says", size-ch.missing)
		}
		ch.missing -= size
		if err := ch.session.WriteBody(frame.Payload); err != nil {
			return err
		}
	}
	if ch.missing > 0 {
		return nil
	}
	ch.expecting = 0
	return ch.session.EndPublish()
}

func (ch *channel) beginPublish(header []byte) error {
	size, properties, err := wire.ParseHeader(header)
	if err != nil {
		return err
	}
	if err := ch.conn.heedAlarm(); err != nil {
		return err
	}
	ch.expecting, ch.missing = wire.FrameBody, size
	return ch.session.BeginPublish(ch.publish.Exchange, ch.publish.RoutingKey, ch.publish.Mandatory, size, properties)
}

func (ch *channel) closeSessionSide() error {
	closed := ch.session
	ch.session = nil
	if closed == nil {
		return nil
	}
	return closed.Close()
}

// handleWhileClosing discards what the client sent before it saw the broker's channel.close.
func (ch *channel) handleWhileClosing() error {
	switch ch.conn.method {
	case wire.IDChannelClose:
		return ch.acceptClose()
	case wire.IDChannelCloseOk:
		delete(ch.conn.channels, ch.number)
	}
	return ch.closeSessionSide()
}

func (ch *channel) acceptClose() error {
	if err := ch.closeSessionSide(); err != nil {
		return err
	}
	delete(ch.conn.channels, ch.number)
	ch.conn.out.send(ch.number, &wire.ChannelCloseOk{})
	return nil
}
