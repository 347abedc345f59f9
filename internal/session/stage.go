package session

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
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

// publish routes one message and proposes it. It keeps p only if its body is in a pack.
func (ch *Channel) publish(p *publication) {
	r, s := ch.r, ch.session
	if ch.refusing {
		ch.abandon(p)
		return
	}
	if p.stamp.Echo {
		if s.replier(p.routingKey) != nil && p.err == nil {
			ch.conclude(p, replied)
		}
		ch.abandon(p)
		return
	}
	r.change.Reset()
	r.envelope = r.envelope[:0]
	b := ch.l.NewBill()
	fate, err := ch.stage(p, &r.change, &b)
	if err == nil && fate == returned && ch.explains {
		err = noRoute(p)
	}
	err = ch.checkCarried(p, &r.change, err)
	if err != nil {
		ch.abandon(p)
		ch.answerInTurn(p.number, p.stamp, err)
		return
	}
	if fate != stored && ch.wasStored(p.stamp) { // before its route went away
		ch.abandon(p)
		ch.reportDrop(Drop{Tag: p.number})
		ch.answerInTurn(p.number, p.stamp, nil)
		return
	}
	if fate == dropped {
		ch.reportDrop(Drop{Tag: p.number})
	}
	if fate != stored {
		ch.conclude(p, fate)
		ch.abandon(p)
		ch.passOver(p)
		return
	}
	r.change.Metered, r.change.Producer, r.change.Number = true, p.stamp.Producer, p.stamp.Number
	o := leader.Op{Account: &s.account, InShare: true, Publisher: publisher{ch}, Number: p.number, Bulk: !leader.IsLight(b.Cost)}
	if p.packInUse {
		o.Done = func(result *state.Result) { ch.published(p.number, result, p) }
	}
	ch.l.Propose(&r.change, s.vhost.TrackArrival(&r.change.Puts[0], o))
}

func noRoute(p *publication) error {
	return refusal.Errorf(refusal.NoRoute, "exchange '%s' has no route for the key '%s'", p.exchange, p.routingKey)
}

// check refuses a publish to an exchange that is missing or forbidden, with a forbidden key, or under another user's name.
func (ch *Channel) check(p *publication) error {
	s := ch.session
	if x := s.vhost.Exchanges[p.exchange]; x == nil || x != ch.writable {
		x, err := s.PermitExchange(p.exchange, access.Write)
		if err != nil {
			return err
		}
		if x.Internal {
			return refusal.Errorf(refusal.Forbidden, "cannot publish to internal exchange '%s' in vhost '%s'", x.Name, x.VHost)
		}
		ch.writable, ch.topics = x, s.Topics(access.Write, x.Name)
	}
	if ch.topics != nil {
		if err := ch.topics.Permit(ch.r.keysOf(p)...); err != nil {
			return err
		}
	}
	if id := p.properties.UserID; id != nil && !bytes.Equal(id, s.account.User) && !s.identity.Has("impersonator") {
		return refusal.Errorf(refusal.Invalid, "user_id property set to '%s' but authenticated user was '%s'", id, s.identity.Name)
	}
	if string(p.properties.ReplyTo) == replyToQueue && p.replyTo == "" {
		return refusal.Errorf(refusal.Invalid, "fast reply consumer does not exist")
	}
	return nil
}

