package accesstest

import (
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

const queue, exchange, source = "private-q", "private-x", "private-source"

var (
	journalled = field.Table{}.Append("x-journal", field.Bool(true))
	// getting gives the channel a delivery with the tag 1, which is the only way to have one to settle.
	getting = &wire.BasicGet{Queue: queue}
)

// methods has a row for each that a client may send once it has logged in.
var methods = []method{
	{needs: member, send: &wire.ConnectionUpdateSecret{}},
	{needs: member, send: &wire.ConnectionClose{}},
	{needs: member, send: &wire.ChannelOpen{}, code: reply.ChannelError}, // a second one: each row has had the first
	{needs: member, send: &wire.ChannelFlow{Active: true}},
	{needs: member, send: &wire.ChannelClose{}},
	{needs: member, send: &wire.ConfirmSelect{}},
	{needs: member, send: &wire.TxSelect{}},
	{needs: member, send: &wire.TxCommit{}, after: &wire.TxSelect{}},
	{needs: member, send: &wire.TxRollback{}, after: &wire.TxSelect{}},

	{needs: configure, send: &wire.ExchangeDeclare{Exchange: exchange, Type: "topic", Durable: true}},
	{needs: anyUse, send: &wire.ExchangeDeclare{Exchange: exchange, Passive: true}},
	{needs: configure, send: &wire.ExchangeDelete{Exchange: exchange}},
	{needs: read | write, send: &wire.ExchangeBind{Source: source, Destination: exchange, RoutingKey: "k"}},
	{needs: read | write, send: &wire.ExchangeUnbind{Source: source, Destination: exchange, RoutingKey: "k"}},

	{needs: configure, send: &wire.QueueDeclare{Queue: queue, Durable: true, Arguments: journalled}},
	{needs: configure, send: &wire.QueueDeclare{AutoDelete: true, Exclusive: true}},
	{needs: anyUse, send: &wire.QueueDeclare{Queue: queue, Passive: true}},
	{needs: read | write, send: &wire.QueueBind{Exchange: source, Queue: queue, RoutingKey: "k"}},
	{needs: read | write, send: &wire.QueueUnbind{Exchange: source, Queue: queue, RoutingKey: "k"}},
	{needs: read, send: &wire.QueuePurge{Queue: queue}},
	{needs: configure, send: &wire.QueueDelete{Queue: queue}},

	{needs: write, send: &wire.BasicPublish{Exchange: source, RoutingKey: "k"}},
	{needs: write, send: &wire.BasicPublish{RoutingKey: queue}},
	{needs: write, send: &wire.BasicPublish{RoutingKey: queue}, after: &wire.TxSelect{}},
	{needs: member, send: &wire.BasicQos{}},
	{needs: read, send: &wire.BasicConsume{Queue: queue}},
	{needs: read, send: &wire.BasicConsume{Queue: queue + ";journal", NoAck: true}},
	{needs: member, send: &wire.BasicCancel{ConsumerTag: "absent"}},
	{needs: member, send: &wire.BasicCancelOk{}},
	{needs: read, send: getting},
	{needs: read, send: &wire.BasicAck{DeliveryTag: 1}, after: getting},
	{needs: read, send: &wire.BasicNack{DeliveryTag: 1}, after: getting},
	{needs: read, send: &wire.BasicReject{DeliveryTag: 1}, after: getting},
	{needs: member, send: &wire.BasicRecover{Requeue: true}},
	{needs: member, send: &wire.BasicRecoverAsync{Requeue: true}},

	{needs: member, send: &wire.Producer{ID: "p", Next: 1}, after: &wire.ConfirmSelect{}},
	{needs: member, send: &wire.Sequence{ID: "s", Next: 1}, after: &wire.ConfirmSelect{}},
	{needs: member, send: &wire.Carry{ID: "s", Run: 1, Next: 1}, after: &wire.ConfirmSelect{}},
	{needs: member, send: &wire.Seal{ID: "sealed"}},
	{needs: member, send: &wire.Inquire{Name: queue}},
	{needs: read, send: &wire.GetClaim{Queue: queue}},
	{needs: read, send: &wire.Fail{DeliveryTag: 1}, after: getting},
	{needs: read, send: &wire.Release{DeliveryTag: 1}, after: getting},
	{needs: read, send: &wire.Include{DeliveryTag: 1}, after: getting},
	{needs: read, send: &wire.Finish{DeliveryTag: 1}, after: getting},
}

// outOfPlace are the broker's own methods, those of the handshake, and reclaim, which a lone node does not offer.
var outOfPlace = []wire.Method{
	&wire.ConnectionStart{}, &wire.ConnectionStartOk{}, &wire.ConnectionSecure{}, &wire.ConnectionSecureOk{}, &wire.ConnectionTune{},
	&wire.ConnectionTuneOk{}, &wire.ConnectionOpen{VirtualHost: "/"}, &wire.ConnectionOpenOk{}, &wire.ConnectionCloseOk{},
	&wire.ConnectionBlocked{}, &wire.ConnectionUnblocked{}, &wire.ConnectionUpdateSecretOk{},
	&wire.ChannelOpenOk{}, &wire.ChannelFlowOk{}, &wire.ChannelCloseOk{}, &wire.ConfirmSelectOk{}, &wire.TxSelectOk{}, &wire.TxCommitOk{}, &wire.TxRollbackOk{},
	&wire.ExchangeDeclareOk{}, &wire.ExchangeDeleteOk{}, &wire.ExchangeBindOk{}, &wire.ExchangeUnbindOk{},
	&wire.QueueDeclareOk{}, &wire.QueueBindOk{}, &wire.QueueUnbindOk{}, &wire.QueuePurgeOk{}, &wire.QueueDeleteOk{},
	&wire.BasicQosOk{}, &wire.BasicConsumeOk{}, &wire.BasicReturn{}, &wire.BasicDeliver{}, &wire.BasicGetOk{}, &wire.BasicGetEmpty{}, &wire.BasicRecoverOk{},
	&wire.Sealed{}, &wire.Refused{}, &wire.Finished{}, &wire.Dropped{}, &wire.Inquired{}, &wire.Place{}, &wire.Reclaim{}, &wire.Reclaimed{}, &wire.Origin{},
}
