package client

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// An Address says where a message goes: to an exchange, with a routing key.
type Address struct {
	Exchange string // empty for the default exchange, which routes to the queue named by Key
	Key      string
}

// ToQueue returns the address of a queue.
func ToQueue(name string) Address { return Address{Key: name} }

// ToExchange returns the address of an exchange, with a routing key.
func ToExchange(name, key string) Address { return Address{Exchange: name, Key: key} }

// String describes the address for people.
func (a Address) String() string {
	if a.Exchange == "" {
		return fmt.Sprintf("queue %q", a.Key)
	}
	return fmt.Sprintf("exchange %q with key %q", a.Exchange, a.Key)
}

// An Envelope is all of a message but its body. Every field is a plain AMQP property or header, so
// other clients can set and read it. Times have millisecond precision, and are zero when absent.
type Envelope struct {
	ID            string  // a UUID unless the sender chose one; the same in every attempt
	ReceivedID    string  // the ID of the message whose handler sent this one
	CorrelationID string  // copied to what a handler sends
	ReplyTo       string  // the queue that takes replies, if any
	To            Address // where the message was sent
	User          string  // the sender's login, checked by the broker; "Anonymous" if it gave none

	SentAt      time.Time
	IgnoreUntil time.Time // the queue holds the message back until then
	ExpiresAt   time.Time // no handler gets the message after that
	Priority    uint8     // higher goes first
	Failures    []Failure // the earlier attempts, oldest first

	Type            string // chooses the handler; the name of the body's Go type by default
	QualifiedType   string // the import path and the name of that type
	ContentType     string
	ContentEncoding string
	AppSpecific     uint32 // a tag by which journals can be filtered

	// Headers holds the headers that no field above shows. A received value is a string, []byte, bool,
	// int64, float64, time.Time, []any, map[string]any or nil. What a handler sends inherits
	// only those in [Consumer.InheritHeaders].
	Headers map[string]any
}

// A Failure is one failed attempt at handling a message.
type Failure struct {
	At   time.Time
	Text string
}

const persistent = 2 // AMQP's delivery mode

// appendHeaders appends the fields that travel as headers.
func (e *Envelope) appendHeaders(t field.Table) (field.Table, error) {
	t = t.Append(message.HeaderSentAt, field.Int64(e.SentAt.UnixMilli()))
	if e.ReceivedID != "" {
		t = t.Append(message.HeaderReceivedID, field.String(e.ReceivedID))
	}
	if !e.IgnoreUntil.IsZero() {
		t = t.Append(message.HeaderIgnoreUntil, field.Int64(e.IgnoreUntil.UnixMilli()))
	}
	if !e.ExpiresAt.IsZero() {
		t = t.Append(message.HeaderExpiresAt, field.Int64(e.ExpiresAt.UnixMilli()))
	}
	if e.QualifiedType != "" {
		t = t.Append(message.HeaderQualifiedType, field.String(e.QualifiedType))
	}
	if e.AppSpecific != 0 {
		t = t.Append(message.HeaderAppSpecific, field.Int64(int64(e.AppSpecific)))
	}
	if len(e.Failures) > 0 {
		lines := make([]field.Value, len(e.Failures))
		for i, f := range e.Failures {
			lines[i] = field.String("[" + f.At.UTC().Format(time.RFC3339Nano) + "] : " + f.Text)
		}
		t = t.Append(message.HeaderFailures, field.Array(lines...))
	}
	return appendMap(t, e.Headers, 1)
}

// appendProperties encodes the envelope with the given headers.
func (e *Envelope) appendProperties(dst []byte, headers field.Table) []byte {
	var scratch [128]byte
	used := scratch[:0]
	optional := func(s string) []byte {
		if s == "" {
			return nil
		}
		used = append(used, s...)
		return used[len(used)-len(s):]
	}
	p := message.Properties{
		MessageID: optional(e.ID), CorrelationID: optional(e.CorrelationID), ReplyTo: optional(e.ReplyTo),
		UserID: optional(e.User), Type: optional(e.Type),
		ContentType: optional(e.ContentType), ContentEncoding: optional(e.ContentEncoding),
		Timestamp: uint64(max(e.SentAt.Unix(), 0)), Priority: e.Priority, DeliveryMode: persistent, Headers: headers,
	}
	return p.Append(dst)
}

// readProperties fills in all but the headers.
func (e *Envelope) readProperties(p *message.Properties) {
	// One allocation serves all the strings.
	sources := [...][]byte{p.MessageID, p.CorrelationID, p.ReplyTo, p.UserID, p.Type, p.ContentType, p.ContentEncoding}
	joined := make([]byte, 0, 256)
	for _, source := range sources {
		joined = append(joined, source...)
	}
	text := string(joined)
	for i, target := range [...]*string{&e.ID, &e.CorrelationID, &e.ReplyTo, &e.User, &e.Type, &e.ContentType, &e.ContentEncoding} {
		*target, text = text[:len(sources[i])], text[len(sources[i]):]
	}
	if e.User == "" {
		e.User = "Anonymous"
	}
	if p.Timestamp != 0 {
		e.SentAt = time.Unix(int64(p.Timestamp), 0)
	}
	e.Priority = p.Priority
}

// readHeader puts a header in its field, or else in Headers.
func (e *Envelope) readHeader(name []byte, v field.Value) {
	switch string(name) {
	case message.HeaderSentAt:
		e.SentAt = instant(v)
	case message.HeaderIgnoreUntil:
		e.IgnoreUntil = instant(v)
	case message.HeaderExpiresAt:
		e.ExpiresAt = instant(v)
	case message.HeaderReceivedID:
		e.ReceivedID, _ = v.Text()
	case message.HeaderQualifiedType:
		e.QualifiedType, _ = v.Text()
	case message.HeaderAppSpecific:
		tag, _ := message.Number(v)
		e.AppSpecific = uint32(tag)
	case message.HeaderFailures:
		for _, line := range texts(v) {
			e.Failures = append(e.Failures, parseFailure(line))
		}
	default:
		e.setHeader(string(name), v.Native())
	}
}

// readExpiration applies AMQP's relative TTL. When its count began is known only to the broker, so it
// is counted from the delivery, which is never too early.
func (e *Envelope) readExpiration(expiration []byte, delivered time.Time) {
	millis, err := strconv.ParseInt(string(expiration), 10, 48)
	if err != nil || millis <= 0 { // zero means "now or never", and it was now
		return
	}
	if at := time.UnixMilli(delivered.UnixMilli() + millis); e.ExpiresAt.IsZero() || at.Before(e.ExpiresAt) {
		e.ExpiresAt = at
	}
}

func parseFailure(line string) Failure {
	stamp, text, _ := strings.Cut(line, " : ")
	at, err := time.Parse(time.RFC3339, strings.Trim(stamp, "[]"))
	if err != nil {
		return Failure{Text: line}
	}
	return Failure{At: at, Text: text}
}
