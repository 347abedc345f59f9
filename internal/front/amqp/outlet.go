package amqp

import (
	"errors"
	"sync/atomic"

	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// An outlet is the sending side of a channel, and its session.Outlet.
type outlet struct {
	conn   *conn
	number uint16
	// closing means that channel.close has been queued, and nothing may follow it. It changes under the output's lock.
	closing atomic.Bool

	consumeQuietly bool              // the reader's: it is the one that makes the leader call Consuming
	deliver        wire.BasicDeliver // under the output's lock; kept to spare copies of its strings
}

func (o *outlet) send(m wire.Method) {
	out := o.conn.out
	b := out.begin()
	defer out.end()
	if !o.closing.Load() {
		b.frames = wire.AppendMethod(b.frames, o.number, m)
	}
}

// close tells the client that the broker has ended the channel, unless it has been told.
func (o *outlet) close(cause error, method wire.ID) {
	refusal, out := reply.From(cause), o.conn.out
	b := out.begin()
	defer out.end()
	if !o.closing.Swap(true) {
		b.frames = wire.AppendMethod(b.frames, o.number,
			&wire.ChannelClose{Code: refusal.Code, Text: refusal.Error(), ClassID: method.Class(), MethodID: method.Method()})
	}
}

func (o *outlet) Failed(cause error) {
	switch {
	case reply.From(cause).Code.ClosesConnection():
		o.conn.Disconnect(cause)
	case errors.Is(cause, session.ErrHeldTooLong):
		o.close(cause, 0)
	default:
		o.close(cause, wire.IDBasicPublish)
	}
}

func (o *outlet) Consuming(consumerTag string) {
	if !o.consumeQuietly {
		o.send(&wire.BasicConsumeOk{ConsumerTag: consumerTag})
	}
}

func (o *outlet) Revoked(consumerTag string) {
	if o.conn.wantsCancels {
		o.send(&wire.BasicCancel{ConsumerTag: consumerTag, NoWait: true})
	}
}

func (o *outlet) Confirmed(number uint64, multiple bool) {
	out, ack := o.conn.out, wire.BasicAck{DeliveryTag: number, Multiple: multiple}
	b := out.begin()
	defer out.end()
	b.frames = ack.Append(b.frames, o.number)
}

func (o *outlet) Refused(number uint64, cause error, explain bool) {
	if !explain {
		o.send(&wire.BasicNack{DeliveryTag: number})
		return
	}
	refusal := reply.From(cause)
	o.send(&wire.Refused{DeliveryTag: number, Code: refusal.Code, Text: refusal.Text})
}

func (o *outlet) Finished(deliveryTag uint64, err error) {
	finished := wire.Finished{DeliveryTag: deliveryTag, Code: reply.Success}
	if err != nil {
		refusal := reply.From(err)
		finished.Code, finished.Text = refusal.Code, refusal.Text
	}
	o.send(&finished)
}

func (o *outlet) Deliver(d *session.Delivery) {
	out := o.conn.out
	b := out.begin()
	defer out.end()
	start := len(b.frames)
	b.frames = o.appendOrigin(o.appendPlace(b.frames, d), d)
	if d.Kind == session.Reclaimed {
		b.frames = wire.AppendMethod(b.frames, o.number, &wire.Reclaimed{DeliveryTag: d.Tag})
		return
	}
	b.frames = wire.AppendHeader(o.appendMethod(b.frames, d), o.number, uint64(d.Size), d.Properties)
	if d.Blob != nil {
		b.addBlob(blobDelivery{blob: d.Blob, kind: d.Kind, channel: o.number, start: start, end: len(b.frames)})
	} else {
		b.frames = wire.AppendBody(b.frames, o.number, d.Body, out.frameMax)
	}
}

func (o *outlet) appendMethod(frames []byte, d *session.Delivery) []byte {
	m := &o.deliver
	if m.Exchange != string(d.Exchange) {
		m.Exchange = string(d.Exchange)
	}
	if m.RoutingKey != string(d.RoutingKey) {
		m.RoutingKey = string(d.RoutingKey)
	}
	switch d.Kind {
	case session.Got:
		return wire.AppendMethod(frames, o.number, &wire.BasicGetOk{
			DeliveryTag: d.Tag, Redelivered: d.Redelivered, Exchange: m.Exchange, RoutingKey: m.RoutingKey, MessageCount: count32(d.Remaining),
		})
	case session.Returned:
		return wire.AppendMethod(frames, o.number, &wire.BasicReturn{Code: reply.NoRoute, Text: reply.NoRoute.String(), Exchange: m.Exchange, RoutingKey: m.RoutingKey})
	default:
		m.ConsumerTag, m.DeliveryTag, m.Redelivered = d.ConsumerTag, d.Tag, d.Redelivered
		return m.Append(frames, o.number)
	}
}
