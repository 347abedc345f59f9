package amqp

import (
	"math"

	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// call carries out a method, and sends its answer if it has one.
func (ch *channel) call(payload []byte) error {
	method, err := wire.ParseMethod(payload)
	if err != nil {
		return err
	}
	var answer wire.Method
	switch ch.conn.method.Class() {
	case wire.IDExchangeDeclare.Class(), wire.IDQueueDeclare.Class():
		if err = ch.session.Sync(); err == nil { // an earlier publish may have ended the channel
			answer, err = ch.define(method)
		}
	default:
		answer, err = ch.use(method)
	}
	if err == nil && answer != nil {
		ch.send(answer)
	}
	return err
}

// unless returns the answer to a method that may have asked for none.
func unless(noWait bool, answer wire.Method) wire.Method {
	if noWait {
		return nil
	}
	return answer
}

func count32(n int64) uint32 { return uint32(min(max(n, 0), math.MaxUint32)) }

// use carries out the methods that act on the channel itself.
func (ch *channel) use(method wire.Method) (wire.Method, error) {
	e := ch.session
	switch m := method.(type) {
	case *wire.BasicNack:
		return nil, e.Settle(m.DeliveryTag, m.Multiple, session.Nacked(m.Requeue))
	case *wire.BasicReject:
		return nil, e.Settle(m.DeliveryTag, false, session.Nacked(m.Requeue))
	case *wire.BasicRecover:
		return &wire.BasicRecoverOk{}, ch.recoverAll(m.Requeue)
	case *wire.BasicRecoverAsync:
		return nil, ch.recoverAll(m.Requeue)
	case *wire.BasicQos:
		if m.PrefetchSize != 0 {
			return nil, reply.Errorf(reply.NotImplemented, "prefetch_size!=0 (%d)", m.PrefetchSize)
		}
		return &wire.BasicQosOk{}, e.Prefetch(int(m.PrefetchCount), m.Global)
	case *wire.BasicConsume:
		return nil, ch.consume(m)
	case *wire.BasicCancel:
		return unless(m.NoWait, &wire.BasicCancelOk{ConsumerTag: m.ConsumerTag}), e.Cancel(m.ConsumerTag)
	case *wire.BasicCancelOk: // some clients answer the broker's cancel
		return nil, nil
	case *wire.BasicGet:
		return ch.get(m)

	case *wire.ConfirmSelect:
		return unless(m.NoWait, &wire.ConfirmSelectOk{}), e.Confirm()
	case *wire.TxSelect:
		return &wire.TxSelectOk{}, e.Transact()
	case *wire.TxCommit:
		return &wire.TxCommitOk{}, e.Commit()
	case *wire.TxRollback:
		return &wire.TxRollbackOk{}, e.Rollback()

	case *wire.Producer:
		return nil, e.Produce(m.ID, m.Next)
	case *wire.Sequence:
		return nil, e.Sequence(m.ID, m.Next)
	case *wire.Carry:
		return nil, e.Carry(m.ID, m.Run, m.Next)
	case *wire.Seal:
		at, err := e.SealSequence(m.ID, m.Retire)
		return &wire.Sealed{At: at}, err
	case *wire.Fail:
		return nil, e.Settle(m.DeliveryTag, false, session.Reported(m.Text, m.Permanent))
	case *wire.Release:
		return nil, e.Settle(m.DeliveryTag, false, session.Outcome{Verb: session.Released})
	case *wire.Inquire:
		return ch.inquire(m)
	case *wire.Reclaim:
		return nil, ch.reclaim(m)
	case *wire.Include:
		return nil, e.Include(m.DeliveryTag)
	case *wire.Finish:
		return nil, e.Finish(m.DeliveryTag, int(m.Publishes))
	case *wire.GetClaim:
		got, err := e.GetClaim(m.Queue, int64(m.Above))
		return unless(got, &wire.BasicGetEmpty{}), err

	case *wire.ChannelClose:
		return nil, ch.acceptClose()
	case *wire.ChannelOpen:
		return nil, reply.Errorf(reply.ChannelError, "second 'channel.open' seen")
	case *wire.ChannelFlow:
		if !m.Active {
			return nil, reply.Errorf(reply.NotImplemented, "active=false")
		}
		return &wire.ChannelFlowOk{Active: true}, e.Sync()
	}
	return nil, ch.unexpected()
}

func (ch *channel) unexpected() error {
	return reply.Errorf(reply.CommandInvalid, "a client may not send %s on channel %d", ch.conn.method, ch.number)
}

func (ch *channel) recoverAll(requeue bool) error {
	if !requeue {
		return reply.Errorf(reply.NotImplemented, "requeue=false")
	}
	return ch.session.Settle(0, true, session.Outcome{Verb: session.Released})
}

func (ch *channel) consume(m *wire.BasicConsume) error {
	if err := ch.expand(&m.Queue); err != nil {
		return err
	}
	ch.consumeQuietly = m.NoWait
	return ch.session.Consume(session.ConsumeRequest{Queue: m.Queue, Tag: m.ConsumerTag, NoAck: m.NoAck, Exclusive: m.Exclusive, Arguments: m.Arguments})
}

func (ch *channel) get(m *wire.BasicGet) (wire.Method, error) {
	if err := ch.expand(&m.Queue); err != nil {
		return nil, err
	}
	got, err := ch.session.Get(m.Queue, m.NoAck)
	return unless(got, &wire.BasicGetEmpty{}), err
}
