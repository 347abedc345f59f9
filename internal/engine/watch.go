package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/queue"
)

const (
	sampleInterval = 5 * time.Second
	keptSamples    = int(15 * time.Minute / sampleInterval)
)

// watch is what the engine keeps only for operators to see.
type watch struct {
	history  []view.Sample
	events   events
	confirms Histogram
	recent   waits // since the last sample

	// redeliveries counts for messages whose queues keep no count of attempts, and for the others too.
	redeliveries map[*liveQueue]map[queue.Position]int64
	// reported has the stuck messages that have been logged, one for each queue and problem.
	reported map[view.Problem]bool
}

type waits struct{ count, seconds, longest float64 }

func (w *waits) add(seconds float64) {
	w.count, w.seconds, w.longest = w.count+1, w.seconds+seconds, max(w.longest, seconds)
}

// keepWatch runs on the system's clock: a rate is of real seconds.
func (e *Engine) keepWatch() {
	ticker, last := time.NewTicker(sampleInterval), time.Now()
	defer ticker.Stop()
	for {
		select {
		case <-e.ctx.Done():
			return
		case <-ticker.C:
		}
		e.m.Lock()
		if now := time.Now(); !e.stopped() {
			e.sample(now, now.Sub(last).Seconds())
			e.logStuck()
			last = now
		}
		e.m.Unlock()
	}
}

func (e *Engine) sample(now time.Time, seconds float64) {
	w, s := &e.watch, view.Sample{At: now.UnixMilli()}
	for _, q := range e.queues {
		q.sample(seconds)
		q.addDepth(&s.Depth)
	}
	for _, v := range e.vhosts {
		maps.DeleteFunc(v.traffic, func(name string, _ *Counters) bool { return v.Exchanges[name] == nil })
		for _, traffic := range v.traffic {
			traffic.sample(seconds)
		}
	}
	for _, session := range e.sessions {
		for ch := range session.channels {
			ch.counters.sample(seconds)
		}
	}
	e.totals.sample(seconds)
	totals := e.totals.show()
	s.Publish, s.Deliver, s.Ack = totals.PublishDetails.Rate, totals.DeliverDetails.Rate, totals.AckDetails.Rate
	if w.recent.count > 0 {
		s.ConfirmLatency = view.Latency{MeanMillis: 1000 * w.recent.seconds / w.recent.count, MaxMillis: 1000 * w.recent.longest}
	}
	w.recent, w.history = waits{}, append(w.history[max(0, len(w.history)+1-keptSamples):], s)
}

// History returns the samples of the whole broker, oldest first.
func (o Operator) History() ([]view.Sample, error) {
	return withLock(o, Monitoring, func() ([]view.Sample, error) { return slices.Clone(o.e.watch.history), nil })
}

// ConfirmLatency returns the waits from the end of a publish to its confirm, of a sample of publishes.
func (o Operator) ConfirmLatency() (Histogram, error) {
	return withLock(o, Monitoring, func() (Histogram, error) { return o.e.watch.confirms, nil })
}

// Totals sums up the virtual hosts that the user may see. Below Monitoring, only what still exists is counted.
func (o Operator) Totals() (view.Totals, error) {
	t := view.Totals{Discards: showReasons(nil)}
	_, err := queueListing(o, func(none []struct{}, q *liveQueue) []struct{} {
		t.ObjectTotals.Queues++
		t.ObjectTotals.Consumers += len(q.consumers)
		q.addDepth(&t.QueueTotals.Depth)
		q.counters.addDepthRates(&t.QueueTotals.DepthRates)
		q.counters.addTo(&t.MessageStats)
		return none
	}).unordered().run(o, Everywhere)
	if err != nil {
		return t, err
	}
	return withLock(o, Management, func() (view.Totals, error) {
		vhosts, _ := o.scope(Everywhere)
		for _, v := range vhosts {
			t.ObjectTotals.Exchanges += len(v.Exchanges)
			addJournals(&t, v.Journals)
		}
		for _, s := range o.e.sessions {
			if s.isConnection() && o.sees(s) {
				t.ObjectTotals.Connections++
				t.ObjectTotals.Channels += len(s.channels)
			}
		}
		o.addLosses(&t)
		return t, nil
	})
}

func addJournals(t *view.Totals, journals map[string]*state.Journal) {
	for _, j := range journals {
		t.JournalEntries += j.Entries.Count
		t.JournalBytes += j.Entries.Bytes
	}
}

func (o Operator) addLosses(t *view.Totals) {
	e := o.e
	if o.id.is(Monitoring) {
		tally := e.totalTally()
		t.MessageStats, t.Discards = e.totals.show(), showReasons(tally.Discards)
		t.Events = e.watch.events.show(t.ObjectTotals)
		addFaults(&t.Faults, tally.Faults)
		if n := len(e.watch.history); n > 0 {
			t.ConfirmLatency = e.watch.history[n-1].ConfirmLatency
		}
		return
	}
	for _, tally := range o.tallies(Everywhere) {
		addFaults(&t.Faults, tally.Faults)
		for reason, count := range tally.Discards {
			t.Discards[string(reason)] += count
		}
	}
}

// showReasons has every reason, so that a first discard is a rise from 0 and not a new series.
func showReasons(counts map[state.DiscardReason]int64) map[string]int64 {
	shown := map[string]int64{}
	for _, reason := range DiscardReasons {
		shown[string(reason)] = counts[reason]
	}
	return shown
}

func addFaults(f *view.Faults, counts map[exchange.Outcome]int64) {
	f.Unroutable += counts[exchange.Unroutable]
	f.Loops += counts[exchange.Loop]
	f.MissingAlternates += counts[exchange.MissingAlternate]
}
