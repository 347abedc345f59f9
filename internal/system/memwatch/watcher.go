package memwatch

import (
	"context"
	"log/slog"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// In percent of the limit: an alarm begins at alarmPercent, and lasts until use is below clearPercent.
// From brinkPercent on, there is no time to ask how much of it is garbage.
const (
	alarmPercent = 80
	clearPercent = 75
	brinkPercent = 95
)

const (
	// The next look comes before memory could reach the alarm at this rate.
	fastestBytesPerMilli = 2 << 20
	minPause, maxPause   = 20 * time.Millisecond, 500 * time.Millisecond
	// Forced collections are at least collectInterval apart, and take at most one part in collectShare of the time.
	collectInterval = time.Second
	collectShare    = 10
)

// A Reading is how a node's memory stands. Limit is 0 if none is known.
type Reading struct {
	Alarm       bool
	Used, Limit int64
}

// AlarmAt returns the use at which the alarm begins.
func (r Reading) AlarmAt() int64 { return r.Limit / 100 * alarmPercent }

// Describe gives the figures, for a sentence.
func (r Reading) Describe() string { return size(r.Used) + " used, and the limit is " + size(r.Limit) }

// A Watcher measures the process's memory. It is safe for concurrent use.
type Watcher struct {
	logger    *slog.Logger
	limit     int64
	collectAt time.Time // the earliest for the next forced collection; belongs to whoever looks

	mu      sync.Mutex
	reading Reading
	changed chan struct{} // closed and replaced when the alarm begins or ends
}

// New takes a first reading. A limit of 0 stands for [SystemLimit].
func New(limit int64, logger *slog.Logger) *Watcher {
	if limit == 0 {
		limit = SystemLimit()
	}
	w := &Watcher{logger: logger, limit: limit, changed: make(chan struct{})}
	w.look()
	return w
}

// Reading returns the latest reading, and a channel that is closed when the alarm begins or ends.
func (w *Watcher) Reading() (Reading, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.reading, w.changed
}

// Run keeps the reading fresh until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	for pause := minPause; wakeup.Sleep(ctx, pause); {
		pause = maxPause
		if r := w.look(); !r.Alarm && r.Limit > 0 {
			millis := min((r.AlarmAt()-r.Used)/fastestBytesPerMilli, maxPause.Milliseconds())
			pause = max(time.Duration(millis)*time.Millisecond, minPause)
		}
	}
}

func (w *Watcher) look() Reading {
	was, _ := w.Reading()
	r := Reading{Used: anonymousBytes(), Limit: min(w.limit, resourceLimit())} // which falls as threads and maps are added
	if r.Limit > 0 && (was.Alarm || r.Used >= r.AlarmAt()) {
		if w.collect() {
			r.Used = anonymousBytes()
		}
		r.Alarm = judge(r, garbageBytes(), was.Alarm)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reading = r
	if r.Alarm == was.Alarm {
		return r
	}
	close(w.changed)
	w.changed = make(chan struct{})
	logger := w.logger.With("used", size(r.Used), "limit", size(r.Limit))
	if r.Alarm {
		logger.Warn("memory is low: publishers are blocked, and new connections, declarations and consumers are refused")
	} else {
		logger.Info("there is enough memory again")
	}
	return r
}

// judge reports whether there is an alarm. garbage may be too high, so it can put an alarm off, and never ends one.
func judge(r Reading, garbage int64, wasAlarm bool) bool {
	if wasAlarm {
		return r.Used >= r.Limit/100*clearPercent
	}
	return r.Used-garbage >= r.AlarmAt() || r.Used >= r.Limit/100*brinkPercent
}

// collect returns garbage to the system, and reports whether it was time to.
func (w *Watcher) collect() bool {
	start := time.Now()
	if start.Before(w.collectAt) {
		return false
	}
	debug.FreeOSMemory()
	w.collectAt = start.Add(max(collectInterval, collectShare*time.Since(start)))
	return true
}

// garbageBytes returns the most that a collection could free: the empty heap, and all that is newer than the last one.
func garbageBytes() int64 {
	empty, objects, live := goBytes("/memory/classes/heap/free:bytes"), goBytes("/memory/classes/heap/objects:bytes"), goBytes("/gc/heap/live:bytes")
	return empty + max(objects-live, 0)
}

// runtimeBytes is what Go has taken from the system. It stands in where the system does not say.
func runtimeBytes() int64 {
	return goBytes("/memory/classes/total:bytes") - goBytes("/memory/classes/heap/released:bytes")
}

func goBytes(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
