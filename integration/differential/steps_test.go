//go:build rabbitmq && unix

package differential

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// A step is one method, with the content of a publish.
type step struct {
	method           wire.Method
	properties, body []byte
	table            field.Table // the method's arguments, or the message's headers
}

func (s step) String() string {
	described, _, _ := strings.Cut(describe(s.method), " Arguments:")
	if s.properties != nil {
		return described + " " + describeProperties(s.properties)
	}
	return described + " " + describeTable(s.table)
}

// A script makes up the steps of one seed. Its names are its own, so that seeds can share the brokers.
type script struct {
	*rand.Rand
	prefix            string
	queues, exchanges []string
	// oddOneIn is how seldom it picks what a broker is likely to refuse.
	oddOneIn int
	// delivered is the last tag that the broker gave on the working channel.
	delivered uint64
}

func newScript(seed uint64) *script {
	s := &script{Rand: rand.New(rand.NewPCG(seed, 0)), prefix: fmt.Sprint("s", seed, ".")}
	s.oddOneIn = pick(s, 4, 15, 60)
	for i := range 3 {
		s.queues = append(s.queues, s.name(fmt.Sprint("q", i)))
		s.exchanges = append(s.exchanges, s.name(fmt.Sprint("x", i)))
	}
	return s
}

func pick[T any](s *script, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s *script) oneIn(n int) bool { return s.IntN(n) == 0 }
func (s *script) odd() bool        { return s.oneIn(s.oddOneIn) }

func (s *script) name(short string) string {
	name := s.prefix + short
	if s.oneIn(200) {
		return name + pick(s, "\r\n", "\nz")
	}
	if !s.oneIn(4) {
		return name
	}
	return name + pick(s, " ", "/a b", "é世界", "#.*", "%2F", "\t", "\x00", "'\"\\", ";", ".error", strings.Repeat("n", 255-len(name)))
}

func (s *script) oddName() string {
	if s.oneIn(20) { // seldom, as these are known to end a seed
		return pick(s, s.prefix+"\xff\xfe", s.prefix+"q0;journal", "amq.journal."+s.prefix+"q0")
	}
	return pick(s, "", "amq."+s.prefix, "AMQ."+s.prefix, s.prefix+"missing", "amq.rabbitmq.reply-to")
}

func (s *script) queue() string {
	if s.odd() {
		return s.oddName()
	}
	return pick(s, s.queues...)
}

func (s *script) exchange() string {
	if s.odd() {
		return s.oddName()
	}
	return pick(s, s.exchanges...)
}

func (s *script) key() string {
	return pick(s, "a", "a", "a.b", "a.b", "", "a.b.c", "#", "*", "a.*", "a.#", "#.b", "*.*", "#.#", ".", "a.", "a..b", "a.#.c", "é", "A", s.queues[0])
}

// integer writes n in one of the widths that hold it.
func (s *script) integer(n int64) field.Value {
	raw := binary.BigEndian.AppendUint64(nil, uint64(n))
	forms := []field.Value{field.Int64(n)}
	for _, f := range []struct {
		typ         byte
		width       int
		least, most int64
	}{
		{field.TypeInt8, 1, math.MinInt8, math.MaxInt8}, {field.TypeUint8, 1, 0, math.MaxUint8},
		{field.TypeInt16, 2, math.MinInt16, math.MaxInt16}, {field.TypeUint16, 2, 0, math.MaxUint16},
		{field.TypeInt32, 4, math.MinInt32, math.MaxInt32}, {field.TypeUint32, 4, 0, math.MaxUint32},
	} {
		if f.least <= n && n <= f.most {
			forms = append(forms, field.Value{Type: f.typ, Raw: raw[8-f.width:]})
		}
	}
	return pick(s, forms...)
}

// anyValue has no small positive number, which as a time would make outcomes depend on the clock.
func (s *script) anyValue() field.Value {
	return pick(s,
		s.integer(-1), s.integer(0), s.integer(3_600_000), s.integer(math.MaxInt64), field.Bool(true), field.Bool(false), field.Void(),
		field.Float64(3_600_000), field.Float64(3_600_000.5), field.Value{Type: field.TypeFloat32, Raw: []byte{0x4a, 0x5b, 0xba, 0}},
		field.Value{Type: field.TypeDecimal, Raw: []byte{0, 0, 0x36, 0xee, 0x80}}, field.Timestamp(time.Unix(3_600_000, 0)),
		field.String(""), field.String("a"), field.String("3600000"), field.String("true"), field.String("\xff"), field.Bytes([]byte("a")),
		field.Array(), field.Array(field.String("a"), s.integer(0)), field.Nested(nil), field.Nested(field.Table(nil).Append("k", s.integer(0))))
}

