package link

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

const consumerTag = "go"

var errCancelled = errors.New("the broker cancelled the consumer")

// A Subscription is a consumer on a connection of its own, and ends with it. Settling a delivery
// after that has no effect: the broker has taken the message back.
type Subscription struct {
	deliveries chan Delivery // has room for the whole prefetch, so the connection is always read
	conn       *Conn
	ctx        context.Context
	end        context.CancelCauseFunc
	holder     *holder // nil unless it is a leg of one
	closing    chan struct{}
	reading    sync.WaitGroup
	answered   chan struct{} // signalled at each answer to Finish

	mu        sync.Mutex
	unsettled []uint64              // delivery tags, ascending
	finishing map[uint64]finishCall // the calls of Finish that await their answer; nil once none can come
}

// A finishCall is a call of Finish.
type finishCall struct {
	included  []uint64
	publishes []Publish // only if one of them has an OnDrop
	done      func(error)
}

// subscribe takes over conn, and consumes on it. It also returns the tags of what has been reclaimed. The caller must start it.
func subscribe(ctx context.Context, conn *Conn, source Source) (*Subscription, map[wire.Place]uint64, error) {
	conn.Send(&wire.BasicQos{PrefetchCount: source.Prefetch})
	conn.Send(&wire.BasicConsume{Queue: source.Queue, ConsumerTag: consumerTag, Arguments: source.Arguments})
	// Deliveries may be on their way, and dropping the connection would count against them. So the
	// end of ctx interrupts only a broker that is also slow.
	patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })()
	reclaimed, err := conn.awaitConsumeOk(patient)
	if err != nil {
		conn.CloseAfter(err)
		return nil, nil, err
	}
	s := &Subscription{
		deliveries: make(chan Delivery, source.Prefetch), conn: conn, closing: make(chan struct{}), answered: make(chan struct{}, 1),
		unsettled: slices.Sorted(maps.Values(reclaimed)), finishing: map[uint64]finishCall{},
	}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	return s, reclaimed, nil
}

func (c *Conn) awaitConsumeOk(ctx context.Context) (map[wire.Place]uint64, error) {
	reclaimed := map[wire.Place]uint64{}
	for {
		m, err := Call[wire.Method](ctx, c, nil)
		if err != nil {
			return nil, err
		}
		switch m := m.(type) {
		case *wire.Reclaimed:
			reclaimed[c.takePlace()] = m.DeliveryTag
		case *wire.BasicConsumeOk:
			return reclaimed, nil
		}
	}
}

// takePlace returns the place that came before the latest delivery, or the zero place if none did.
func (c *Conn) takePlace() (p wire.Place) {
	p, c.place = c.place, wire.Place{}
	return p
}

func (s *Subscription) start() {
	s.reading.Go(func() {
		stop := s.conn.closeWhen(s.closing)
		err := s.read()
		stop()
		s.end(err)
		close(s.deliveries)
		s.abandonFinishing()
		s.conn.CloseAfter(err)
	})
}

// Context ends when the subscription does, with the reason as its cause.
func (s *Subscription) Context() context.Context { return s.ctx }

// Conn returns the connection that the subscription has taken over.
func (s *Subscription) Conn() *Conn { return s.conn }

// Next returns the next delivery. It gives up waiting when ctx or the subscription ends.
func (s *Subscription) Next(ctx context.Context) (d Delivery, ok bool) {
	select {
	case d, ok = <-s.deliveries: // under load, this is much cheaper than a choice of two
	default:
		select {
		case d, ok = <-s.deliveries:
		case <-ctx.Done():
		}
	}
	return d, ok
}

func (s *Subscription) read() error {
	for {
		m, err := s.conn.Next(context.Background())
		if err != nil {
			return err
		}
		switch m := m.(type) {
		case *wire.BasicDeliver:
			d := Delivery{Tag: m.DeliveryTag, Redelivered: m.Redelivered, Exchange: m.Exchange, Key: m.RoutingKey}
			if err := s.conn.content(context.Background(), &d); err != nil {
				return err
			}
			s.conn.worked = true
			s.mu.Lock()
			s.unsettled = append(s.unsettled, d.Tag)
			s.mu.Unlock()
			if s.holder != nil {
				d.Tag = s.holder.add(d.Tag, s.conn.takePlace())
			}
			select {
			case s.deliveries <- d:
			case <-s.closing:
			}
		case *wire.Dropped:
			s.dropped(m)
		case *wire.Finished:
			s.finished(m)
		case *wire.ChannelFlowOk:
			if s.holder != nil {
				s.holder.synced()
			}
		case *wire.BasicCancel:
			return errCancelled
		case *wire.ConnectionCloseOk:
			return nil
		}
	}
}

