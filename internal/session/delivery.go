package session

import (
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A DeliveryKind says why a client is sent a message.
type DeliveryKind int

// The kinds of delivery.
const (
	Consumed DeliveryKind = iota
	Got
	Returned
	// Reclaimed answers Channel.Reclaim, and has no content. A message that cannot be reclaimed gets no answer.
	Reclaimed
)

// A Delivery is a message on its way to a client. Its slices are valid only during Outlet.Deliver.
type Delivery struct {
	Kind        DeliveryKind
	ConsumerTag string
	Tag         uint64
	Redelivered bool
	Remaining   int64 // in the queue, for Got
	// Place is what it is of. A direct reply has none, and has the Stamp of its publish.
	Place Place
	Stamp Stamp
	// ArrivedAt is when the message entered its queue, or the entry its journal.
	ArrivedAt int64
	// At is when it was made, and NoAck says that it needs no ack.
	At    int64
	NoAck bool

	Exchange, RoutingKey []byte
	Properties           []byte
	Size                 int64
	// The body is in one of these. The front end must Close a Blob.
	Body []byte
	Blob Body
}

func (c *consumer) DeliverMessage(q *leader.Queue, e *queue.Effect) {
	switch events := c.ch.l.Events; {
	case c.isGet && c.NoAck:
		events.GotAutoAck++
	case c.isGet:
		events.GotManualAck++
	case c.NoAck:
		events.ConsumedAutoAck++
	default:
		events.ConsumedManualAck++
	}
	envelope := message.Decode(e.Message.Envelope)
	c.send(delivery{queue: q, position: e.Message.Position, at: e.At}, e.Message.Attempts, e.Message.ArrivedAt, &envelope, e.Redelivered)
	c.ch.session.useReserved(e.LinkBytes)
}

func (c *consumer) DeliverEntry(j *leader.Journal, e *journal.Effect) {
	c.send(delivery{journal: j, lookupID: e.LookupID, at: c.ch.l.Now()}, 0, e.At, &e.Envelope, e.Redelivered)
	c.ch.session.useReserved(e.LinkBytes)
}

// send gives the consumer the held message or journal entry that d names.
func (c *consumer) send(d delivery, attempts, arrivedAt int64, envelope *message.Envelope, redelivered bool) {
	ch := c.ch
	out := c.outgoing(envelope)
	out.Redelivered, d.tag, d.consumer = redelivered, out.Tag, c
	out.At, out.ArrivedAt, out.NoAck, out.Place.Seq = d.at, arrivedAt, c.NoAck, d.lookupID
	if d.queue != nil {
		out.Place = Place{QueueID: d.queue.ID, Seq: d.position.Seq, Priority: d.position.Priority, Attempts: attempts}
	}
	if c.isGet {
		out.Kind = Got
		if d.queue != nil {
			out.Remaining = d.queue.Ready().Count
		} else {
			out.Remaining = d.journal.Ready(d.journal.Entries())
		}
	}
	if envelope.Claimed {
		place, _ := ch.l.State.Blob(ch.session.vhost.VHost, envelope.BodyClaim())
		c.attachBody(out, envelope, place)
		if b, ok := out.Blob.(*Blob); ok {
			b.delivery, b.damaged = deliveryID{ch, d.tag}, ch.onDamage(d, envelope.Append(nil))
		}
	}
	if ch.l.State.Err() == nil { // else the envelope or the place may be wrong, and the leader is about to stop
		ch.outlet.Deliver(out)
	}
	switch {
	case !c.NoAck:
		ch.keep(d)
	case ch.session.peer.Remote:
		ch.unreceived = append(ch.unreceived, d)
	default:
		ch.receive(d)
	}
}

// keep adds a delivery that is to be acknowledged.
func (ch *Channel) keep(d delivery) {
	ch.unacked.add(d)
	if timeout := d.timeout(); timeout != settings.None {
		ch.watchTimeout(d.at + timeout)
	}
}

// outgoing returns the registry's one Delivery, filled in, with the channel's next tag. The caller has seen that the envelope fits.
func (c *consumer) outgoing(envelope *message.Envelope) *Delivery {
	c.ch.lastTag++
	c.ch.counters.Delivered++
	out := &c.ch.r.outgoing
	*out = Delivery{
		ConsumerTag: c.tag, Tag: c.ch.lastTag, Exchange: envelope.Exchange, RoutingKey: envelope.RoutingKey,
		Properties: envelope.Properties, Size: envelope.Size, Body: envelope.Body,
	}
	if room := c.Connection.PropertyRoom(); len(out.Properties) > room {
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
		if properties, fits := message.Fit(claimed.Properties, c.Connection.PropertyRoom()); fits {
			out.Properties, out.Size = properties, 0
			return
		}
	}
	if envelope.Size > 0 {
		out.Blob = c.ch.session.pin(claim.Blob{ID: envelope.BodyClaim(), Place: place})
	}
}

func (ch *Channel) onDamage(d delivery, stored []byte) func(error) {
	return func(cause error) {
		if !d.consumer.NoAck {
			if len(ch.unacked.take(d.tag, false, nil)) == 0 {
				return // it has been handed back, and its next reader will find the same
			}
			ch.freeSlot(d)
		}
		switch {
		case d.queue != nil && !d.queue.Gone():
			d.queue.ParkDamaged(d.position, stored, cause)
		case d.journal != nil && !d.consumer.NoAck:
			d.settleEntry(Acked)
		}
	}
}
