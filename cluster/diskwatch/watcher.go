package diskwatch

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/disk"

	"github.com/cloakroom-mq/cloakroom/internal/system/memwatch"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// The default limit is a quarter of the disk, up to this.
	maxDefaultLimit = 512 << 20
	// A disk is full with an eighth of its limit left, or this if it is less.
	maxFullBytes = 4 << 20
	// minFiles is how many more files a disk must be able to hold.
	minFiles = 64

	// The next look comes before a disk could reach its limit at this rate.
	fastestBytesPerMilli = 2 << 20
	minPause, maxPause   = 10 * time.Millisecond, 500 * time.Millisecond
	lowPause             = 25 * time.Millisecond
	releaseInterval      = time.Second
)

// A Level is how a disk stands.
type Level uint8

const (
	Roomy Level = iota
	Low         // below its limit
	Full        // with next to nothing left
)

// A Reading is the state of a node's worst disk.
type Reading struct {
	Level              Level
	Free, Total, Limit int64
}

// Config describes a node's disks.
type Config struct {
	// Dirs are where the node writes. There are none for a node in memory.
	Dirs []string
	// Limit is the free bytes below which a disk is Low, or 0 for the default.
	Limit int64
	// Unwritten, if set, returns what the node has accepted and is yet to write to Dirs[0]. It counts as used.
	Unwritten func() int64
	// Release is called every second while a disk is not Roomy. It may take long.
	Release func()
	// Memory is reported to the leader along with the disks.
	Memory *memwatch.Watcher
	Logger *slog.Logger
}

// A Watcher measures a node's disks. It is safe for concurrent use.
type Watcher struct {
	config   Config
	memories atomic.Pointer[map[string]memwatch.Reading] // by node, while this one leads

	mu      sync.Mutex
	reading Reading
	changed chan struct{} // closed and replaced when the Level changes
}

// New takes a first reading.
func New(config Config) *Watcher {
	w := &Watcher{config: config, changed: make(chan struct{})}
	w.look()
	return w
}

// Reading returns the latest reading, and a channel that is closed when the Level changes.
func (w *Watcher) Reading() (Reading, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.reading, w.changed
}

// Room returns how many bytes the worst disk has above its limit, or 0 unless it is Roomy.
func (w *Watcher) Room() int64 {
	if r, _ := w.Reading(); r.Level == Roomy {
		return r.Free - r.Limit
	}
	return 0
}

// Run keeps the reading fresh until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	if len(w.config.Dirs) == 0 {
		return
	}
	var releasing sync.WaitGroup
	defer releasing.Wait()
	releasing.Go(func() {
		for wakeup.Sleep(ctx, releaseInterval) {
			if r, _ := w.Reading(); r.Level != Roomy {
				w.config.Release()
			}
		}
	})
	for wait := minPause; wakeup.Sleep(ctx, wait); {
		wait = lowPause
		if r := w.look(); r.Level == Roomy {
			wait = min(max(time.Duration((r.Free-r.Limit)/fastestBytesPerMilli)*time.Millisecond, minPause), maxPause)
		}
	}
}

func (w *Watcher) look() Reading {
	was, _ := w.Reading()
	var worst Reading
	var where string
	for i, dir := range w.config.Dirs {
		usage, err := disk.Usage(dir)
		if err != nil || usage.Total == 0 {
			continue // whoever writes there reports a folder that has gone
		}
		r := judge(usage, w.config.Limit, was.Level)
		if i == 0 && w.config.Unwritten != nil && r.Level != Full { // which is only what the system says
			usage.Free -= min(usage.Free, uint64(w.config.Unwritten()))
			r = judge(usage, w.config.Limit, was.Level)
			r.Level = min(r.Level, Low)
		}
		if where == "" || r.Level > worst.Level || r.Level == worst.Level && r.Free-r.Limit < worst.Free-worst.Limit {
			worst, where = r, dir
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reading = worst
	if worst.Level == was.Level {
		return worst
	}
	close(w.changed)
	w.changed = make(chan struct{})
	logger := w.config.Logger.With("dir", where, "free", size(worst.Free), "limit", size(worst.Limit))
	switch worst.Level {
	case Roomy:
		logger.Info("the disk has room again")
	case Low:
		logger.Warn("the disk is low on space: publishers are blocked until consumers or an operator free some")
	case Full:
		logger.Error("the disk is full: free some space")
	}
	return worst
}

// judge keeps the Level that was until the disk is well above its limit, so that an alarm does not flicker.
func judge(usage *disk.UsageStat, limit int64, was Level) Reading {
	r := Reading{Free: int64(usage.Free), Total: int64(usage.Total), Limit: limit}
	if limit == 0 {
		r.Limit = min(r.Total/4, maxDefaultLimit)
	}
	switch {
	case r.Free < min(r.Limit/8, maxFullBytes):
		r.Level = Full
	case r.Free < r.Limit, usage.InodesTotal > minFiles && usage.InodesFree < minFiles:
		r.Level = max(was, Low)
	case r.Free-r.Limit < min(r.Limit, maxDefaultLimit)/8:
		r.Level = was
	}
	return r
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
