package queue

import (
	"math"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// A message's properties travel in one frame, and a client that is sent too large a frame drops its
// connection. So the broker's own headers give way, and a message that is still too large is not sent.

// frameOverhead is what AMQP puts around the properties.
const frameOverhead = 20

// MaxPropertyBytes fits the largest frame that a client can ask for.
const MaxPropertyBytes = 128<<10 - frameOverhead

// PropertyRoom returns the most bytes of properties that the connection can be sent.
func (c *Connection) PropertyRoom() int {
	if c.FrameMax == 0 {
		return math.MaxInt
	}
	return c.FrameMax - frameOverhead
}

// Fits reports whether the connection can be sent a message with these properties.
func (c *Connection) Fits(properties []byte) bool {
	_, ok := message.Fit(properties, c.PropertyRoom())
	return ok
}

// TooWide is the refusal of properties that do not fit.
func (c *Connection) TooWide(properties []byte) error {
	own, _ := message.Fit(properties, 0)
	return refusal.Errorf(refusal.Invalid, "the message's headers and properties need a frame_max of %d, and the consumer's connection has %d",
		len(own)+frameOverhead, c.FrameMax)
}

func (c *Consumer) fits(m Message) bool {
	return len(m.Envelope) <= c.Connection.PropertyRoom() || c.Connection.Fits(message.Decode(m.Envelope).Properties)
}

// widerConsumer is for a message that does not fit the consumer whose turn it is. It returns one that
// it fits and that can take it now, and reports whether there is any that it fits.
func (q *Queue) widerConsumer(m Message) (ready *Consumer, exists bool) {
	if q.settings.SingleActive {
		return nil, false
	}
	own, _ := message.Fit(message.Decode(m.Envelope).Properties, 0)
	for _, c := range q.consumers {
		if len(own) > c.Connection.PropertyRoom() {
			continue
		}
		exists = true
		if (ready == nil || c.goesBefore(ready)) && c.CanTake() {
			ready = c
		}
	}
	return ready, exists
}

// parkTooWide keeps a message that none of its queue's consumers can be sent from blocking the others.
func (r *round) parkTooWide(m Message, c *Consumer) verdict {
	if m.Shared != 0 && !r.MayCopy {
		r.wakeAt(r.Now + diskRetryMillis)
		return enough
	}
	if !r.hasTurn() {
		return enough
	}
	r.Hold(m)
	envelope := message.Decode(m.Envelope)
	envelope.AddFailure(m.Attempts+1, time.UnixMilli(r.Now), c.Connection.TooWide(envelope.Properties).Error())
	m.Envelope, r.full = envelope.Append(nil), true
	r.add(Effect{Kind: Park, Message: m, Reason: message.Rejected})
	return picked
}
