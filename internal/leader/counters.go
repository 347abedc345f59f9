package leader

import (
	"math"

	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// Counters count what has happened to messages since this leader took over.
type Counters struct {
	counts
	meter *meter // nil until there has been traffic, so that idle objects stay small
}

type counts struct {
	Published, Confirmed, Returned, Dropped int64
	Delivered, Redelivered, Acked           int64
	DeadLettered, Parked                    int64
}

// A meter holds the last two samples of the counts.
type meter struct {
	earlier, later counts
	seconds        float64
	// For a queue: its depth at the later sample, and the change since the earlier one.
	ready, unacked, readyChange, unackedChange int64
}

// Count adds to the queue's counters and the broker's.
func (q *Queue) Count(add func(*Counters)) {
	add(&q.Counters)
	add(q.l.Totals)
}

// Sample ends an interval of so many seconds, over which the rates are then given.
func (c *Counters) Sample(seconds float64) {
	if c.meter == nil && c.counts != (counts{}) {
		c.meter = &meter{}
	}
	if m := c.meter; m != nil {
		m.earlier, m.later, m.seconds = m.later, c.counts, seconds
	}
}

// Sample also notes how the queue's depth has changed.
func (q *Queue) Sample(seconds float64) {
	first := q.Counters.meter == nil
	q.Counters.Sample(seconds)
	m, ready, unacked := q.Counters.meter, q.Ready().Count, q.Unacked().Count
	if m == nil {
		return
	}
	if !first { // else what an earlier leader left would count as a rise
		m.readyChange, m.unackedChange = ready-m.ready, unacked-m.unacked
	}
	m.ready, m.unacked = ready, unacked
}

func (m *meter) rate(change int64) float64 { return math.Round(float64(change)/m.seconds*10) / 10 }

// AddDepthRates adds the change in a queue's depth.
func (c *Counters) AddDepthRates(r *view.DepthRates) {
	if m := c.meter; m != nil {
		r.MessagesDetails.Rate += m.rate(m.readyChange + m.unackedChange)
		r.MessagesReadyDetails.Rate += m.rate(m.readyChange)
		r.MessagesUnacknowledgedDetails.Rate += m.rate(m.unackedChange)
	}
}

// Show returns the counts and their rates.
func (c *Counters) Show() (s view.Stats) {
	c.AddTo(&s)
	return s
}

// AddTo adds them to others.
func (c *Counters) AddTo(s *view.Stats) {
	m := c.meter
	if m == nil {
		m = &meter{seconds: 1}
	}
	add := func(count *int64, rate *view.Rate, now, later, earlier int64) {
		*count += now
		rate.Rate += m.rate(later - earlier)
	}
	add(&s.Publish, &s.PublishDetails, c.Published, m.later.Published, m.earlier.Published)
	add(&s.Confirm, &s.ConfirmDetails, c.Confirmed, m.later.Confirmed, m.earlier.Confirmed)
	add(&s.Deliver, &s.DeliverDetails, c.Delivered, m.later.Delivered, m.earlier.Delivered)
	add(&s.Redeliver, &s.RedeliverDetails, c.Redelivered, m.later.Redelivered, m.earlier.Redelivered)
	add(&s.Ack, &s.AckDetails, c.Acked, m.later.Acked, m.earlier.Acked)
	add(&s.ReturnUnroutable, &s.ReturnUnroutableDetails, c.Returned, m.later.Returned, m.earlier.Returned)
	add(&s.DropUnroutable, &s.DropUnroutableDetails, c.Dropped, m.later.Dropped, m.earlier.Dropped)
	s.DeliverGet, s.DeliverGetDetails = s.Deliver, s.DeliverDetails
	s.DeadLetter += c.DeadLettered
	s.Park += c.Parked
}

// AddDepth adds the queue's messages.
func (q *Queue) AddDepth(d *view.Depth) {
	d.MessagesReady += q.Ready().Count
	d.MessagesUnacknowledged += q.Unacked().Count
	d.MessagesDeferred += q.Messages.Deferred
	d.Messages = d.MessagesReady + d.MessagesUnacknowledged
}