// An option is an entry that a table may have, with a value that is right for it.
type option struct {
	name  string
	value field.Value
}

func (s *script) table(most int, options ...option) (t field.Table) {
	for range s.IntN(most + 1) {
		o := pick(s, options...)
		if s.odd() {
			o.value = s.anyValue()
		}
		t = t.With(o.name, o.value)
	}
	return t
}

func (s *script) text(choices ...string) field.Value { return field.String(pick(s, choices...)) }

func (s *script) queueArguments() field.Table {
	t := s.table(2,
		option{"x-message-ttl", s.integer(3_600_000)}, option{"x-expires", s.integer(3_600_000)},
		option{"x-max-length", s.integer(pick[int64](s, 0, 1, 2))}, option{"x-max-length-bytes", s.integer(pick[int64](s, 0, 10, 200))},
		option{"x-overflow", s.text("drop-head", "reject-publish", "reject-publish-dlx")}, option{"x-max-priority", s.integer(pick[int64](s, 0, 3, 255))},
		option{"x-single-active-consumer", field.Bool(s.oneIn(2))}, option{"x-queue-type", s.text("classic")}, option{"x-queue-mode", s.text("lazy", "default")},
		option{"x-consumer-timeout", s.integer(3_600_000)}, option{"x-unknown", s.anyValue()}, option{"", s.anyValue()})
	if s.oneIn(3) {
		t = t.Append("x-dead-letter-exchange", field.String(s.exchange()))
	}
	if s.odd() {
		t = t.Append("x-dead-letter-routing-key", pick(s, field.String(s.key()), s.anyValue()))
	}
	return t
}

func (s *script) matched() field.Value {
	if s.oneIn(4) {
		return s.anyValue()
	}
	return pick(s, s.integer(1), field.Float64(1), field.String("1"), field.String("a"))
}

func (s *script) bindingArguments() field.Table {
	return s.table(pick(s, 0, 3),
		option{"x-match", s.text("all", "any", "all-with-x", "any-with-x")}, option{"h", s.matched()}, option{"i", s.matched()}, option{"x-h", s.matched()})
}

func (s *script) publish() step {
	p := message.Properties{Headers: s.table(3,
		option{"h", s.matched()}, option{"i", s.matched()}, option{"x-h", s.matched()}, option{"", s.anyValue()}, option{"é", s.anyValue()},
		option{"CC", field.Array(field.String(s.key()), field.String(s.queue()))}, option{"BCC", field.Array(field.String(s.key()))},
		option{pick(s, "x-delay", "x-sent-at", "x-failures", "x-app-specific", "x-lookup-id", "x-delivery-count", "x-death"), s.anyValue()})}
	if s.oneIn(3) {
		p.DeliveryMode, p.Timestamp = pick[uint8](s, 1, 2), pick[uint64](s, 0, 1_700_000_000)
		p.MessageID, p.ContentType, p.ReplyTo = []byte(s.key()), []byte(s.key()), []byte(s.key())
		p.Expiration, p.UserID = []byte("3600000"), []byte("guest")
	}
	if s.odd() {
		switch s.IntN(5) {
		case 0:
			p.Expiration = []byte(pick(s, "", "-1", "1e9", "3600000.5", "+3600000", " 3600000", "999999999999999"))
		case 1:
			p.UserID = []byte(pick(s, "", "other"))
		case 2:
			p.DeliveryMode = pick[uint8](s, 3, 255)
		case 3:
			p.ReplyTo = []byte("amq.rabbitmq.reply-to")
		case 4:
			p.Priority = pick[uint8](s, 1, 255)
		}
	}
	m := &wire.BasicPublish{Exchange: s.exchange(), RoutingKey: s.key(), Mandatory: s.oneIn(2), Immediate: s.odd() && s.oneIn(10)}
	if s.oneIn(2) {
		m.Exchange, m.RoutingKey = "", s.queue()
	}
	body := strings.Repeat(fmt.Sprint(s.IntN(10)), pick(s, 0, 1, 5, 5, 150, 140_000))
	return step{method: m, properties: p.Append(nil), body: []byte(body), table: p.Headers}
}

func (s *script) declareQueue(name string) step {
	m := &wire.QueueDeclare{Queue: name, Durable: !s.oneIn(4), Exclusive: s.oneIn(8), AutoDelete: s.oneIn(8), Passive: s.odd(), NoWait: s.odd()}
	m.Arguments = s.queueArguments()
	return step{method: m, table: m.Arguments}
}

