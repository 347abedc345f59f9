package session

import (
	"unsafe"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// envelope returns p as queues store it.
func (ch *Channel) envelope(p *publication) (message.Envelope, error) {
	d := &p.directions
	envelope := message.Envelope{
		Journal: d.Journal, NoJournal: d.NoJournal, Tag: d.Tag, Deadline: d.ExpiresAt != 0, BCC: d.BCC,
		Size: p.size, Exchange: textBytes(p.exchange), RoutingKey: textBytes(p.routingKey), Properties: p.raw, Body: p.body,
	}
	if wantsReply := string(p.properties.ReplyTo) == replyToQueue; wantsReply || d.Private {
		properties := p.properties
		if d.Private {
			properties.Headers = message.Public(properties.Headers)
		}
		if wantsReply {
			properties.ReplyTo = []byte(p.replyTo)
		}
		envelope.Properties = properties.Append(nil)
	}
	if err := checkPropertyBytes(envelope.Properties); err != nil {
		return envelope, err
	}
	if p.packInUse {
		envelope.Claimed, envelope.Claims = true, p.blob.ID[:claim.IDSize:claim.IDSize]
	}
	if !d.Claim.IsZero() {
		if p.size > 0 {
			return envelope, refusal.Errorf(refusal.Invalid, "invalid header '%s': a message that has it must have an empty body", message.HeaderClaim)
		}
		id, place, alive := ch.l.State.Resolve(ch.session.vhost.VHost, d.Claim)
		if !alive {
			return envelope, state.UnknownClaim(d.Claim)
		}
		envelope.Claimed, envelope.Claims, envelope.Size = true, id[:claim.IDSize:claim.IDSize], place.Size
	}
	for _, given := range d.Attachments {
		id, _, alive := ch.l.State.Resolve(ch.session.vhost.VHost, given)
		if !alive {
			return envelope, state.UnknownClaim(given)
		}
		envelope.Claims = append(envelope.Claims, id[:]...)
	}
	return envelope, nil
}

func checkPropertyBytes(properties []byte) error {
	if len(properties) <= queue.MaxPropertyBytes {
		return nil
	}
	return refusal.Errorf(refusal.Invalid,
		"the message's headers and properties take %d bytes, and no consumer can be sent more than %d", len(properties), queue.MaxPropertyBytes)
}

// textBytes views s as bytes, which no one may change, to spare a copy for each message.
func textBytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
