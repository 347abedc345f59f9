package session

import (
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// LatencyBuckets are the bounds, in seconds, of the histograms of waits.
var LatencyBuckets = [...]float64{.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10}

// A Histogram counts waits by the first of LatencyBuckets that holds them. The last count is of longer ones.
type Histogram struct {
	Counts  [len(LatencyBuckets) + 1]uint64
	Seconds float64
}

// confirmWaits is the waits from the end of a publish to its confirm, of a sample of publishes.
type confirmWaits struct {
	all Histogram
	// Since the last call of Sample.
	count, seconds, longest float64
}

func (w *confirmWaits) add(seconds float64) {
	bucket, _ := slices.BinarySearch(LatencyBuckets[:], seconds)
	w.all.Counts[bucket]++
	w.all.Seconds += seconds
	w.count, w.seconds, w.longest = w.count+1, w.seconds+seconds, max(w.longest, seconds)
}

// ConfirmLatency returns the waits so far. It needs the lock.
func (r *Registry) ConfirmLatency() Histogram { return r.waits.all }

// Sample ends an interval of so many seconds, and returns its waits. It needs the lock.
func (r *Registry) Sample(seconds float64) (latency view.Latency) {
	for ch := range r.channels() {
		ch.counters.Sample(seconds)
	}
	if w := r.waits; w.count > 0 {
		latency = view.Latency{MeanMillis: 1000 * w.seconds / w.count, MaxMillis: 1000 * w.longest}
	}
	r.waits = confirmWaits{all: r.waits.all}
	return latency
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
		ch.r.waits.add(time.Since(w.since).Seconds())
	}
	w.number = 0
}
