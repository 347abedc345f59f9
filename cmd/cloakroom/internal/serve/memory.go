package serve

import (
	"math"
	"runtime"
	"runtime/debug"

	"github.com/cloakroom-mq/cloakroom/internal/system/memwatch"
)

const (
	// maxBallastBytes is allocated and never touched. The broker's live heap is a few MiB, so without it
	// the collector would run every few hundred messages.
	maxBallastBytes = 20 << 20
	// collectorPercent is the part of the limit within which the collector keeps the process.
	collectorPercent = 90
)

// fitRuntime tunes the collector to the memory limit, which only the owner of the process may do. It
// returns the limit: the one given, or else the least of the system's and GOMEMLIMIT.
func fitRuntime(given int64) (limit int64, undo func()) {
	goLimit := debug.SetMemoryLimit(-1)
	limit = given
	if limit == 0 {
		limit = goLimit
		if system := memwatch.SystemLimit(); system > 0 {
			limit = min(limit, system)
		}
	}
	ballast := make([]byte, min(maxBallastBytes, limit/16))
	undo = func() {
		runtime.KeepAlive(ballast)
		debug.SetMemoryLimit(goLimit)
	}
	if limit == math.MaxInt64 {
		return 0, undo
	}
	debug.SetMemoryLimit(min(goLimit, limit/100*collectorPercent+int64(len(ballast))))
	return limit, undo
}
