package ferry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// A shift is a pump's work over one connection to its source. It belongs to the pump's goroutine.
//
// A Cloakroom takes a link's deliveries back as if they had never been made, so there any failure ends the shift.
// RabbitMQ counts each return, and a quorum queue drops a message at the twentieth. So a shift keeps copies of
// what it has from another broker, and stays connected to that while one target follows another.
type shift struct {
	*Pump
	from     Conn
	reader   Reader
	consumer *consumer
	renewer  Renewer
	target   *Target // nil between two
	// stopWatch keeps the end of the pump from aborting the target.
	stopWatch func() bool
	// left counts the messages that are yet to be taken.
	left int64
	// again has the messages that the next target starts with. spoilt means that some cannot be among them.
	again  []*Message
	spoilt bool
}

func (s *shift) openTarget(ctx context.Context) error {
	conn, err := s.To(ctx)
	if err != nil {
		return err
	}
	t := &Target{Route: s.Route, OnBlocked: s.Gauge.blocked, Progress: s.Gauge, numbering: &s.numbering, careful: s.careful}
	t.OnAnswers = func(answers []Answer) { s.consumer.settle(answers) }
	if err := t.Start(ctx, conn); err != nil {
		return err
	}
	s.target = t
	s.stopWatch = t.abortAfter(ctx)
	return nil
}

// closeTarget leaves in s.again what the target has not stored.
func (s *shift) closeTarget() {
	t := s.target
	if t == nil {
		return
	}
	s.stopWatch()
	t.Close(partingPatience)
	s.target, s.careful = nil, t.careful
	if s.careful > 0 { // those that have been passed over may come again first
		s.careful += int(s.Gauge.Read().Refused)
	}
	for _, p := range t.failed {
		if p.message == nil {
			s.spoilt = true
		} else if !slices.Contains(s.again, p.message) {
			s.again = append(s.again, p.message)
		}
	}
	slices.SortFunc(s.again, func(a, b *Message) int { return cmp.Compare(a.Tag, b.Tag) })
}

func (s *shift) work(ctx context.Context) (err error) {
	s.left = math.MaxInt64
	if s.Limit != nil {
		s.left, err = s.Limit(ctx, s.from, s.Gauge.Read().Moved)
		if err != nil {
			return SourceError{err}
		}
		if s.left <= 0 {
			return errDone
		}
	}
	s.consumer = newConsumer(s.Pump, s.from, s.left)
	if err := s.consumer.start(ctx); err != nil {
		return SourceError{err}
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	attending, stop := context.WithCancel(ctx)
	defer stop()
	if s.Wanted != nil {
		helpers.Go(func() { s.consumer.followDemand(attending) })
	}
	if s.consumer.reading != nil {
		helpers.Go(func() { s.consumer.keepPlace(attending) })
	}
	if s.Attend != nil {
		helpers.Go(func() { s.Attend(attending, s.from) })
	}
	for {
		s.Gauge.connected(s.from, s.target.conn)
		err := s.feed(ctx)
		s.closeTarget()
		if s.from.Extended || s.spoilt || errors.Is(err, errDone) || errors.As(err, new(SourceError)) {
			return err
		}
		for s.target == nil {
			if !s.rest(ctx, err) {
				return err
			}
			err = s.openTarget(ctx)
		}
	}
}

// feed gives messages to one target, until something fails.
func (s *shift) feed(ctx context.Context) error {
	t := s.target
	t.conn.Gather() // what has come in one read goes out in one write
	s.from.BeforeInput(t.conn.Push)
	defer s.from.BeforeInput(nil)
	for {
		if err := s.pass(ctx); !errors.Is(err, errToRenew) {
			return err
		}
	}
}

// pass is feed, until a message is to be renewed.
func (s *shift) pass(outer context.Context) error {
	joined, cancel := link.Join(outer, s.target.life)
	defer cancel()
	ctx, interrupt := context.WithCancelCause(joined)
	defer interrupt(nil)
	for _, refusal := range s.consumer.takeToRenew(interrupt) {
		if outer.Err() != nil {
			return context.Cause(outer)
		}
		s.renew(outer, refusal)
	}
	for len(s.again) > 0 {
		m := s.again[0]
		s.again = s.again[1:]
		if err := s.send(outer, m); err != nil {
			return err
		}
	}
	for {
		if s.left == 0 {
			if err := s.target.Wait(); err != nil {
				return err
			}
			if s.Gauge.underWay.Load() == 0 && s.Gauge.Read().Refused == 0 { // or else it stays, to say why
				return errDone
			}
		}
		method, err := s.reader.Next(ctx)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return SourceError{err}
		}
		if _, ended := method.(*wire.BasicCancel); ended {
			return SourceError{fmt.Errorf("the broker ended the subscription to queue '%s', as it does when that is deleted", s.Queue)}
		}
		m, err := s.reader.Content(outer, method)
		if m != nil {
			err = s.carry(outer, m)
		}
		if err != nil {
			return err
		}
	}
}

