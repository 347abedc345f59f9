package relay

import (
	"bytes"
	"errors"
	"math"

	"github.com/fxamacker/cbor/v2"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/varint"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// AMQP's names are bytes, and need not be UTF-8.
var decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32}.DecMode()

func encoded[T any](value T) func([]byte) []byte {
	data, _ := cbor.Marshal(value) // which fails only for a type that has no such form
	return func(b []byte) []byte { return append(b, data...) }
}

func decode[T any](payload []byte) (value T, err error) {
	err = decoding.Unmarshal(payload, &value)
	return value, err
}

func numbers(ns ...uint64) func([]byte) []byte {
	return func(b []byte) []byte {
		for _, n := range ns {
			b = varint.AppendUint(b, n)
		}
		return b
	}
}

// A hello opens a link, and a follower's pulses repeat it.
type hello struct {
	Node     string `cbor:"1,keyasint,omitempty"`
	Lease    uint64 `cbor:"2,keyasint,omitempty"`
	Draining bool   `cbor:"3,keyasint,omitempty"`
}

// A status is the leader's answer to that, and its pulse.
type status struct {
	Lease    uint64 `cbor:"1,keyasint"`
	Alarm    string `cbor:"2,keyasint,omitempty"`
	Refusing string `cbor:"3,keyasint,omitempty"` // why new connections are
	// Held is known only while Draining.
	Draining bool `cbor:"4,keyasint,omitempty"`
	Held     int  `cbor:"5,keyasint,omitempty"`
}

// An event is one of the rarer callbacks. Exactly one of its pointers is set.
type event struct {
	Subscribed *session.Subscription `cbor:"1,keyasint,omitempty"`
	Consuming  *string               `cbor:"2,keyasint,omitempty"`
	Prefetched *string               `cbor:"3,keyasint,omitempty"` // with Number
	Revoked    *string               `cbor:"4,keyasint,omitempty"`
	Refused    *wireError            `cbor:"5,keyasint,omitempty"` // with Number and Explain
	Dropped    *session.Drop         `cbor:"6,keyasint,omitempty"`
	Finished   *uint64               `cbor:"7,keyasint,omitempty"` // with Cause
	Failed     *wireError            `cbor:"8,keyasint,omitempty"`
	Ended      *wireError            `cbor:"9,keyasint,omitempty"`

	Number  uint64     `cbor:"10,keyasint,omitempty"`
	Explain bool       `cbor:"11,keyasint,omitempty"`
	Cause   *wireError `cbor:"12,keyasint,omitempty"`
}

// A wireError is a refusal, with the marks that a follower acts on.
type wireError struct {
	Kind        refusal.Kind `cbor:"1,keyasint"`
	Text        string       `cbor:"2,keyasint"`
	Stopped     bool         `cbor:"3,keyasint,omitempty"`
	HeldTooLong bool         `cbor:"4,keyasint,omitempty"`
}

func toWire(err error) *wireError {
	if err == nil {
		return nil
	}
	r := refusal.From(err)
	return &wireError{r.Kind, r.Text, isLoss(err), errors.Is(err, session.ErrHeldTooLong)}
}

func (e *wireError) err() error {
	switch {
	case e == nil:
		return nil
	case e.Stopped:
		return leader.ErrStopped
	case e.HeldTooLong:
		return errors.Join(&refusal.Error{Kind: e.Kind, Text: e.Text}, session.ErrHeldTooLong)
	}
	return &refusal.Error{Kind: e.Kind, Text: e.Text}
}

func appendStamp(b []byte, s session.Stamp) []byte {
	return varint.AppendFlags(varint.AppendUint(varint.AppendBytes(b, s.Producer), s.Number), s.Echo)
}

func readStamp(r *varint.Reader) (s session.Stamp) {
	if producer := r.Bytes(); len(producer) > 0 {
		s.Producer = producer
	}
	s.Number = r.Uint()
	r.Flags(&s.Echo)
	return s
}

// keepText spares a copy of a name that is the same as the last.
func keepText(last *string, text []byte) {
	if *last != string(text) {
		*last = string(text)
	}
}

