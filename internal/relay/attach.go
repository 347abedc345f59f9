package relay

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/session"
)

// attached returns the session's attachment to the present leader, which it makes if need be. It needs calling.
func (s *Session) attached() (*attachment, error) {
	for {
		a := s.live.Load()
		if a != nil && (!s.keeps || a.tenancy == s.host.current.Load()) {
			return a, nil
		}
		if s.ctx.Err() != nil {
			return nil, context.Cause(s.ctx)
		}
		if err := s.attach(); err != nil && (!isLoss(err) || !s.keeps) {
			s.cut()
			s.cancel(err)
			return nil, err
		}
	}
}

// attachIfIdle is for a session whose front end is waiting for its client.
func (s *Session) attachIfIdle() {
	s.calling.Lock()
	defer s.calling.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	if _, err := s.attached(); err != nil {
		s.link.Disconnect(err)
	}
}

// cut stops the callbacks of the attachment, so that the ledger stands still.
func (s *Session) cut() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.live.Store(nil)
}

func (a *attachment) letGo() {
	if h := a.handle; h != nil && !a.detached {
		a.detached = true
		h.detach()
	}
}

// attach tries one leader. It never tries a tenancy twice, since what that one has said may have been lost.
func (s *Session) attach() error {
	s.cut()
	var before *tenancy
	if s.last != nil {
		s.last.letGo()
		before = s.last.tenancy
	}
	t := s.host.awaitSeat(s.ctx, before)
	if t == nil {
		return context.Cause(s.ctx)
	}
	leaseEnded := before != nil && before.lease() != t.lease()
	if leaseEnded && s.ownsQueues {
		return errLeaseEnded
	}
	a := &attachment{s: s, tenancy: t}
	s.last = a
	snapshot, pins, scripts := s.takeSnapshot(a, leaseEnded)
	if !snapshot.Known { // it holds nothing, and under a limit it waits for the report
		s.host.accountFor(s, t)
	}
	h, err := t.attach(snapshot, pins, a)
	s.host.accountFor(s, t)
	if err != nil {
		s.cut()
		return err
	}
	s.header.Known = true
	s.mu.Lock()
	a.handle = h
	unneeded := len(pins) > 0 && a.inherited == 0
	s.mu.Unlock()
	if unneeded {
		h.unpin()
	}
	if s.keeps {
		h.resume() // for one that came before there was a handle
	}
	if err := s.replay(a, scripts); err != nil {
		s.cut()
		return err
	}
	return nil
}

// A script is what a channel has to send again, in order.
type script struct {
	ch    *Channel
	steps []step
}

type step struct {
	order uint64
	send  func(handle) error
}

// takeSnapshot also makes a the live attachment.
func (s *Session) takeSnapshot(a *attachment, leaseEnded bool) (_ *session.Snapshot, pins []claim.PackID, scripts []script) {
	s.mu.Lock()
	defer s.mu.Unlock()
	snapshot := s.header
	snapshot.Lapsed = leaseEnded
	for _, ch := range s.channels {
		if leaseEnded {
			ch.voidAll()
		}
		snapshot.Channels, scripts = append(snapshot.Channels, ch.snapshot()), append(scripts, script{ch, ch.script()})
	}
	for b := range s.bodies {
		b.heir, pins = a, append(pins, b.Claim().Place.Pack)
	}
	a.inherited = len(pins)
	s.live.Store(a)
	return &snapshot, pins, scripts
}

func (s *Session) replay(a *attachment, scripts []script) error {
	for _, script := range scripts {
		for _, step := range script.steps {
			err := step.send(a.handle)
			if isLoss(err) {
				return err
			}
			if err != nil {
				a.abort(script.ch.number, err)
				break
			}
		}
		if len(script.steps) > 0 {
			script.ch.oweMark()
		}
	}
	s.flush(a)
	return nil
}

