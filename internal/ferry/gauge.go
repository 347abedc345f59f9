package ferry

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// provingTime is how long a pump that has failed must stay connected to count as running, unless it moves a message sooner.
	provingTime = time.Second
	// stallTime is how long messages may be under way with no progress before the pump counts as blocked.
	stallTime = 15 * time.Second
	// logInterval is the least time between two lines of one kind.
	logInterval = 10 * time.Second
	// maxReasonBytes bounds what another broker can put into a log or a page.
	maxReasonBytes = 600
)

// A Reading is how a pump stands.
type Reading struct {
	// Running means that both ends are connected. Otherwise Failure says why not, unless the pump is yet to try.
	Running bool
	Failure string
	// Since is when Running last changed.
	Since time.Time
	// Blocked is why nothing moves though both ends are connected.
	Blocked string
	// From and To are the URIs of the latest connections.
	From, To string
	// Moved and Failures count from the pump's start.
	Moved, Failures int64
	// Refused counts the messages that stay at the source, and Refusal says why the latest does.
	Refused int64
	Refusal string
}

// A Gauge is where a pump says how it stands. It is safe for concurrent use.
type Gauge struct {
	logger *slog.Logger
	began  time.Time
	// underWay counts the messages that have been taken and have no answer. stirred is when they last got on, since began.
	underWay, stirred atomic.Int64

	mu          sync.Mutex
	reading     Reading
	connectedAt time.Time // zero while it is not
	// heldBack means that the latest failure was a refusal by the destination, which the next attempt may take long to get again.
	heldBack bool
	// loggedFailure is the one that the log has no end of yet.
	loggedFailure        string
	failureAt, refusalAt time.Time // of the latest lines
}

// NewGauge returns that of a pump that is yet to start.
func NewGauge(logger *slog.Logger) *Gauge {
	return &Gauge{logger: logger, began: time.Now(), reading: Reading{Since: time.Now()}}
}

// Read returns how the pump stands now.
func (g *Gauge) Read() Reading {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.noteIfProven()
	r, still := g.reading, time.Since(g.began)-time.Duration(g.stirred.Load())
	if r.Blocked == "" && !g.connectedAt.IsZero() && g.underWay.Load() > 0 && still >= stallTime {
		r.Blocked = fmt.Sprintf("the destination has neither taken nor confirmed anything for %v", still.Truncate(time.Second))
	}
	return r
}

// Write notes that a body is getting on.
func (g *Gauge) Write(p []byte) (int, error) {
	g.stir()
	return len(p), nil
}

func (g *Gauge) stir() { g.stirred.Store(int64(time.Since(g.began))) }

// took is for a message that count will be told of.
func (g *Gauge) took() {
	if g.underWay.Load() == 0 {
		g.stir()
	}
	g.underWay.Add(1)
}

func (g *Gauge) noteIfProven() {
	if !g.connectedAt.IsZero() && time.Since(g.connectedAt) >= provingTime && (!g.heldBack || g.underWay.Load() == 0) {
		g.noteRunning()
	}
}

func (g *Gauge) noteRunning() {
	if g.reading.Running {
		return
	}
	g.reading.Running, g.reading.Failure, g.reading.Since = true, "", time.Now()
	if g.loggedFailure != "" {
		g.logger.Info("a link is running again")
		g.loggedFailure = ""
	}
}

func (g *Gauge) connected(from, to Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stir()
	g.connectedAt, g.reading.From, g.reading.To = time.Now(), from.URI, to.URI
	if g.reading.Failure == "" {
		g.noteRunning()
	}
}

// failed reports whether the pump had been running.
func (g *Gauge) failed(reason string, heldBack bool) (worked bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := &g.reading
	if !heldBack { // or else it has only been waiting for this answer
		g.noteIfProven()
	}
	worked, g.heldBack = r.Running, heldBack
	if worked {
		r.Since = time.Now()
	}
	g.connectedAt, r.Running, r.Blocked, r.Failure = time.Time{}, false, "", tidy(reason)
	r.Failures++
	if r.Failure != g.loggedFailure && time.Since(g.failureAt) >= logInterval {
		g.logger.Warn("a link has failed, and will try again", "reason", r.Failure)
		g.loggedFailure, g.failureAt = r.Failure, time.Now()
	}
	return worked
}

func (g *Gauge) blocked(reason string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stir()
	g.reading.Blocked = ""
	if reason != "" {
		g.reading.Blocked = "the destination blocks publishers: " + tidy(reason)
	}
}

// released is for when the source has taken back all that it had given.
func (g *Gauge) released() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.underWay.Store(0)
	if g.heldBack { // so that no look between now and the failure takes the pump for idle
		g.connectedAt = time.Time{}
	}
	g.reading.Refused, g.reading.Refusal = 0, ""
}

func (g *Gauge) count(answers []Answer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stir()
	g.underWay.Add(-int64(len(answers)))
	for _, a := range answers {
		switch {
		case a.Refusal != nil:
			g.noteRefusal(a)
		case !a.Repeat:
			g.reading.Moved++
			g.noteRunning()
		}
	}
}

func (g *Gauge) noteRefusal(a Answer) {
	g.reading.Refused++
	g.reading.Refusal = tidy(a.Refusal.Error())
	if a.ID != "" {
		g.reading.Refusal = tidy(fmt.Sprintf("%v (the message id is %q)", a.Refusal, a.ID))
	}
	if time.Since(g.refusalAt) >= logInterval {
		g.logger.Warn("a link's message is refused, and stays at its source", "reason", g.reading.Refusal, "count", g.reading.Refused)
		g.refusalAt = time.Now()
	}
}

func tidy(reason string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(reason[:min(len(reason), maxReasonBytes)], "\n", "; "), "")
}