func (h *head) append(b []byte) []byte {
	b = varint.AppendFlags(varint.AppendBytes(varint.AppendBytes(b, h.exchange), h.routingKey), h.mandatory)
	return append(appendStamp(varint.AppendUint(b, h.size), h.stamp), h.properties...)
}

// read leaves only the properties pointing into the payload.
func (h *head) read(payload []byte) error {
	r := varint.NewReader(payload)
	keepText(&h.exchange, r.Bytes())
	keepText(&h.routingKey, r.Bytes())
	r.Flags(&h.mandatory)
	h.size = r.Uint()
	last := h.stamp.Producer
	h.stamp, h.properties = readStamp(&r), r.Rest()
	if !bytes.Equal(last, h.stamp.Producer) {
		last = bytes.Clone(h.stamp.Producer)
	}
	h.stamp.Producer = last
	return r.Err()
}

func appendOutcome(b []byte, tag uint64, multiple bool, o session.Outcome) []byte {
	b = varint.AppendFlags(append(varint.AppendUint(b, tag), byte(o.Verb)), multiple, o.Failure.Reported, o.Failure.Permanent)
	return append(b, o.Failure.Text...)
}

func readOutcome(r *varint.Reader) (tag uint64, multiple bool, o session.Outcome) {
	tag, o.Verb = r.Uint(), session.Verb(r.Byte())
	r.Flags(&multiple, &o.Failure.Reported, &o.Failure.Permanent)
	o.Failure.Text = string(r.Rest())
	return tag, multiple, o
}

// appendDelivery sends where a body in a pack is, in place of the body. bodyID is what the follower releases it by.
func appendDelivery(b []byte, d *session.Delivery, bodyID uint64) []byte {
	b = varint.AppendBytes(varint.AppendFlags(append(b, byte(d.Kind)), d.Redelivered, d.NoAck), d.ConsumerTag)
	b = varint.AppendUint(varint.AppendUint(varint.AppendUint(b, d.Tag), d.Place.QueueID), d.Place.Seq)
	b = appendStamp(varint.AppendInts(append(b, d.Place.Priority), d.Place.Attempts, d.Remaining, d.At, d.ArrivedAt, d.Size), d.Stamp)
	b = varint.AppendUint(varint.AppendBytes(varint.AppendBytes(varint.AppendBytes(b, d.Exchange), d.RoutingKey), d.Properties), bodyID)
	if bodyID == 0 {
		return append(b, d.Body...)
	}
	blob := d.Blob.Claim()
	b = varint.AppendUint(varint.AppendUint(append(b, blob.ID[:]...), blob.Place.Pack.Term), blob.Place.Pack.Seq)
	return varint.AppendInts(b, blob.Place.Offset, blob.Place.Size)
}

func readDelivery(payload []byte, d *session.Delivery) (bodyID uint64, blob claim.Blob, err error) {
	r := varint.NewReader(payload)
	d.Kind = session.DeliveryKind(r.Byte())
	r.Flags(&d.Redelivered, &d.NoAck)
	keepText(&d.ConsumerTag, r.Bytes())
	d.Tag, d.Place = r.Uint(), session.Place{QueueID: r.Uint(), Seq: r.Uint(), Priority: r.Byte(), Attempts: r.Int()}
	d.Remaining, d.At, d.ArrivedAt, d.Size, d.Stamp = r.Int(), r.Int(), r.Int(), r.Int(), readStamp(&r)
	d.Exchange, d.RoutingKey, d.Properties, bodyID = r.Bytes(), r.Bytes(), r.Bytes(), r.Uint()
	d.Body, d.Blob = nil, nil
	if bodyID == 0 {
		d.Body = r.Rest()
		return 0, blob, r.Err()
	}
	copy(blob.ID[:], r.Fixed(claim.IDSize))
	blob.Place = claim.Place{Pack: claim.PackID{Term: r.Uint(), Seq: r.Uint()}, Offset: r.Int(), Size: r.Int()}
	return bodyID, blob, r.Err()
}

// deliveryWeight is what a delivery in a frame of this size counts as, on both sides, until the client has taken it.
func deliveryWeight(frameBytes int, d *session.Delivery) int {
	if d.Blob == nil {
		return frameBytes
	}
	return frameBytes + queue.PackedBodyWeight(d.Size)
}
