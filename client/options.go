package client

import (
	"cmp"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/message"
)

// A SendOption changes one send. Of two that set the same thing, the later wins.
type SendOption struct{ apply func(*draft) }

// WithID replaces the generated id. A queue with a deduplication window stores an id only once.
func WithID(id string) SendOption { return SendOption{func(d *draft) { d.ID = id }} }

// ReportDuplicate sets *duplicate to whether the message was dropped because each of its queues has had its
// id within the [Queue]'s DedupWindow. That is no error. Read it once the outcome is known: after
// [Client.Send] or [Confirm.Wait] has returned nil or, for a send that waits for a handler's ack, in [OnSettled].
// It stays false for a message that is added to an outbox.
func ReportDuplicate(duplicate *bool) SendOption {
	return SendOption{func(d *draft) {
		d.duplicate = duplicate
		if duplicate != nil {
			*duplicate = false
		}
	}}
}

// WithCorrelationID sets the id that ties a conversation together.
func WithCorrelationID(id string) SendOption {
	return SendOption{func(d *draft) { d.CorrelationID = id }}
}

// WithReplyTo names the queue that takes replies.
func WithReplyTo(queue string) SendOption { return SendOption{func(d *draft) { d.ReplyTo = queue }} }

// WithType replaces the type's name.
func WithType(name string) SendOption { return SendOption{func(d *draft) { d.Type = name }} }

// WithPriority lets the message pass those of lower priority. The default is 0.
func WithPriority(priority uint8) SendOption {
	return SendOption{func(d *draft) { d.Priority = priority }}
}

// WithHeader sets a header. The value is a string, a number, a bool, a []byte, a [time.Time], nil, or a
// slice or map of those.
func WithHeader(name string, value any) SendOption {
	return SendOption{func(d *draft) { d.setHeader(name, value) }}
}

// WithDelay holds the message back in its queue for a while.
func WithDelay(delay time.Duration) SendOption {
	return SendOption{func(d *draft) { d.IgnoreUntil = d.now.Add(delay) }}
}

// WithIgnoreUntil holds the message back in its queue until t.
func WithIgnoreUntil(t time.Time) SendOption { return SendOption{func(d *draft) { d.IgnoreUntil = t }} }

// WithTTL makes the message expire ttl after it is due.
func WithTTL(ttl time.Duration) SendOption { return SendOption{func(d *draft) { d.ttl = &ttl }} }

// WithExpiresAt makes the message expire at t.
func WithExpiresAt(t time.Time) SendOption {
	return SendOption{func(d *draft) { d.ExpiresAt, d.ttl = t, nil }}
}

// WithJournal asks for a journal entry when the message is consumed, or forbids one, whatever the
// queue's own setting.
func WithJournal(keep bool) SendOption { return WithHeader(message.HeaderJournal, keep) }

// WithAppSpecific sets the tag by which journals can be filtered.
func WithAppSpecific(tag uint32) SendOption {
	return SendOption{func(d *draft) { d.AppSpecific = tag }}
}

// WithEnvelope sets each field that is not zero in e, and adds its headers. To and User are left
// out: those are always the send's address and the client's login.
func WithEnvelope(e Envelope) SendOption {
	return SendOption{func(d *draft) {
		overlay(&d.ID, e.ID)
		overlay(&d.ReceivedID, e.ReceivedID)
		overlay(&d.CorrelationID, e.CorrelationID)
		overlay(&d.ReplyTo, e.ReplyTo)
		overlay(&d.SentAt, e.SentAt)
		overlay(&d.IgnoreUntil, e.IgnoreUntil)
		overlay(&d.ExpiresAt, e.ExpiresAt)
		overlay(&d.Priority, e.Priority)
		overlay(&d.Type, e.Type)
		overlay(&d.QualifiedType, e.QualifiedType)
		overlay(&d.ContentType, e.ContentType)
		overlay(&d.ContentEncoding, e.ContentEncoding)
		overlay(&d.AppSpecific, e.AppSpecific)
		if !e.ExpiresAt.IsZero() {
			d.ttl = nil
		}
		if e.Failures != nil {
			d.Failures = e.Failures
		}
		for name, value := range e.Headers {
			d.setHeader(name, value)
		}
	}}
}

func overlay[T comparable](target *T, value T) { *target = cmp.Or(value, *target) }

// AllowUnroutable makes it no error if no queue takes the message, as suits an event that may have no
// subscriber yet.
func AllowUnroutable() SendOption { return SendOption{func(d *draft) { d.optional = true }} }

// Immediately sends from a handler at once, as a progress report would be. The message then stands
// even if the attempt fails, and the next attempt sends it again.
func Immediately() SendOption { return SendOption{func(d *draft) { d.immediate = true }} }
