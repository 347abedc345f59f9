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
