package wire

import "fmt"

// An ID names a method: its class in the high half, and its number within the class in the low half.
type ID uint32

// Class returns the number of the class.
func (id ID) Class() uint16 { return uint16(id >> 16) }

// Method returns the number within the class.
func (id ID) Method() uint16 { return uint16(id) }

// String returns a name such as "basic.publish".
func (id ID) String() string {
	if m, ok := methods[id]; ok {
		return m.name
	}
	return fmt.Sprintf("method %d.%d", id.Class(), id.Method())
}

// The ids of all methods.
const (
	IDConnectionStart          ID = 10<<16 | 10
	IDConnectionStartOk        ID = 10<<16 | 11
	IDConnectionSecure         ID = 10<<16 | 20
	IDConnectionSecureOk       ID = 10<<16 | 21
	IDConnectionTune           ID = 10<<16 | 30
	IDConnectionTuneOk         ID = 10<<16 | 31
	IDConnectionOpen           ID = 10<<16 | 40
	IDConnectionOpenOk         ID = 10<<16 | 41
	IDConnectionClose          ID = 10<<16 | 50
	IDConnectionCloseOk        ID = 10<<16 | 51
	IDConnectionBlocked        ID = 10<<16 | 60
	IDConnectionUnblocked      ID = 10<<16 | 61
	IDConnectionUpdateSecret   ID = 10<<16 | 70
	IDConnectionUpdateSecretOk ID = 10<<16 | 71
	IDChannelOpen              ID = 20<<16 | 10
	IDChannelOpenOk            ID = 20<<16 | 11
	IDChannelFlow              ID = 20<<16 | 20
	IDChannelFlowOk            ID = 20<<16 | 21
	IDChannelClose             ID = 20<<16 | 40
	IDChannelCloseOk           ID = 20<<16 | 41
	IDConfirmSelect            ID = 85<<16 | 10
	IDConfirmSelectOk          ID = 85<<16 | 11
	IDTxSelect                 ID = 90<<16 | 10
	IDTxSelectOk               ID = 90<<16 | 11
	IDTxCommit                 ID = 90<<16 | 20
	IDTxCommitOk               ID = 90<<16 | 21
	IDTxRollback               ID = 90<<16 | 30
	IDTxRollbackOk             ID = 90<<16 | 31
	IDExchangeDeclare          ID = 40<<16 | 10
	IDExchangeDeclareOk        ID = 40<<16 | 11
	IDExchangeDelete           ID = 40<<16 | 20
	IDExchangeDeleteOk         ID = 40<<16 | 21
	IDExchangeBind             ID = 40<<16 | 30
	IDExchangeBindOk           ID = 40<<16 | 31
	IDExchangeUnbind           ID = 40<<16 | 40
	IDExchangeUnbindOk         ID = 40<<16 | 51
	IDQueueDeclare             ID = 50<<16 | 10
	IDQueueDeclareOk           ID = 50<<16 | 11
	IDQueueBind                ID = 50<<16 | 20
	IDQueueBindOk              ID = 50<<16 | 21
	IDQueuePurge               ID = 50<<16 | 30
	IDQueuePurgeOk             ID = 50<<16 | 31
	IDQueueDelete              ID = 50<<16 | 40
	IDQueueDeleteOk            ID = 50<<16 | 41
	IDQueueUnbind              ID = 50<<16 | 50
	IDQueueUnbindOk            ID = 50<<16 | 51
	IDBasicQos                 ID = 60<<16 | 10
	IDBasicQosOk               ID = 60<<16 | 11
	IDBasicConsume             ID = 60<<16 | 20
	IDBasicConsumeOk           ID = 60<<16 | 21
	IDBasicCancel              ID = 60<<16 | 30
	IDBasicCancelOk            ID = 60<<16 | 31
	IDBasicPublish             ID = 60<<16 | 40
	IDBasicReturn              ID = 60<<16 | 50
	IDBasicDeliver             ID = 60<<16 | 60
	IDBasicGet                 ID = 60<<16 | 70
	IDBasicGetOk               ID = 60<<16 | 71
	IDBasicGetEmpty            ID = 60<<16 | 72
	IDBasicAck                 ID = 60<<16 | 80
	IDBasicReject              ID = 60<<16 | 90
	IDBasicRecoverAsync        ID = 60<<16 | 100
	IDBasicRecover             ID = 60<<16 | 110
	IDBasicRecoverOk           ID = 60<<16 | 111
	IDBasicNack                ID = 60<<16 | 120
	IDProducer                 ID = 900<<16 | 10
	IDFail                     ID = 900<<16 | 20
	IDRelease                  ID = 900<<16 | 30
	IDFinish                   ID = 900<<16 | 40
	IDFinished                 ID = 900<<16 | 41
	IDInclude                  ID = 900<<16 | 42
	IDDropped                  ID = 900<<16 | 51
	IDInquire                  ID = 900<<16 | 70
	IDInquired                 ID = 900<<16 | 71
	IDRefused                  ID = 900<<16 | 50
	IDGetClaim                 ID = 900<<16 | 60
	IDSequence                 ID = 900<<16 | 11
	IDSeal                     ID = 900<<16 | 12
	IDSealed                   ID = 900<<16 | 13
	IDPlace                    ID = 900<<16 | 80
	IDReclaim                  ID = 900<<16 | 81
	IDReclaimed                ID = 900<<16 | 82
	IDOrigin                   ID = 900<<16 | 90
	IDCarry                    ID = 900<<16 | 91
)