// stage routes p, and adds it to the change if it goes into any queue.
func (ch *Channel) stage(p *publication, change *state.Change, b *leader.Bill) (fate, error) {
	l, v := ch.l, ch.session.vhost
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
	l.Totals.Published++
	if ch.confirms && p.number > 0 {
		l.Events.PublishedForConfirm++
	}
	if p.exchange == "" && strings.HasPrefix(p.routingKey, replyToQueue) && ch.session.replier(p.routingKey) != nil {
		return replied, nil
	}
	keys := ch.r.keysOf(p)
	var delayed map[string]bool
	if p.directions.Delay > 0 || p.directions.BadDelay != nil {
		delayed = v.DelayedQueues(p.exchange, keys, &p.properties)
	}
	routed := v.Route(p.exchange, keys, &p.properties)
	names := routed.Queues
	if err := cmp.Or(b.AddRouting(routed.Work), checkDirections(v, &p.directions, names, delayed)); err != nil {
		return dropped, err
	}
	switch {
	case len(names) > 0:
	case routed.Outcome == exchange.OverLimit:
		return dropped, leader.ErrRoutingOverLimit
	case p.mandatory:
		v.CountFate(p.exchange, state.FateReturned)
		return returned, nil
	case v.UnroutableQueue() == nil:
		return dropped, nil
	default:
		v.CountFate(p.exchange, state.FateKept)
		names = []string{leader.UnroutableQueue}
	}
	put := ch.addPut(change, p, &envelope, names, delayed, b)
	if err := b.Add(put, p.packInUse); err != nil {
		return dropped, err
	}
	return stored, l.AdmitCost(b.Cost)
}

func (ch *Channel) addPut(change *state.Change, p *publication, envelope *message.Envelope, queues []string, delayed map[string]bool, b *leader.Bill) *state.Put {
	r, v := ch.r, ch.session.vhost
	put, start, now := change.AddPut(), len(r.envelope), ch.l.Now()
	r.envelope = envelope.Append(r.envelope)
	put.Envelope, put.Size = r.envelope[start:], v.SizeOf(envelope)
	put.Targets = slices.Grow(put.Targets, len(queues))
	for _, name := range queues {
		q := v.Queue(name)
		t := q.TargetOfPublish(p.properties.Priority, put.Size, &p.directions, now, delayed[name])
		if t.DedupWindow > 0 {
			put.MessageID = p.properties.MessageID
		}
		put.Targets = append(put.Targets, t)
		q.Counters.Published++
		ch.l.Events.Routed++
		b.AddQueue(q)
	}
	if p.packInUse {
		change.Blobs = append(change.Blobs, p.blob)
	}
	return put
}

// checkDirections refuses a malformed header that has a meaning on the way to these queues.
func checkDirections(v *leader.VHost, d *message.Directions, queues []string, delayed map[string]bool) error {
	if d.BadDelay != nil && len(delayed) > 0 {
		return d.BadDelay
	}
	if d.BadTag == nil || d.NoJournal {
		return nil
	}
	if d.Journal || slices.ContainsFunc(queues, func(name string) bool { return v.Queue(name).Settings.Journal }) {
		return d.BadTag
	}
	return nil
}

// conclude carries out a fate that needs no command.
func (ch *Channel) conclude(p *publication, f fate) {
	l := ch.l
	v := ch.session.vhost
	envelope, claimGone := ch.envelope(p) // which it may be, by the end of a transaction
	switch replier := ch.session.replier(p.routingKey); {
	case f == replied && replier != nil && claimGone == nil:
		replier.sendReply(&envelope, p)
	case f != returned:
		l.Discard(state.Unroutable, v.ExchangeSource(p.exchange), &envelope)
	case ch.err == nil:
		ch.counters.Returned++
		l.Totals.Returned++
		d := Delivery{Kind: Returned, Exchange: envelope.Exchange, RoutingKey: envelope.RoutingKey, Properties: p.raw, Body: p.body, Size: p.size}
		if _, hidden := p.properties.Headers.Get(message.HeaderBCC); hidden { // as in RabbitMQ
			properties := p.properties
			properties.Headers = properties.Headers.Without(message.HeaderBCC)
			d.Properties = properties.Append(nil)
		}
		if p.packInUse {
			d.Blob = ch.session.pin(p.blob.Blob)
		}
		if p.number == 0 {
			ch.outlet.Deliver(&d)
		} else {
			ch.holdReturn(p.number, d)
		}
	}
}
