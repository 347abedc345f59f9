package relay

import (
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A driver is the handle of a session in this process.
type driver struct {
	session  *session.Session
	channels map[int]*session.Channel
	to       client
	letGo    func()
}

func (d *driver) begin(channel int, h *head) error {
	ch := d.channels[channel]
	err := ch.BeginPublish(h.exchange, h.routingKey, h.mandatory, h.size, h.properties)
	ch.Stamp(h.stamp)
	return err
}

func (d *driver) write(channel int, part []byte) error {
	d.channels[channel].WriteBody(part)
	return nil
}

func (d *driver) end(channel int) error { return d.channels[channel].EndPublish() }

func (d *driver) settle(channel int, tag uint64, multiple bool, o session.Outcome) error {
	return d.channels[channel].Settle(tag, multiple, o)
}

func (d *driver) mark(channel int, mark uint64) error { return d.channels[channel].Mark(mark) }
func (d *driver) abort(channel int, cause error)      { d.channels[channel].Abort(cause) }
func (d *driver) flush()                              { d.session.Flush() }
func (d *driver) resume()                             { d.session.Resume() }
func (d *driver) unpin()                              { d.letGo() }

func (d *driver) detach() {
	d.session.Detach()
	d.letGo()
}

// An op is a call on a session that is too rare to have a form of its own. Its number is sent between nodes.
type op uint8

const (
	opAttach op = iota + 1
	opLogin
	opClose
	opLeave
	opAlarm
	opFindExchange
	opDeclareExchange
	opDeleteExchange
	opBind
	opUnbind
	opFindQueue
	opDeclareQueue
	opDeleteQueue
	opPurge
	opInquire
	opOpenChannel
	// The rest are on a channel.
	opCloseChannel
	opSync
	opPrefetch
	opConsume
	opCancel
	opGet
	opGetClaim
	opConfirm
	opTransact
	opCommit
	opRollback
	opSeal
	// The rest have no answer.
	opProduce
	opSequence
	opCarry
	opInclude
	opFinish
	opReclaim
)

// opRenew is on a session, and has an answer.
const opRenew op = 100

// A request is an op with its arguments. What Number, Count and the flags mean is in perform.
type request struct {
	Op        op                      `cbor:"1,keyasint"`
	Channel   int                     `cbor:"2,keyasint,omitempty"`
	Name      string                  `cbor:"3,keyasint,omitempty"`
	Number    uint64                  `cbor:"4,keyasint,omitempty"`
	Count     int                     `cbor:"5,keyasint,omitempty"`
	Flag      bool                    `cbor:"6,keyasint,omitempty"`
	IfEmpty   bool                    `cbor:"7,keyasint,omitempty"`
	Stamp     *session.Stamp          `cbor:"8,keyasint,omitempty"`
	Exchange  *state.Exchange         `cbor:"9,keyasint,omitempty"`
	Queue     *state.QueueDef         `cbor:"10,keyasint,omitempty"`
	Binding   *state.Binding          `cbor:"11,keyasint,omitempty"`
	Consume   *session.ConsumeRequest `cbor:"12,keyasint,omitempty"`
	Place     *session.Place          `cbor:"13,keyasint,omitempty"`
	Snapshot  *session.Snapshot       `cbor:"14,keyasint,omitempty"`
	Pins      []claim.PackID          `cbor:"15,keyasint,omitempty"`
	Password  string                  `cbor:"16,keyasint,omitempty"`
	From      string                  `cbor:"17,keyasint,omitempty"`
	Identity  *access.Identity        `cbor:"30,keyasint,omitempty"`
	OnlyToken bool                    `cbor:"31,keyasint,omitempty"`
	Run       uint64                  `cbor:"40,keyasint,omitempty"`
}

func (r *request) hasAnswer() bool { return r.Op < opProduce || r.Op == opRenew }

type answer struct {
	Refusal     *wireError          `cbor:"1,keyasint,omitempty"`
	Flag        bool                `cbor:"2,keyasint,omitempty"`
	Count       int64               `cbor:"3,keyasint,omitempty"`
	Queue       session.QueueStatus `cbor:"4,keyasint,omitzero"`
	Whereabouts session.Whereabouts `cbor:"5,keyasint,omitzero"`
	Identity    *access.Identity    `cbor:"6,keyasint,omitempty"`
}

func (d *driver) perform(r *request) (a answer, err error) {
	switch s := d.session; r.Op {
	case opClose:
		s.Close(r.Flag)
		d.letGo()
		err = s.Interrupted()
	case opLeave:
		s.Leave()
		d.letGo()
		err = s.Interrupted()
	case opAlarm:
		_, a.Flag = s.Alarm()
	case opFindExchange:
		err = s.FindExchange(r.Name)
	case opDeclareExchange:
		_, err = s.DeclareExchange(*r.Exchange)
	case opDeleteExchange:
		_, err = s.DeleteExchange(r.Name, r.Flag)
	case opBind:
		err = s.Bind(*r.Binding)
	case opUnbind:
		_, err = s.Unbind(*r.Binding)
	case opFindQueue:
		a.Queue, err = s.FindQueue(r.Name)
	case opDeclareQueue:
		a.Queue, err = s.DeclareQueueAs(*r.Queue, r.Flag, r.Name)
	case opDeleteQueue:
		a.Count, _, err = s.DeleteQueue(r.Name, r.Flag, r.IfEmpty)
	case opPurge:
		a.Count, err = s.Purge(r.Name)
	case opInquire:
		a.Whereabouts, err = s.Inquire(*r.Binding)
	case opRenew:
		err = s.Renew(*r.Identity)
	case opOpenChannel:
		d.channels[r.Channel], err = s.OpenChannel(r.Channel, d.to.outlet(r.Channel))
	default:
		return d.performOn(d.channels[r.Channel], r)
	}
	return a, err
}

func (d *driver) performOn(ch *session.Channel, r *request) (a answer, err error) {
	switch r.Op {
	case opCloseChannel:
		delete(d.channels, r.Channel)
		err = ch.Close()
	case opSync:
		err = ch.Sync()
	case opPrefetch:
		err = ch.Prefetch(r.Count, r.Flag)
	case opConsume:
		err = ch.Consume(*r.Consume)
	case opCancel:
		err = ch.Cancel(r.Name)
	case opGet:
		a.Flag, err = ch.Get(r.Name, r.Flag)
	case opGetClaim:
		a.Flag, err = ch.GetClaim(r.Name, int64(r.Number))
	case opConfirm:
		err = ch.Confirm()
	case opTransact:
		err = ch.Transact()
	case opCommit:
		err = ch.CommitAs(*r.Stamp)
	case opRollback:
		err = ch.Rollback()
	case opSeal:
		var at uint64
		at, err = ch.SealSequence(r.Name, r.Flag)
		a.Count = int64(at)
	case opProduce:
		err = ch.Produce(r.Name, r.Number)
	case opSequence:
		err = ch.Sequence(r.Name, r.Number)
	case opCarry:
		err = ch.Carry(r.Name, r.Run, r.Number)
	case opInclude:
		err = ch.Include(r.Number)
	case opFinish:
		err = ch.FinishAs(*r.Stamp, r.Number, r.Count)
	case opReclaim:
		err = ch.Reclaim(*r.Place)
	default:
		err = refusal.Errorf(refusal.Internal, "the leader does not know the operation %d: it has an older build", r.Op)
	}
	return a, err
}
