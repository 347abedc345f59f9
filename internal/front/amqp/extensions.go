package amqp

import (
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

func (o *outlet) Dropped(d session.Drop) {
	if o.conn.wantsDrops {
		o.send(&wire.Dropped{Tag: d.Tag, Index: uint16(d.Index), Duplicate: d.Duplicate})
	}
}

func (ch *channel) inquire(m *wire.Inquire) (wire.Method, error) {
	w, err := ch.conn.session.Inquire(state.Binding{Destination: m.Name, ToExchange: m.IsExchange, Source: m.Source, Key: m.Key, Arguments: m.Arguments})
	return &wire.Inquired{Deletion: uint64(w.DeletedAt), Exists: w.Exists}, err
}

// appendPlace names the message of a delivery from a queue, for a client that may reclaim it.
func (o *outlet) appendPlace(frames []byte, d *session.Delivery) []byte {
	p := d.Place
	if p.QueueID == 0 || !o.conn.wantsPlaces || d.Kind == session.Got {
		return frames
	}
	place := wire.Place{Queue: p.QueueID, Seq: p.Seq, Attempts: uint64(p.Attempts), Priority: p.Priority}
	return place.Append(frames, o.number)
}

func (ch *channel) reclaim(m *wire.Reclaim) error {
	if !ch.conn.wantsPlaces {
		return ch.unexpected()
	}
	return ch.session.Reclaim(session.Place{QueueID: m.Queue, Seq: m.Seq, Attempts: int64(m.Attempts), Priority: m.Priority})
}

// appendOrigin names the message of a delivery, for a link.
func (o *outlet) appendOrigin(frames []byte, d *session.Delivery) []byte {
	if !o.conn.wantsOrigins || d.Place.QueueID == 0 && d.Place.Seq == 0 || d.Kind == session.Reclaimed {
		return frames
	}
	origin := wire.Origin{Queue: d.Place.QueueID, Seq: d.Place.Seq, ArrivedAt: uint64(d.ArrivedAt)}
	return origin.Append(frames, o.number)
}