// forget drops a tag, and reports whether no older one is unsettled. The caller holds the lock until
// it has queued its frame, or a cumulative ack could overtake that.
func (s *Subscription) forget(tag uint64) (oldest bool) {
	i, found := slices.BinarySearch(s.unsettled, tag)
	if found && i == 0 {
		s.unsettled = s.unsettled[1:]
	} else if found {
		s.unsettled = slices.Delete(s.unsettled, i, i+1)
	}
	return found && i == 0
}

func (s *Subscription) settle(tag uint64, m wire.Method) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget(tag)
	s.conn.Send(m)
}

// Ack acknowledges a delivery.
func (s *Subscription) Ack(tag uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn.out.ack(tag, s.forget(tag))
}

// Release hands a delivery back, and not as a failure.
func (s *Subscription) Release(tag uint64) { s.settle(tag, s.conn.release(tag)) }

// Fail records a failed attempt. It needs the extensions.
func (s *Subscription) Fail(tag uint64, text string, permanent bool) {
	s.settle(tag, &wire.Fail{DeliveryTag: tag, Text: text, Permanent: permanent})
}

// Finish commits the acks of tag and of the included ones with the publishes. It needs the extensions. done is
// called once, and must not block: with nil, with ErrUnconfirmed, or with a refusal, after which it must settle the deliveries.
func (s *Subscription) Finish(tag uint64, included []uint64, publishes []Publish, done func(error)) {
	u := finishCall{included: included, done: done}
	if slices.ContainsFunc(publishes, func(p Publish) bool { return p.OnDrop != nil }) {
		u.publishes = make([]Publish, len(publishes))
		for i := range publishes {
			u.publishes[i].OnDrop = publishes[i].OnDrop
		}
	}
	s.mu.Lock()
	open := s.finishing != nil
	if open {
		s.finishing[tag] = u
		if s.conn.Extended2 {
			for _, other := range included {
				s.conn.Send(&wire.Include{DeliveryTag: other})
			}
		}
		s.conn.out.method(&wire.Finish{DeliveryTag: tag, Publishes: uint16(len(publishes))}, publishes...)
	}
	s.mu.Unlock()
	if !open {
		done(s.lost())
	}
}

func (s *Subscription) dropped(m *wire.Dropped) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if publishes := s.finishing[m.Tag].publishes; int(m.Index) < len(publishes) {
		publishes[m.Index].dropped(m)
	}
}

func (s *Subscription) finished(m *wire.Finished) {
	var err error
	s.mu.Lock()
	u := s.finishing[m.DeliveryTag]
	if m.Code == reply.Success {
		s.forget(m.DeliveryTag)
		for _, tag := range u.included {
			oldest := s.forget(tag)
			if !s.conn.Extended2 { // it takes one ack, and the rest follow, so they are never gone without the publishes
				s.conn.out.ack(tag, oldest)
			}
		}
	} else {
		err = refusal(m.Code, m.Text)
	}
	s.mu.Unlock()
	if u.done != nil {
		u.done(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.finishing, m.DeliveryTag) // only now, so that Close waits for what done sends
	wakeup.Signal(s.answered)
}

func (s *Subscription) abandonFinishing() {
	s.mu.Lock()
	unanswered := s.finishing
	s.finishing = nil
	s.mu.Unlock()
	for _, u := range unanswered {
		u.done(s.lost())
	}
}

// lost keeps only the text of why the subscription ended, as that is no refusal of what was sent.
func (s *Subscription) lost() error { return unconfirmed(errors.New(context.Cause(s.ctx).Error())) }

// Quiet asks for no more deliveries while any is unsettled. Some may still be on their way.
func (s *Subscription) Quiet() {
	if s.conn.Extended {
		// A cancel would delete an auto-delete queue, or wake a single active consumer's successor, under the running handlers.
		s.conn.Send(&wire.BasicQos{PrefetchCount: 1, Global: true})
	} else {
		s.conn.Send(&wire.BasicCancel{ConsumerTag: consumerTag, NoWait: true})
	}
}

// Close waits for the answers to Finish, and ends the connection cleanly. What is unsettled goes back
// to its queue, and not as a failure.
func (s *Subscription) Close() {
	ctx, cancel := context.WithTimeout(s.ctx, closeTimeout)
	defer cancel()
	for s.awaitsAnswers() && ctx.Err() == nil {
		select {
		case <-s.answered:
		case <-ctx.Done():
		}
	}
	close(s.closing)
	s.reading.Wait()
}

func (s *Subscription) awaitsAnswers() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.finishing) > 0
}

// AwaitMove returns at once, as a subscription never moves.
func (*Subscription) AwaitMove(context.Context) {}

// Guard has nothing to do, as a subscription loses all its deliveries at once, when its context ends.
func (*Subscription) Guard(uint64, func(error)) bool { return true }
