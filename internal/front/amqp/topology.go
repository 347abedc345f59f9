package amqp

import (
	"github.com/cloakroom-mq/cloakroom/internal/relay"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// define carries out the methods on exchanges and queues.
func (ch *channel) define(method wire.Method) (wire.Method, error) {
	s := ch.conn.session
	switch m := method.(type) {
	case *wire.ExchangeDeclare:
		return unless(m.NoWait, &wire.ExchangeDeclareOk{}), declareExchange(s, m)
	case *wire.ExchangeDelete:
		return unless(m.NoWait, &wire.ExchangeDeleteOk{}), s.DeleteExchange(m.Exchange, m.IfUnused)
	case *wire.ExchangeBind:
		err := s.Bind(state.Binding{Source: m.Source, Destination: m.Destination, ToExchange: true, Key: m.RoutingKey, Arguments: m.Arguments})
		return unless(m.NoWait, &wire.ExchangeBindOk{}), err
	case *wire.ExchangeUnbind:
		err := s.Unbind(state.Binding{Source: m.Source, Destination: m.Destination, ToExchange: true, Key: m.RoutingKey, Arguments: m.Arguments})
		return unless(m.NoWait, &wire.ExchangeUnbindOk{}), err

	case *wire.QueueDeclare:
		status, err := ch.declareQueue(m)
		return unless(m.NoWait, &wire.QueueDeclareOk{Queue: status.Name, MessageCount: count32(status.Ready), ConsumerCount: count32(status.Consumers)}), err
	case *wire.QueueDelete:
		if err := ch.expand(&m.Queue); err != nil {
			return nil, err
		}
		count, err := s.DeleteQueue(m.Queue, m.IfUnused, m.IfEmpty)
		return unless(m.NoWait, &wire.QueueDeleteOk{MessageCount: count32(count)}), err
	case *wire.QueuePurge:
		if err := ch.expand(&m.Queue); err != nil {
			return nil, err
		}
		count, err := s.Purge(m.Queue)
		return unless(m.NoWait, &wire.QueuePurgeOk{MessageCount: count32(count)}), err
	case *wire.QueueBind:
		b := state.Binding{Source: m.Exchange, Destination: m.Queue, Key: m.RoutingKey, Arguments: m.Arguments}
		if err := ch.expandBinding(&b); err != nil {
			return nil, err
		}
		return unless(m.NoWait, &wire.QueueBindOk{}), s.Bind(b)
	case *wire.QueueUnbind:
		b := state.Binding{Source: m.Exchange, Destination: m.Queue, Key: m.RoutingKey, Arguments: m.Arguments}
		if err := ch.expandBinding(&b); err != nil {
			return nil, err
		}
		return &wire.QueueUnbindOk{}, s.Unbind(b)
	}
	return nil, ch.unexpected()
}

func declareExchange(s *relay.Session, m *wire.ExchangeDeclare) error {
	if m.Passive {
		return s.FindExchange(m.Exchange)
	}
	return s.DeclareExchange(state.Exchange{
		Name: m.Exchange, Type: m.Type, Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal, Arguments: m.Arguments,
	})
}

func (ch *channel) declareQueue(m *wire.QueueDeclare) (status session.QueueStatus, err error) {
	if s := ch.conn.session; !m.Passive {
		status, err = s.DeclareQueue(state.QueueDef{Name: m.Queue, Durable: m.Durable, AutoDelete: m.AutoDelete, Arguments: m.Arguments}, m.Exclusive)
	} else if err = ch.expand(&m.Queue); err == nil {
		status, err = s.FindQueue(m.Queue)
	}
	ch.lastQueue = status.Name
	return status, err
}

// expand replaces an empty queue name with that of the channel's latest declaration.
func (ch *channel) expand(name *string) error {
	if *name != "" {
		return nil
	}
	*name = ch.lastQueue
	if *name == "" {
		return reply.Errorf(reply.NotFound, "no previously declared queue")
	}
	return nil
}

// expandBinding is expand for a binding, whose key, if that is empty too, becomes the queue's name.
func (ch *channel) expandBinding(b *state.Binding) error {
	if b.Destination == "" && b.Key == "" {
		b.Key = ch.lastQueue
	}
	return ch.expand(&b.Destination)
}