type description struct {
	name   string
	create func() Method
}

func describe[M any, P interface {
	*M
	Method
}](name string) description {
	return description{name, func() Method { return P(new(M)) }}
}

var methods = map[ID]description{
	IDConnectionStart:          describe[ConnectionStart]("connection.start"),
	IDConnectionStartOk:        describe[ConnectionStartOk]("connection.start-ok"),
	IDConnectionSecure:         describe[ConnectionSecure]("connection.secure"),
	IDConnectionSecureOk:       describe[ConnectionSecureOk]("connection.secure-ok"),
	IDConnectionTune:           describe[ConnectionTune]("connection.tune"),
	IDConnectionTuneOk:         describe[ConnectionTuneOk]("connection.tune-ok"),
	IDConnectionOpen:           describe[ConnectionOpen]("connection.open"),
	IDConnectionOpenOk:         describe[ConnectionOpenOk]("connection.open-ok"),
	IDConnectionClose:          describe[ConnectionClose]("connection.close"),
	IDConnectionCloseOk:        describe[ConnectionCloseOk]("connection.close-ok"),
	IDConnectionBlocked:        describe[ConnectionBlocked]("connection.blocked"),
	IDConnectionUnblocked:      describe[ConnectionUnblocked]("connection.unblocked"),
	IDConnectionUpdateSecret:   describe[ConnectionUpdateSecret]("connection.update-secret"),
	IDConnectionUpdateSecretOk: describe[ConnectionUpdateSecretOk]("connection.update-secret-ok"),
	IDChannelOpen:              describe[ChannelOpen]("channel.open"),
	IDChannelOpenOk:            describe[ChannelOpenOk]("channel.open-ok"),
	IDChannelFlow:              describe[ChannelFlow]("channel.flow"),
	IDChannelFlowOk:            describe[ChannelFlowOk]("channel.flow-ok"),
	IDChannelClose:             describe[ChannelClose]("channel.close"),
	IDChannelCloseOk:           describe[ChannelCloseOk]("channel.close-ok"),
	IDConfirmSelect:            describe[ConfirmSelect]("confirm.select"),
	IDConfirmSelectOk:          describe[ConfirmSelectOk]("confirm.select-ok"),
	IDTxSelect:                 describe[TxSelect]("tx.select"),
	IDTxSelectOk:               describe[TxSelectOk]("tx.select-ok"),
	IDTxCommit:                 describe[TxCommit]("tx.commit"),
	IDTxCommitOk:               describe[TxCommitOk]("tx.commit-ok"),
	IDTxRollback:               describe[TxRollback]("tx.rollback"),
	IDTxRollbackOk:             describe[TxRollbackOk]("tx.rollback-ok"),
	IDExchangeDeclare:          describe[ExchangeDeclare]("exchange.declare"),
	IDExchangeDeclareOk:        describe[ExchangeDeclareOk]("exchange.declare-ok"),
	IDExchangeDelete:           describe[ExchangeDelete]("exchange.delete"),
	IDExchangeDeleteOk:         describe[ExchangeDeleteOk]("exchange.delete-ok"),
	IDExchangeBind:             describe[ExchangeBind]("exchange.bind"),
	IDExchangeBindOk:           describe[ExchangeBindOk]("exchange.bind-ok"),
	IDExchangeUnbind:           describe[ExchangeUnbind]("exchange.unbind"),
	IDExchangeUnbindOk:         describe[ExchangeUnbindOk]("exchange.unbind-ok"),
	IDQueueDeclare:             describe[QueueDeclare]("queue.declare"),
	IDQueueDeclareOk:           describe[QueueDeclareOk]("queue.declare-ok"),
	IDQueueBind:                describe[QueueBind]("queue.bind"),
	IDQueueBindOk:              describe[QueueBindOk]("queue.bind-ok"),
	IDQueuePurge:               describe[QueuePurge]("queue.purge"),
	IDQueuePurgeOk:             describe[QueuePurgeOk]("queue.purge-ok"),
	IDQueueDelete:              describe[QueueDelete]("queue.delete"),
	IDQueueDeleteOk:            describe[QueueDeleteOk]("queue.delete-ok"),
	IDQueueUnbind:              describe[QueueUnbind]("queue.unbind"),
	IDQueueUnbindOk:            describe[QueueUnbindOk]("queue.unbind-ok"),
	IDBasicQos:                 describe[BasicQos]("basic.qos"),
	IDBasicQosOk:               describe[BasicQosOk]("basic.qos-ok"),
	IDBasicConsume:             describe[BasicConsume]("basic.consume"),
	IDBasicConsumeOk:           describe[BasicConsumeOk]("basic.consume-ok"),
	IDBasicCancel:              describe[BasicCancel]("basic.cancel"),
	IDBasicCancelOk:            describe[BasicCancelOk]("basic.cancel-ok"),
	IDBasicPublish:             describe[BasicPublish]("basic.publish"),
	IDBasicReturn:              describe[BasicReturn]("basic.return"),
	IDBasicDeliver:             describe[BasicDeliver]("basic.deliver"),
	IDBasicGet:                 describe[BasicGet]("basic.get"),
	IDBasicGetOk:               describe[BasicGetOk]("basic.get-ok"),
	IDBasicGetEmpty:            describe[BasicGetEmpty]("basic.get-empty"),
	IDBasicAck:                 describe[BasicAck]("basic.ack"),
	IDBasicReject:              describe[BasicReject]("basic.reject"),
	IDBasicRecoverAsync:        describe[BasicRecoverAsync]("basic.recover-async"),
	IDBasicRecover:             describe[BasicRecover]("basic.recover"),
	IDBasicRecoverOk:           describe[BasicRecoverOk]("basic.recover-ok"),
	IDBasicNack:                describe[BasicNack]("basic.nack"),
	IDProducer:                 describe[Producer]("cloakroom.producer"),
	IDFail:                     describe[Fail]("cloakroom.fail"),
	IDRelease:                  describe[Release]("cloakroom.release"),
	IDFinish:                   describe[Finish]("cloakroom.finish"),
	IDFinished:                 describe[Finished]("cloakroom.finished"),
	IDInclude:                  describe[Include]("cloakroom.include"),
	IDDropped:                  describe[Dropped]("cloakroom.dropped"),
	IDInquire:                  describe[Inquire]("cloakroom.inquire"),
	IDInquired:                 describe[Inquired]("cloakroom.inquired"),
	IDRefused:                  describe[Refused]("cloakroom.refused"),
	IDGetClaim:                 describe[GetClaim]("cloakroom.get-claim"),
	IDSequence:                 describe[Sequence]("cloakroom.sequence"),
	IDSeal:                     describe[Seal]("cloakroom.seal"),
	IDSealed:                   describe[Sealed]("cloakroom.sealed"),
	IDPlace:                    describe[Place]("cloakroom.place"),
	IDReclaim:                  describe[Reclaim]("cloakroom.reclaim"),
	IDReclaimed:                describe[Reclaimed]("cloakroom.reclaimed"),
	IDOrigin:                   describe[Origin]("cloakroom.origin"),
	IDCarry:                    describe[Carry]("cloakroom.carry"),
}