// carry passes a delivery on.
func (s *shift) carry(ctx context.Context, m *Message) error {
	if s.left == 0 { // it goes back with the connection
		return skip(m)
	}
	tag := m.Tag
	s.Gauge.took()
	m, err := s.prepare(ctx, m)
	if err != nil {
		return err
	}
	if m == nil { // its copy will come
		s.consumer.settle([]Answer{{Tag: tag, Repeat: true}})
		return nil
	}
	s.left--
	if !s.Shape(m) {
		s.consumer.settle([]Answer{{Tag: tag, Repeat: true}})
		return skip(m)
	}
	return s.send(ctx, m)
}

// prepare does what the kind of source calls for. It returns nil for a message that it has renewed.
func (s *shift) prepare(ctx context.Context, m *Message) (_ *Message, err error) {
	if s.from.Extended {
		if m.Origin.Queue == 0 && m.Origin.Seq != 0 { // each link that reads a stream is to store all of it
			m.Origin.Queue = s.streamID
		}
		return m, nil
	}
	if s.consumer.reading != nil {
		s.consumer.noteOffset(m)
	}
	m, err = keep(m)
	if err == nil {
		m, err = s.renewer.Screen(ctx, m)
	}
	if err == nil && m != nil && m.kept && m.returns() > 0 {
		m.asDelivered = new(*m)
	}
	return m, err
}

// renew is for a refused message that has come back before. The queue's limit is not known, so the pump holds
// only messages that have yet to be counted.
func (s *shift) renew(ctx context.Context, refusal Answer) {
	answer := Answer{Tag: refusal.Tag, Repeat: true}
	if err := s.renewer.renew(ctx, refusal.message.asDelivered); err != nil {
		answer = Answer{Tag: refusal.Tag, ID: refusal.ID, Refusal: fmt.Errorf(
			"%w; the source may drop it at its delivery limit, since it cannot be published there again: %w", refusal.Refusal, err)}
	} else {
		s.left++
	}
	s.consumer.settle([]Answer{answer})
}

func (s *shift) send(ctx context.Context, m *Message) error {
	err := s.target.Send(ctx, m)
	if err != nil && m.kept && !s.consumer.hasSettled(m.Tag) {
		s.again = append(s.again, m)
	}
	s.spoilt = s.spoilt || err != nil && !m.kept
	return err
}

func skip(m *Message) error {
	_, err := m.Body.WriteTo(io.Discard)
	return err
}

// closeSource hands back what has not been acknowledged. A pump is not done until its source is known to have the acks.
func (s *shift) closeSource(cause error) error {
	if errors.As(cause, new(SourceError)) && isLost(cause) {
		s.from.Drop()
		return cause
	}
	if s.consumer != nil && !s.from.Extended && !errors.As(cause, new(*link.CloseError)) {
		// RabbitMQ holds acks back while a quorum queue is busy. It drops them at a close, and sends them at a cancel.
		ctx, cancel := context.WithTimeout(context.Background(), partingPatience)
		defer cancel()
		_, _ = link.Call[*wire.BasicCancelOk](ctx, s.from.Conn, &wire.BasicCancel{ConsumerTag: s.consumer.tag()}) // Close reports a failure
	}
	if err := s.from.Close(); err != nil && errors.Is(cause, errDone) {
		return SourceError{err}
	}
	return cause
}
