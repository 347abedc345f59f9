package engine

import (
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// Counters count what has happened to messages since this leader took over.
type Counters struct {
	tally
	meter *meter // nil until there has been traffic, so that idle objects stay small
}

type tally struct {
	Published, Confirmed, Returned, Dropped int64
	Delivered, Redelivered, Acked           int64
	DeadLettered, Parked                    int64
}

// A meter holds the last two samples of a tally.
type meter struct {
	earlier, later tally
	seconds        float64
	// For a queue: its depth at the later sample, and the change since the earlier one.
	ready, unacked, readyChange, unackedChange int64
}

// count adds to the queue's counters and the broker's.
func (q *liveQueue) count(add func(*Counters)) {
	add(&q.counters)
	add(&q.e.totals)
}

func (c *Counters) sample(seconds float64) {
	if c.meter == nil && c.tally != (tally{}) {
		c.meter = &meter{}
	}
	if m := c.meter; m != nil {
		m.earlier, m.later, m.seconds = m.later, c.tally, seconds
	}
}

// sample also notes how the queue's depth has changed.
func (q *liveQueue) sample(seconds float64) {
	first := q.counters.meter == nil
	q.counters.sample(seconds)
	m, ready, unacked := q.counters.meter, q.ready(), q.unacked().count
	if m == nil {
		return
	}
	if !first { // else what an earlier leader left would count as a rise
		m.readyChange, m.unackedChange = ready-m.ready, unacked-m.unacked
	}
	m.ready, m.unacked = ready, unacked
}

func (m *meter) rate(change int64) float64 { return math.Round(float64(change)/m.seconds*10) / 10 }

func (c *Counters) addDepthRates(r *view.DepthRates) {
	if m := c.meter; m != nil {
		r.MessagesDetails.Rate += m.rate(m.readyChange + m.unackedChange)
		r.MessagesReadyDetails.Rate += m.rate(m.readyChange)
		r.MessagesUnacknowledgedDetails.Rate += m.rate(m.unackedChange)
	}
}

func (c *Counters) show() (s view.Stats) {
	c.addTo(&s)
	return s
}

func (c *Counters) addTo(s *view.Stats) {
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

// LatencyBuckets are the bounds, in seconds, of the histograms of waits.
var LatencyBuckets = [...]float64{.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10}

// A Histogram counts waits by the first of LatencyBuckets that holds them. The last count is of longer ones.
type Histogram struct {
	Counts  [len(LatencyBuckets) + 1]uint64
	Seconds float64
}

// A stopwatch times one of a channel's publishes at a time, so that a burst reads the clock only twice.
type stopwatch struct {
	number uint64 // 0 if it is not running
	since  time.Time
}

func (w *stopwatch) start(number uint64) {
	if w.number == 0 {
		w.number, w.since = number, time.Now()
	}
}

// timeConfirm is called as a run of confirms is sent.
func (ch *Channel) timeConfirm() {
	w := &ch.stopwatch
	if w.number == 0 || w.number > ch.confirmedTo {
		return
	}
	if w.number > ch.confirmedTo-uint64(ch.confirmedRun) { // else it was refused, perhaps long ago
		wait, watch := time.Since(w.since).Seconds(), &ch.e.watch
		bucket, _ := slices.BinarySearch(LatencyBuckets[:], wait)
		watch.confirms.Counts[bucket]++
		watch.confirms.Seconds += wait
		watch.recent.add(wait)
	}
	w.number = 0
}

// audit logs a change to the definitions. details are names and values.
func (e *Engine) audit(user, vhost, what string, details ...string) {
	attrs := []slog.Attr{slog.String("user", user)}
	if vhost != Everywhere {
		attrs = append(attrs, slog.String("vhost", vhost))
	}
	for i := 0; i+1 < len(details); i += 2 {
		attrs = append(attrs, slog.String(details[i], details[i+1]))
	}
	e.config.Logger.LogAttrs(e.ctx, slog.LevelInfo, what, attrs...)
}
