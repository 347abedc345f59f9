package session

import (
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/queue"
)

const (
	// refusedBodyBytes is where the default limit of RabbitMQ's Java and .NET clients begins.
	refusedBodyBytes = 64 << 20
	// leastCutBytes is the smallest body for which it is no accident that a connection ends in the middle of it.
	leastCutBytes = 1 << 20
)

// A loss is what a session held when its connection was lost.
type loss struct {
	held int
	// body is the delivery whose body the client would not take, if there is one.
	body deliveryID
}

type deliveryID struct {
	ch  *Channel
	tag uint64
}

// noteLoss comes before the session's deliveries are handed back.
func (s *Session) noteLoss() {
	s.loss = loss{held: s.connection.Unacked()}
	if b := s.writing.Load(); b != nil && b.Size() >= leastCutBytes {
		s.loss.body = b.delivery
	}
	// A client may have read past such a body. It never got to a later one.
	var first int64 = queue.Never
	for ch := range s.channels {
		for _, d := range ch.unacked.deliveries {
			if d.at < first && d.bodyBytes() >= refusedBodyBytes {
				s.loss.body, first = deliveryID{ch, d.tag}, d.at
			}
		}
	}
}

// bodyBytes returns the size of a large body that a queue's consumer was sent. It is 0 for a small one, and for a claim.
func (d *delivery) bodyBytes() int64 {
	if d.queue == nil {
		return 0
	}
	size := d.queue.BodyBytes(d.position, leastCutBytes)
	if above := d.consumer.settings.ClaimAbove; above != settings.None && size > above {
		return 0
	}
	return size
}

// failureByLoss judges a delivery of a lost connection.
func (ch *Channel) failureByLoss(d delivery) queue.Failure {
	s := ch.session
	if d.queue == nil {
		return queue.Failure{}
	}
	lost := queue.Loss{Connection: &s.connection, Held: s.loss.held, Newest: s.r.lastSession}
	if s.loss.body == (deliveryID{ch, d.tag}) {
		lost.CutBytes = d.bodyBytes()
	}
	return d.queue.Judge(d.position, lost, ch.l.Now())
}
