package engine

import (
	"bytes"
	"fmt"
	"math"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A message's properties travel in one frame, and a client that is sent too large a frame drops its
// connection. So the broker's own headers give way, and a message that is still too large is not sent.

const (
	// headerFrameOverhead is what AMQP puts around the properties.
	headerFrameOverhead = 20
	// maxPropertyBytes fits the largest frame_max.
	maxPropertyBytes = 128<<10 - headerFrameOverhead
)

// propertyRoom returns the most bytes of properties that the peer can be sent.
func (p *Peer) propertyRoom() int {
	if p.FrameMax == 0 {
		return math.MaxInt
	}
	return p.FrameMax - headerFrameOverhead
}

func checkPropertyBytes(properties []byte) error {
	if len(properties) <= maxPropertyBytes {
		return nil
	}
	return refusal.Errorf(refusal.Invalid,
		"the message's headers and properties take %d bytes, and no consumer can be sent more than %d", len(properties), maxPropertyBytes)
}

// tooWide says why the session cannot be sent a message with these properties.
func (s *Session) tooWide(properties []byte) string {
	own, _ := message.Fit(properties, 0)
	return fmt.Sprintf("the message's headers and properties need a frame_max of %d, and the consumer's connection has %d",
		len(own)+headerFrameOverhead, s.peer.FrameMax)
}

func (s *Session) fits(properties []byte) bool {
	_, ok := message.Fit(properties, s.propertyRoom)
	return ok
}

func (c *consumer) fits(m queue.Message) bool {
	s := c.ch.session
	return len(m.Envelope) <= s.propertyRoom || s.fits(message.Decode(m.Envelope).Properties)
}

// widerConsumer is for a message that does not fit the consumer whose turn it is. It returns one that
// it fits and that can take it now, and reports whether there is any that it fits.
func (q *liveQueue) widerConsumer(m queue.Message) (ready *consumer, exists bool) {
	if q.settings.SingleActive {
		return nil, false
	}
	own, _ := message.Fit(message.Decode(m.Envelope).Properties, 0)
	for _, c := range q.consumers {
		if len(own) > c.ch.session.propertyRoom {
			continue
		}
		exists = true
		if (ready == nil || c.goesBefore(ready)) && c.canTake() {
			ready = c
		}
	}
	return ready, exists
}

// parkTooWide keeps a message that none of its queue's consumers can be sent from blocking the others.
func (q *liveQueue) parkTooWide(m queue.Message, c *consumer) verdict {
	e := q.e
	if !e.takeTurn(q) || m.Shared != 0 && !e.mayUnshare() {
		e.wakeAt(q, e.now()+tickMillis)
		return enough
	}
	envelope := message.Decode(bytes.Clone(m.Envelope))
	envelope.AddFailure(m.Attempts+1, e.config.Clock.Now(), c.ch.session.tooWide(envelope.Properties))
	q.hold(m)
	q.parkHeld(m.Position, envelope)
	return picked
}
