package admin

import (
	"maps"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

const (
	sampleInterval = 5 * time.Second
	keptSamples    = int(15 * time.Minute / sampleInterval)
)

// sample runs on the system's clock: a rate is of real seconds.
func (a *Admin) sample() {
	l, now := a.Leader, time.Now()
	seconds, s := now.Sub(a.sampledAt).Seconds(), view.Sample{At: now.UnixMilli()}
	for q := range l.Queues() {
		q.Sample(seconds)
		q.AddDepth(&s.Depth)
	}
	for v := range l.VHosts() {
		maps.DeleteFunc(v.Traffic, func(name string, _ *leader.Counters) bool { return v.Exchanges[name] == nil })
		for _, traffic := range v.Traffic {
			traffic.Sample(seconds)
		}
	}
	l.Totals.Sample(seconds)
	totals := l.Totals.Show()
	s.Publish, s.Deliver, s.Ack = totals.PublishDetails.Rate, totals.DeliverDetails.Rate, totals.AckDetails.Rate
	s.ConfirmLatency = a.Sessions.Sample(seconds)
	a.sampledAt, a.history = now, append(a.history[max(0, len(a.history)+1-keptSamples):], s)
}

// History returns the samples of the whole broker, oldest first.
func (o Operator) History() ([]view.Sample, error) {
	return withLock(o, access.Monitoring, func() ([]view.Sample, error) { return slices.Clone(o.a.history), nil })
}

// ConfirmLatency returns the waits from the end of a publish to its confirm, of a sample of publishes.
func (o Operator) ConfirmLatency() (session.Histogram, error) {
	return withLock(o, access.Monitoring, func() (session.Histogram, error) { return o.a.Sessions.ConfirmLatency(), nil })
}

// Totals sums up the virtual hosts that the user may see. Below access.Monitoring, only what still exists is counted.
func (o Operator) Totals() (view.Totals, error) {
	t := view.Totals{Discards: showReasons(nil)}
	_, err := queueListing(o, func(none []struct{}, q *leader.Queue) []struct{} {
		t.ObjectTotals.Queues++
		t.ObjectTotals.Consumers += len(q.Consumers())
		q.AddDepth(&t.QueueTotals.Depth)
		q.Counters.AddDepthRates(&t.QueueTotals.DepthRates)
		q.Counters.AddTo(&t.MessageStats)
		return none
	}).unordered().run(o, Everywhere)
	if err != nil {
		return t, err
	}
	return withLock(o, access.Management, func() (view.Totals, error) {
		vhosts, _ := o.scope(Everywhere)
		for _, v := range vhosts {
			t.ObjectTotals.Exchanges += len(v.Exchanges)
			addJournals(&t, v)
		}
		for s := range o.a.Sessions.Connections() {
			if o.sees(s) {
				t.ObjectTotals.Connections++
				t.ObjectTotals.Channels += s.ChannelCount()
			}
		}
		o.addLosses(&t)
		return t, nil
	})
}

// addJournals leaves out the messages of streams, which count as those of any queue do.
func addJournals(t *view.Totals, v *leader.VHost) {
	for _, j := range v.Journals {
		if q := v.Queues[j.Queue]; q != nil && q.Stream {
			t.JournalEntries += j.Entries.Count - q.AsStream().Length(&j.Entries) // of an earlier queue of its name
			continue
		}
		t.JournalEntries += j.Entries.Count
		t.JournalBytes += j.Entries.Bytes
	}
}

func (o Operator) addLosses(t *view.Totals) {
	if o.id.Is(access.Monitoring) {
		tally := o.l.TotalTally()
		t.MessageStats, t.Discards = o.l.Totals.Show(), showReasons(tally.Discards)
		t.Events = *o.l.Events // what has closed is worked out from what is open
		churn, open := &t.Churn, t.ObjectTotals
		churn.ConnectionClosed, churn.ChannelClosed = churn.ConnectionCreated-int64(open.Connections), churn.ChannelCreated-int64(open.Channels)
		addFaults(&t.Faults, tally.Faults)
		if n := len(o.a.history); n > 0 {
			t.ConfirmLatency = o.a.history[n-1].ConfirmLatency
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
	for _, reason := range state.DiscardReasons {
		shown[string(reason)] = counts[reason]
	}
	return shown
}

func addFaults(f *view.Faults, counts map[exchange.Outcome]int64) {
	f.Unroutable += counts[exchange.Unroutable]
	f.Loops += counts[exchange.Loop]
	f.MissingAlternates += counts[exchange.MissingAlternate]
}
