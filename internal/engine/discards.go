package engine

import (
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// DiscardReasons lists the reasons for which a message is gone without having been consumed or passed on.
var DiscardReasons = state.DiscardReasons

func discardReason(r message.Reason) state.DiscardReason {
	switch r {
	case message.Expired:
		return state.Expired
	case message.MaxLength:
		return state.OverLimit
	default:
		return state.Rejected
	}
}

// A source is a queue or an exchange at which something happened, with its virtual host.
type source struct {
	vhost *state.VHost
	state.Source
}

func (q *liveQueue) source() source { return source{q.vhost.VHost, state.Source{Name: q.Name}} }

func (v *vhost) exchangeSource(name string) source {
	return source{v.VHost, state.Source{Exchange: true, Name: name}}
}

func (s source) kind() string { return view.KindOf(s.Exchange) }

const (
	// maxBatchItems is how many sources and records make a batch worth proposing before the next tick.
	maxBatchItems   = 1000
	batchInterval   = 100 * time.Millisecond
	warningInterval = 10 * time.Second
	warnedSources   = 1000
)

// discards gathers what the state cannot count by itself: the messages that enter no queue, and the
// faults in routing. Each tick commits one batch, so a flood costs the log little, and a crash
// forgets only the last moment's. Views add the batches to what the state has.
type discards struct {
	open       batch
	items      int     // in open
	proposed   []batch // oldest first
	proposedAt time.Time

	warnedAt *simplelru.LRU[warning, time.Time]
	// warnings bounds the log lines of all sources together.
	warnings *rate.Limiter
}

type batch map[source]*state.DiscardNote

type warning struct {
	source  source
	outcome exchange.Outcome
}

func newDiscards() discards {
	d := discards{open: batch{}, warnings: rate.NewLimiter(10, 100)}
	d.warnedAt, _ = simplelru.NewLRU[warning, time.Time](warnedSources, nil) // fails only on a size below 1
	return d
}

// note returns the open batch's note on a source.
func (e *Engine) note(at source) *state.DiscardNote {
	d := &e.discards
	if d.items >= maxBatchItems {
		e.commitDiscards()
	}
	note := d.open[at]
	if note == nil {
		note = &state.DiscardNote{VHost: at.vhost.Name, VHostID: at.vhost.ID, Source: at.Source}
		d.open[at] = note
		d.items++
	}
	return note
}

// discard counts and records a message that has entered no queue.
func (e *Engine) discard(reason state.DiscardReason, at source, envelope *message.Envelope) {
	e.noteDiscard(at, state.NewDiscard(e.now(), reason, envelope))
}

func (e *Engine) noteDiscard(at source, record state.Discard) {
	if record.Reason == state.Unroutable {
		e.totals.Dropped++
	}
	note := e.note(at)
	note.Tally.CountDiscards(record.Reason, 1)
	if len(note.Records) == state.DiscardsPerSource {
		note.Records = note.Records[1:]
	} else {
		e.discards.items++
	}
	note.Records = append(note.Records, record)
}

// commitDiscardsIfDue keeps ticks that come early, for a queue's timer, from making a batch each.
func (e *Engine) commitDiscardsIfDue() {
	d := &e.discards
	if len(d.open) > 0 && len(d.proposed) == 0 && time.Since(d.proposedAt) >= batchInterval {
		e.commitDiscards()
	}
}

// commitDiscards proposes the open batch.
func (e *Engine) commitDiscards() {
	d := &e.discards
	if len(d.open) == 0 {
		return
	}
	var command state.NoteDiscards
	for _, note := range d.open {
		command.Notes = append(command.Notes, *note)
	}
	d.open, d.items, d.proposed = batch{}, 0, append(d.proposed, d.open)
	d.proposedAt = time.Now()
	e.proposeLazily(&command, op{done: func(*state.Result) { d.proposed = slices.Delete(d.proposed, 0, 1) }})
}

// batches returns those that the state does not have yet, oldest first.
func (d *discards) batches() []batch { return append(slices.Clip(d.proposed), d.open) }

// tallyOf returns all that has been counted at a source, and reports whether anything has.
func (e *Engine) tallyOf(at source) (tally state.Tally, counted bool) {
	if log := at.vhost.DiscardLog(at.Source); log != nil {
		tally.Add(&log.Tally)
	}
	for _, b := range e.discards.batches() {
		if note := b[at]; note != nil {
			tally.Add(&note.Tally)
		}
	}
	return tally, len(tally.Discards)+len(tally.Faults) > 0
}

// totalTally is that of the whole cluster.
func (e *Engine) totalTally() (tally state.Tally) {
	tally.Add(e.m.DiscardTotals())
	for _, b := range e.discards.batches() {
		for _, note := range b {
			tally.Add(&note.Tally)
		}
	}
	return tally
}

// recordsOf returns the latest discards at a source, oldest first.
func (e *Engine) recordsOf(at source) (records []state.Discard) {
	if log := at.vhost.DiscardLog(at.Source); log != nil {
		records = e.m.Discards(log)
	}
	for _, b := range e.discards.batches() {
		if note := b[at]; note != nil {
			records = append(records, note.Records...)
		}
	}
	return records[max(0, len(records)-state.DiscardsPerSource):]
}

// sources returns those at which anything has been counted, in the virtual hosts that wanted selects.
func (e *Engine) sources(wanted func(vhostName string) bool) map[source]struct{} {
	found := map[source]struct{}{}
	for name, v := range e.m.VHosts {
		if wanted(name) {
			for _, log := range v.DiscardLogs() {
				found[source{v, log.Source}] = struct{}{}
			}
		}
	}
	for _, b := range e.discards.batches() {
		for at := range b {
			if e.m.VHosts[at.vhost.Name] == at.vhost && wanted(at.vhost.Name) {
				found[at] = struct{}{}
			}
		}
	}
	return found
}

// shouldWarn counts a fault in routing, and reports whether it is time to log one again.
func (e *Engine) shouldWarn(at source, outcome exchange.Outcome) (count int64, ok bool) {
	d := &e.discards
	e.note(at).Tally.CountFaults(outcome, 1)
	last, _ := d.warnedAt.Get(warning{at, outcome})
	if time.Since(last) < warningInterval || !d.warnings.Allow() {
		return 0, false
	}
	d.warnedAt.Add(warning{at, outcome}, time.Now())
	tally, _ := e.tallyOf(at)
	return tally.Faults[outcome], true
}

func (e *Engine) warnOfUnroutable(at source, routingKey string) {
	tally := &e.note(at).Tally
	tally.UnroutableAt, tally.UnroutableKey = e.now(), routingKey
	if count, ok := e.shouldWarn(at, exchange.Unroutable); ok {
		e.config.Logger.Warn("unroutable message", "vhost", at.vhost.Name, "exchange", at.Name, "routing_key", routingKey, "count", count)
	}
}

func (v *vhost) warnOfAlternate(w exchange.Warning) {
	text := "missing alternate exchange"
	if w.Outcome == exchange.Loop {
		text = "loop of alternate exchanges"
	}
	if count, ok := v.e.shouldWarn(v.exchangeSource(w.Exchange), w.Outcome); ok {
		v.e.config.Logger.Warn(text, "vhost", v.Name, "exchange", w.Exchange, "alternate", w.Alternate, "count", count)
	}
}
