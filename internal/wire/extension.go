package wire

import (
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

const (
	// Extensions is the server capability that announces the methods of class 900, and the consume
	// arguments x-retry-delays and x-delivery-limit.
	Extensions = "cloakroom.extensions"
	// Extensions2 announces Include, Dropped and Inquire. A broker sends Dropped only to a client that has
	// this capability too.
	Extensions2 = "cloakroom.extensions.2"
	// Reclaims announces Place, Reclaim and Reclaimed, with which a client keeps what it holds when it moves to
	// another node. A node that can have no peers lacks it.
	Reclaims = "cloakroom.reclaims"
	// ProducerWindow is how many of a producer's latest numbers the broker remembers.
	ProducerWindow = 65536
)

// Producer numbers the later publishes of a confirm channel Next, Next+1 and so on, from 1. It has
// no answer, and is sent again before any gap or step back. The broker confirms, but does not store,
// a number that it has stored for this user and ID; one that it refused is tried afresh. It
// remembers the last ProducerWindow numbers, for an hour after the last use.
type Producer struct {
	ID   string
	Next uint64
}

func (m *Producer) walk(c *codec) ID {
	c.shortstr(&m.ID)
	c.longlong(&m.Next)
	return IDProducer
}

// Sequence is Producer for a publisher that must keep its order through refusals, and may pause for
// days. A number is refused unless all before it are stored. The ID is shared by the users of a virtual
// host, so it must be hard to guess. The broker remembers it for a year after the last use.
type Sequence struct {
	ID   string
	Next uint64
}

func (m *Sequence) walk(c *codec) ID {
	c.shortstr(&m.ID)
	c.longlong(&m.Next)
	return IDSequence
}

// Seal makes the first number that a sequence lacks the last that it will ever store. A second Seal
// does not move that. With Retire the broker remembers the sequence for only an hour more.
type Seal struct {
	ID     string
	Retire bool
}

func (m *Seal) walk(c *codec) ID {
	c.shortstr(&m.ID)
	c.bit(&m.Retire)
	return IDSeal
}

// Sealed answers Seal. The numbers below At are stored, At itself may be or may yet be, and no other will.
type Sealed struct {
	At uint64
}

func (m *Sealed) walk(c *codec) ID {
	c.longlong(&m.At)
	return IDSealed
}

// Fail settles a delivery as a failed attempt, and records the text. A permanent failure parks the
// message at once.
type Fail struct {
	DeliveryTag uint64
	Text        string
	Permanent   bool
}

func (m *Fail) walk(c *codec) ID {
	c.longlong(&m.DeliveryTag)
	c.longstr(&m.Text)
	c.bit(&m.Permanent)
	return IDFail
}

// Release hands a delivery back without counting a failed attempt.
type Release struct {
	DeliveryTag uint64
}

func (m *Release) walk(c *codec) ID {
	c.longlong(&m.DeliveryTag)
	return IDRelease
}

// Finish commits the ack of a delivery and the channel's next Publishes publishes together or not at
// all. Those take no confirm or producer numbers, and an unroutable mandatory one fails the unit.
// Many units may be in flight.
type Finish struct {
	DeliveryTag uint64
	Publishes   uint16
}

func (m *Finish) walk(c *codec) ID {
	c.longlong(&m.DeliveryTag)
	c.short(&m.Publishes)
	return IDFinish
}

// Include adds the ack of one more delivery to the channel's next Finish. It has no answer. Each tag is a
// method of its own, as those of a large batch would not fit a frame.
type Include struct {
	DeliveryTag uint64
}

func (m *Include) walk(c *codec) ID {
	c.longlong(&m.DeliveryTag)
	return IDInclude
}

// Dropped says that a publish enters no queue, though it is not refused. It comes before the confirm with
// the number Tag, or before the Finished with that tag, among whose publishes it has the Index. Unless it
// is a Duplicate by its message id, it is unroutable or a producer's resend.
type Dropped struct {
	Tag       uint64
	Index     uint16
	Duplicate bool
}

func (m *Dropped) walk(c *codec) ID {
	c.longlong(&m.Tag)
	c.short(&m.Index)
	c.bit(&m.Duplicate)
	return IDDropped
}

// Inquire asks what has become of the queue or the exchange Name or, if there is a Source, of its binding to that.
type Inquire struct {
	Name        string
	IsExchange  bool
	Source, Key string
	Arguments   field.Table
}

func (m *Inquire) walk(c *codec) ID {
	c.shortstr(&m.Name)
	c.bit(&m.IsExchange)
	c.shortstr(&m.Source)
	c.shortstr(&m.Key)
	c.table(&m.Arguments)
	return IDInquire
}

// Inquired answers Inquire. Deletion rises whenever a user deletes the thing, or what it depends on, and is 0
// if none is known to have. A user who may not declare the thing learns nothing.
type Inquired struct {
	Deletion uint64
	Exists   bool
}

func (m *Inquired) walk(c *codec) ID {
	c.longlong(&m.Deletion)
	c.bit(&m.Exists)
	return IDInquired
}

// Finished answers Finish. With any code but reply.Success nothing was committed, the delivery is
// still unacknowledged, and the channel stays open.
type Finished struct {
	DeliveryTag uint64
	Code        reply.Code
	Text        string
}

func (m *Finished) walk(c *codec) ID {
	c.longlong(&m.DeliveryTag)
	c.code(&m.Code)
	c.longstr(&m.Text)
	return IDFinished
}

// Refused answers the publish with the confirm number DeliveryTag, on a channel that has sent
// Producer. It replaces a nack (506), a return with its ack (312) and each channel close that a
// publish can cause (403, 404, 406). The channel stays open.
type Refused struct {
	DeliveryTag uint64
	Code        reply.Code
	Text        string
}

func (m *Refused) walk(c *codec) ID {
	c.longlong(&m.DeliveryTag)
	c.code(&m.Code)
	c.longstr(&m.Text)
	return IDRefused
}

// GetClaim is basic.get with manual acks, and has its answers. A body of more than Above bytes comes
// as a claim, as with the consume argument x-claim-above.
type GetClaim struct {
	Queue string
	Above uint32
}

func (m *GetClaim) walk(c *codec) ID {
	c.shortstr(&m.Queue)
	c.long(&m.Above)
	return IDGetClaim
}

// OwnClient is the product that the Go client names in its properties.
const OwnClient = "Cloakroom Go client"