func (ch *Channel) snapshot() session.ChannelSnapshot {
	c := session.ChannelSnapshot{
		Number: ch.number, Confirms: ch.confirms, Explains: ch.producer != nil, LastTag: ch.lastTag, LastNumber: ch.answered,
		Prefetch: ch.prefetch, SharedPrefetch: ch.sharedPrefetch, Raising: ch.raising,
	}
	if ch.err != nil {
		return c
	}
	indexes := map[*consumer]int{}
	indexOf := func(of *consumer) int {
		if _, known := indexes[of]; !known {
			subscription := of.Subscription
			subscription.Again = slices.Collect(maps.Keys(of.again))
			indexes[of], c.Consumers = len(c.Consumers), append(c.Consumers, subscription)
		}
		return indexes[of]
	}
	for _, of := range ch.consumers {
		indexOf(of)
	}
	ch.trim()
	for _, d := range ch.deliveries {
		held := session.Held{Tag: d.tag, Consumer: indexOf(d.consumer), At: d.at, Place: d.place, Void: d.void}
		if d.state == settled {
			held.Outcome = d.outcome
		}
		c.Held = append(c.Held, held)
	}
	return c
}

func performing(r request) func(handle) error {
	return func(h handle) error {
		_, err := h.perform(&r)
		return err
	}
}

// script puts first what is whole, in the order in which it came, and then what the client is in the middle of.
func (ch *Channel) script() []step {
	if ch.err != nil {
		return nil
	}
	var steps, inTransaction []step
	for _, p := range ch.recentReplies() {
		echo := *p
		echo.stamp.Echo = true
		steps = append(steps, step{0, ch.publishing(&echo)})
	}
	for _, p := range ch.unanswered {
		steps = append(steps, step{p.order, ch.publishing(p)})
	}
	for _, u := range ch.units {
		steps = append(steps, ch.finishingSteps(u)...)
	}
	for _, d := range ch.deliveries {
		settling := step{d.order, func(h handle) error { return h.settle(ch.number, d.tag, false, *d.outcome) }}
		switch {
		case d.state == settled && !d.consumer.NoAck:
			steps = append(steps, settling)
		case d.state == uncommitted:
			inTransaction = append(inTransaction, settling)
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.order, b.order) })
	if ch.transactional {
		steps = append(append(steps, step{send: performing(request{Op: opTransact, Channel: ch.number})}), inTransaction...)
		for _, p := range ch.uncommitted {
			steps = append(steps, step{send: ch.publishing(p)})
		}
	}
	for _, tag := range ch.included {
		steps = append(steps, step{send: performing(request{Op: opInclude, Channel: ch.number, Number: tag})})
	}
	for _, place := range ch.reclaiming {
		steps = append(steps, step{send: performing(request{Op: opReclaim, Channel: ch.number, Place: &place})})
	}
	if p := ch.input; p != nil {
		steps = append(steps, step{send: func(h handle) error { return ch.beginAgain(h, p) }})
	}
	return steps
}

func (ch *Channel) finishingSteps(u *unit) (steps []step) {
	for _, tag := range u.included {
		steps = append(steps, step{u.order, performing(request{Op: opInclude, Channel: ch.number, Number: tag})})
	}
	steps = append(steps, step{u.order, performing(request{Op: opFinish, Channel: ch.number, Stamp: &u.stamp, Number: u.tag, Count: u.count})})
	for _, p := range u.publishes {
		steps = append(steps, step{u.order, ch.publishing(p)})
	}
	return steps
}

func (ch *Channel) publishing(p *publish) func(handle) error {
	return func(h handle) error {
		if err := ch.beginAgain(h, p); err != nil {
			return err
		}
		return h.end(ch.number)
	}
}

func (ch *Channel) beginAgain(h handle, p *publish) error {
	if err := h.begin(ch.number, &p.head); err != nil {
		return err
	}
	return p.body.replay(func(part []byte) error { return h.write(ch.number, part) })
}
