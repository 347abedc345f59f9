package engine

import (
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A fate is where routing sends a publish.
type fate int

const (
	stored   fate = iota // into queues
	replied              // straight to a consumer of direct replies
	returned             // back to the publisher
	dropped              // nowhere
)

// stage routes p, and adds it to the change if it goes into any queue.
func (ch *Channel) stage(p *publication, change *state.Change, b *bill) (fate, error) {
	e, v := ch.e, ch.session.vhost
	if p.err != nil {
		return dropped, p.err
	}
	if err := ch.check(p); err != nil {
		return dropped, err
	}
	envelope, err := ch.envelope(p)
	if err != nil {
		return dropped, err
	}
	ch.counters.Published++
	e.totals.Published++
	e.watch.events.countPublish(p)
	if p.exchange == "" && strings.HasPrefix(p.routingKey, replyToQueue) && e.replier(v, p.routingKey) != nil {
		return replied, nil
	}

	e.keys = append(append(append(e.keys[:0], p.routingKey), p.directions.CC...), p.directions.BCC...)
	var delayed map[string]bool
	if p.directions.Delay > 0 || p.directions.BadDelay != nil {
		delayed = v.delayedQueues(p.exchange, e.keys, p.properties.Headers)
	}
	names := v.route(p.exchange, e.keys, p.properties.Headers)
	if err := b.addRouting(e.routed.Work); err != nil {
		return dropped, err
	}
	if err := v.checkDirections(&p.directions, names, delayed); err != nil {
		return dropped, err
	}
	switch {
	case len(names) > 0:
	case e.routed.Outcome == exchange.OverLimit:
		return dropped, errRoutingOverLimit
	case p.mandatory:
		return returned, nil
	case v.unroutableQueue() == nil:
		return dropped, nil
	default:
		names = []string{UnroutableQueue}
	}

	put, start, now := change.AddPut(), len(e.envelope), e.now()
	e.envelope = envelope.Append(e.envelope)
	put.Envelope, put.Size = e.envelope[start:], v.sizeOf(&envelope)
	put.Targets = slices.Grow(put.Targets, len(names))
	for _, name := range names {
		q := v.queue(name)
		t := q.limitedTarget(p.properties.Priority, put.Size)
		t.Due, t.ExpiresAt = p.directions.Schedule(now, delayed[name])
		t.DedupWindow = q.settings.DedupWindow
		if t.DedupWindow > 0 {
			put.MessageID = p.properties.MessageID
		}
		put.Targets = append(put.Targets, t)
		q.counters.Published++
		e.watch.events.Routed++
		b.addQueue(q)
	}
	if p.packInUse {
		change.Blobs = append(change.Blobs, p.blob)
	}
	if err := b.add(put, p.packInUse); err != nil {
		return dropped, err
	}
	return stored, e.admitCost(b.cost)
}

// checkDirections refuses a malformed header that has a meaning on the way to these queues.
func (v *vhost) checkDirections(d *message.Directions, queues []string, delayed map[string]bool) error {
	if d.BadDelay != nil && len(delayed) > 0 {
		return d.BadDelay
	}
	if d.BadTag == nil || d.NoJournal {
		return nil
	}
	if d.Journal || slices.ContainsFunc(queues, func(name string) bool { return v.queue(name).settings.Journal }) {
		return d.BadTag
	}
	return nil
}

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
		place, alive := ch.e.m.Blob(ch.session.vhost.VHost, d.Claim)
		if !alive {
			return envelope, state.UnknownClaim(d.Claim)
		}
		envelope.Claimed, envelope.Claims, envelope.Size = true, d.Claim[:claim.IDSize:claim.IDSize], place.Size
	}
	for _, id := range d.Attachments {
		if _, alive := ch.e.m.Blob(ch.session.vhost.VHost, id); !alive {
			return envelope, state.UnknownClaim(id)
		}
		envelope.Claims = append(envelope.Claims, id[:]...)
	}
	return envelope, nil
}

// conclude carries out a fate that needs no command.
func (ch *Channel) conclude(p *publication, f fate) {
	e := ch.e
	v := ch.session.vhost
	envelope, claimGone := ch.envelope(p) // which it may be, by the end of a transaction
	switch replier := e.replier(v, p.routingKey); {
	case f == replied && replier != nil && claimGone == nil:
		replier.sendReply(&envelope, p)
	case f != returned:
		e.discard(state.Unroutable, v.exchangeSource(p.exchange), &envelope)
	case ch.err == nil:
		ch.counters.Returned++
		e.totals.Returned++
		d := Delivery{Kind: Returned, Exchange: envelope.Exchange, RoutingKey: envelope.RoutingKey, Properties: p.raw, Body: p.body, Size: p.size}
		if _, hidden := p.properties.Headers.Get(message.HeaderBCC); hidden { // as in RabbitMQ
			properties := p.properties
			properties.Headers = properties.Headers.Without(message.HeaderBCC)
			d.Properties = properties.Append(nil)
		}
		if p.packInUse {
			d.Blob = e.pin(p.blob.Blob)
		}
		if p.number == 0 {
			ch.outlet.Deliver(&d)
		} else {
			ch.holdReturn(p.number, d)
		}
	}
}