func (s *script) declareExchange(name string) step {
	m := &wire.ExchangeDeclare{Exchange: name, Type: pick(s, "direct", "fanout", "topic", "headers"), Durable: !s.oneIn(4), AutoDelete: s.oneIn(8)}
	m.Internal, m.Passive, m.NoWait = s.odd(), s.odd(), s.odd()
	if s.odd() {
		m.Type = pick(s, "", "Direct", "x-unknown")
	}
	m.Arguments = s.table(1, option{"alternate-exchange", field.String(s.exchange())}, option{"x-unknown", s.anyValue()}, option{"other", s.anyValue()})
	return step{method: m, table: m.Arguments}
}

func (s *script) bind() step {
	t, key := s.bindingArguments(), s.key()
	return step{table: t, method: pick[wire.Method](s,
		&wire.QueueBind{Queue: s.queue(), Exchange: s.exchange(), RoutingKey: key, Arguments: t},
		&wire.QueueBind{Queue: s.queue(), Exchange: s.exchange(), RoutingKey: key, Arguments: t},
		&wire.QueueBind{Queue: s.queue(), Exchange: s.exchange(), RoutingKey: key, Arguments: t, NoWait: s.odd()},
		&wire.ExchangeBind{Destination: s.exchange(), Source: s.exchange(), RoutingKey: key, Arguments: t})}
}

// consume has one consumer tag for each queue, so that basic.cancel can name it.
func (s *script) consume() step {
	m := &wire.BasicConsume{Queue: s.queue(), NoAck: s.oneIn(4), Exclusive: s.oneIn(8), NoLocal: s.odd(), NoWait: s.odd()}
	m.ConsumerTag, m.Arguments = m.Queue, s.table(1, option{"x-priority", s.integer(5)}, option{"x-unknown", s.anyValue()})
	return step{method: m, table: m.Arguments}
}

func (s *script) settle() step {
	tag := s.delivered
	if s.odd() {
		tag = pick(s, 0, 1, tag+1, math.MaxUint64)
	} else if tag == 0 {
		return s.get()
	}
	return step{method: pick[wire.Method](s,
		&wire.BasicAck{DeliveryTag: tag, Multiple: s.oneIn(3)}, &wire.BasicReject{DeliveryTag: tag, Requeue: s.oneIn(2)},
		&wire.BasicNack{DeliveryTag: tag, Multiple: s.oneIn(3), Requeue: s.oneIn(2)})}
}

func (s *script) get() step { return step{method: &wire.BasicGet{Queue: s.queue(), NoAck: s.oneIn(3)}} }

func (s *script) other() step {
	return step{method: pick[wire.Method](s,
		&wire.QueueUnbind{Queue: s.queue(), Exchange: s.exchange(), RoutingKey: s.key()},
		&wire.ExchangeUnbind{Destination: s.exchange(), Source: s.exchange(), RoutingKey: s.key()},
		&wire.QueuePurge{Queue: s.queue()}, &wire.QueueDelete{Queue: s.queue(), IfUnused: s.oneIn(2), IfEmpty: s.oneIn(2)},
		&wire.ExchangeDelete{Exchange: s.exchange(), IfUnused: s.oneIn(2)}, &wire.BasicCancel{ConsumerTag: s.queue(), NoWait: s.odd()},
		&wire.BasicRecover{Requeue: !s.odd()}, &wire.ChannelClose{Code: 200},
		&wire.ConfirmSelect{NoWait: s.odd()}, &wire.ConfirmSelect{}, &wire.TxSelect{}, &wire.TxCommit{}, &wire.TxCommit{}, &wire.TxRollback{},
		&wire.BasicQos{PrefetchCount: pick[uint16](s, 0, 1, 2), PrefetchSize: pick[uint32](s, 0, 0, 0, 0, 1)})}
}

// step returns the one with this number. The first few make something to work with.
func (s *script) step(number int) step {
	switch dice := s.IntN(20); {
	case number < 3:
		return s.declareQueue(s.queues[number])
	case number < 6:
		return s.declareExchange(s.exchanges[number-3])
	case number < 10, dice < 2:
		return s.bind()
	case dice < 8:
		return s.publish()
	case dice < 11:
		return s.get()
	case dice < 14:
		return s.settle()
	case dice < 15:
		return s.consume()
	case dice < 16:
		return s.declareQueue(s.queue())
	case dice < 17:
		return s.declareExchange(s.exchange())
	default:
		return s.other()
	}
}
