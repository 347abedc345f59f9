package ferry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// maxKeptBody is the largest body that is copied, so that it can be sent again. It is RabbitMQ's default limit.
const maxKeptBody = 16 << 20

// A shift is a pump's work over one connection to its source. It belongs to the pump's goroutine.
//
// A Cloakroom takes a link's deliveries back as if they had never been made, so there any failure ends the shift.
// RabbitMQ counts each return, and a quorum queue drops a message at the twentieth. So a shift keeps copies of
// what it has from another broker, and stays connected to that while one target follows another.
type shift struct {
	*Pump
	from     Conn
	consumer *consumer
	target   *Target // nil between two
	// stopWatch keeps the end of the pump from aborting the target.
	stopWatch func() bool
	// left counts the messages that are yet to be taken.
	left int64
	// again has the messages that the next target starts with. spoilt means that some cannot be among them.
	again  []*Message
	spoilt bool

	// Reused from one message to the next.
	message    Message
	body       streamedBody
	properties []byte
}

func (s *shift) openTarget(ctx context.Context) error {
	conn, err := s.To(ctx)
	if err != nil {
		return err
	}
	t := &Target{Route: s.Route, OnBlocked: s.Gauge.blocked, numbering: &s.numbering, careful: s.careful}
	t.OnAnswers = func(answers []Answer) { s.consumer.settle(answers) }
	if err := t.Start(ctx, conn); err != nil {
		return err
	}
	s.target = t
	s.stopWatch = context.AfterFunc(ctx, func() { // a write to a broker that has stopped reading heeds no context
		select {
		case <-time.After(partingPatience):
			t.Abort(errNoAnswer)
		case <-t.life.Done():
			t.conn.Drop()
		}
	})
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
			return sourceError{err}
		}
		if s.left <= 0 {
			return errDone
		}
	}
	s.consumer = newConsumer(s.Pump, s.from, s.left)
	if err := s.consumer.start(ctx); err != nil {
		return sourceError{err}
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	attending, stop := context.WithCancel(ctx)
	defer stop()
	if s.Wanted != nil {
		helpers.Go(func() { s.consumer.followDemand(attending) })
	}
	if s.Attend != nil {
		helpers.Go(func() { s.Attend(attending, s.from) })
	}
	for {
		s.Gauge.connected(s.from, s.target.conn)
		err := s.feed(ctx)
		s.closeTarget()
		if s.from.Extended || s.spoilt || errors.Is(err, errDone) || errors.As(err, new(sourceError)) {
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
func (s *shift) feed(outer context.Context) error {
	t := s.target
	t.conn.Gather() // what has come in one read goes out in one write
	s.from.BeforeInput(t.conn.Push)
	defer s.from.BeforeInput(nil)
	for len(s.again) > 0 {
		m := s.again[0]
		s.again = s.again[1:]
		if err := s.send(outer, m); err != nil {
			return err
		}
	}
	ctx, cancel := link.Join(outer, t.life)
	defer cancel()
	var origin wire.Origin
	for {
		if s.left == 0 {
			if err := t.Wait(); err != nil {
				return err
			}
			if s.Gauge.Read().Refused == 0 { // or else it stays, to say why
				return errDone
			}
		}
		method, err := s.from.Next(ctx)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return sourceError{err}
		}
		switch m := method.(type) {
		case *wire.Origin:
			origin = *m
		case *wire.BasicDeliver:
			s.message = Message{From: s.from, Tag: m.DeliveryTag, Redelivered: m.Redelivered, Origin: origin, Exchange: m.Exchange, Key: m.RoutingKey}
			origin = wire.Origin{}
			if err := s.carry(outer, &s.message); err != nil {
				return err
			}
		case *wire.BasicCancel:
			return sourceError{fmt.Errorf("the broker ended the subscription to queue '%s', as it does when that is deleted", s.Queue)}
		}
	}
}

// carry reads the content of a delivery, and passes it on.
func (s *shift) carry(ctx context.Context, m *Message) error {
	if err := s.readHeader(ctx, m); err != nil {
		return err
	}
	if s.left == 0 { // it goes back with the connection
		return s.skipBody()
	}
	s.left--
	if !s.from.Extended && m.Size <= maxKeptBody {
		var err error
		m, err = keep(m, s.properties)
		if err != nil {
			return err
		}
	}
	if !s.Shape(m) {
		s.consumer.settle([]Answer{{Tag: m.Tag, Repeat: true}})
		return s.skipBody()
	}
	return s.send(ctx, m)
}

func (s *shift) send(ctx context.Context, m *Message) error {
	err := s.target.Send(ctx, m)
	if err != nil && m.kept && !s.consumer.hasSettled(m.Tag) {
		s.again = append(s.again, m)
	}
	s.spoilt = s.spoilt || err != nil && !m.kept
	return err
}

func (s *shift) readHeader(ctx context.Context, m *Message) error {
	size, properties, err := s.from.Header(ctx)
	if err == nil {
		s.properties = append(s.properties[:0], properties...)
		err = m.Properties.Parse(s.properties)
	}
	if err != nil {
		return sourceError{err}
	}
	s.body = streamedBody{ctx, s.from.Conn, size}
	m.Size, m.Body = size, &s.body
	return nil
}

func (s *shift) skipBody() error {
	_, err := s.body.WriteTo(io.Discard)
	return err
}

// keep returns a copy of m that has its whole body.
func keep(m *Message, properties []byte) (*Message, error) {
	whole := bytes.NewBuffer(append(make([]byte, 0, len(properties)+int(m.Size)), properties...))
	if _, err := m.Body.WriteTo(whole); err != nil {
		return nil, err
	}
	kept, both := *m, whole.Bytes()
	kept.kept, kept.Body = true, keptBody(both[len(properties):])
	return &kept, kept.Properties.Parse(both[:len(properties):len(properties)])
}

// closeSource hands back what has not been acknowledged. A pump is not done until its source is known to have the acks.
func (s *shift) closeSource(cause error) error {
	if errors.As(cause, new(sourceError)) && isLost(cause) {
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
		return sourceError{err}
	}
	return cause
}
