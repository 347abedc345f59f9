package engine

import (
	"context"
	"unsafe"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// A DeliveryKind says why a client is sent a message.
type DeliveryKind int

// The kinds of delivery.
const (
	Consumed DeliveryKind = iota
	Got
	Returned
)

// A Delivery is a message on its way to a client. Its slices are valid only during Outlet.Deliver.
type Delivery struct {
	Kind        DeliveryKind
	ConsumerTag string
	Tag         uint64
	Redelivered bool
	Remaining   int64 // in the queue, for Got

	Exchange, RoutingKey []byte
	Properties           []byte
	Size                 int64
	// The body is in one of these. The front end must Close a Blob.
	Body []byte
	Blob *Blob
}

// A Blob is a body in a pack, which is kept until Close. Its methods are called without the lock,
// apart from Close, which may be called with it.
type Blob struct {
	e        *Engine
	blob     claim.Blob
	damaged  func(cause error)
	delivery deliveryID // unless it is a return or a direct reply
}

func (e *Engine) pin(blob claim.Blob) *Blob {
	e.config.Packs.Pin(blob.Place.Pack)
	return &Blob{e: e, blob: blob}
}

// Size returns the length of the body.
func (b *Blob) Size() int64 { return b.blob.Place.Size }

// Open starts reading the body.
func (b *Blob) Open(ctx context.Context) (*packs.Reader, error) {
	return b.e.config.Packs.Open(ctx, b.blob)
}

// Writing says that the client is being sent the body or, if false, has been sent all that it will be.
// A connection that is lost in between may have been dropped over the body's size.
func (b *Blob) Writing(underWay bool) {
	switch ch := b.delivery.ch; {
	case ch == nil:
	case underWay:
		ch.session.writing.Store(b)
	default:
		ch.session.writing.Store(nil)
	}
}

// Damaged reports that the body can never be read, so that its message does not block its queue.
func (b *Blob) Damaged(cause error) {
	b.e.config.Logger.Error("a body is damaged or missing, and its message is not delivered", "error", cause)
	b.e.m.Lock()
	defer b.e.leave()
	if b.damaged != nil && !b.e.stopped() {
		b.damaged(cause)
	}
}

// Close lets the pack go.
func (b *Blob) Close() { b.e.config.Packs.Unpin(b.blob.Place.Pack) }

// send gives the consumer the held message or journal entry that d names.
func (c *consumer) send(d delivery, envelope *message.Envelope, redelivered bool) {
	ch := c.ch
	out := c.outgoing(envelope)
	out.Redelivered, d.tag, d.consumer = redelivered, out.Tag, c
	if c.isGet {
		out.Kind = Got
		if d.queue != nil {
			out.Remaining = d.queue.ready()
		} else {
			out.Remaining = d.journal.ready()
		}
	}
	if envelope.Claimed {
		place, _ := ch.e.m.Blob(ch.session.vhost.VHost, envelope.BodyClaim())
		c.attachBody(out, envelope, place)
		if out.Blob != nil {
			out.Blob.delivery = deliveryID{ch, d.tag}
			out.Blob.damaged = ch.onDamage(d, envelope.Append(nil))
		}
	}
	if ch.e.m.Err() == nil { // else the envelope or the place may be wrong, and the engine is about to stop
		ch.outlet.Deliver(out)
	}
	if c.noAck {
		ch.carryOut(d, outcome{verb: acked})
		return
	}
	ch.unacked.add(d)
	ch.session.unacked++
	ch.e.unacked++
	c.unacked++
	if !c.isGet {
		ch.sharedUnacked++
	}
	if timeout := d.timeout(); timeout != settings.None {
		ch.watchTimeout(d.at + timeout)
	}
}

// outgoing returns the engine's one Delivery, filled in, with the channel's next tag. The caller has seen that the envelope fits.
func (c *consumer) outgoing(envelope *message.Envelope) *Delivery {
	c.ch.lastTag++
	c.ch.counters.Delivered++
	out := &c.ch.e.outgoing
	*out = Delivery{
		ConsumerTag: c.tag, Tag: c.ch.lastTag, Exchange: envelope.Exchange, RoutingKey: envelope.RoutingKey,
		Properties: envelope.Properties, Size: envelope.Size, Body: envelope.Body,
	}
	if room := c.ch.session.propertyRoom; len(out.Properties) > room {
		out.Properties, _ = message.Fit(out.Properties, room)
	}
	return out
}

// attachBody gives out a body that is in a pack, or only its claim if the consumer asked for
// that and its frames have room for the claim.
func (c *consumer) attachBody(out *Delivery, envelope *message.Envelope, place claim.Place) {
	if c.settings.ClaimAbove != settings.None && envelope.Size > c.settings.ClaimAbove {
		claimed := *envelope
		claimed.SetHeaders(field.Table(nil).
			Append(message.HeaderClaim, field.String(envelope.BodyClaim().String())).
			Append(message.HeaderClaimSize, field.Int64(envelope.Size)))
		if properties, fits := message.Fit(claimed.Properties, c.ch.session.propertyRoom); fits {
			out.Properties, out.Size = properties, 0
			return
		}
	}
	if envelope.Size > 0 {
		out.Blob = c.ch.e.pin(claim.Blob{ID: envelope.BodyClaim(), Place: place})
	}
}

func (ch *Channel) onDamage(d delivery, stored []byte) func(error) {
	return func(cause error) {
		if !d.consumer.noAck {
			if len(ch.unacked.take(d.tag, false, nil)) == 0 {
				return // it has been handed back, and its next reader will find the same
			}
			ch.freeSlot(d)
		}
		switch {
		case d.queue != nil && !d.queue.gone:
			d.queue.parkDamaged(d.position, stored, cause)
		case d.journal != nil && !d.consumer.noAck:
			d.journal.settle(d, true, true)
		}
	}
}

// textBytes views s as bytes, which no one may change, to spare a copy for each message.
func textBytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
