package leader

import (
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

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

// A Source is a queue or an exchange at which something happened, with its virtual host.
type Source struct {
	VHost *state.VHost
	state.Source
}

// Source returns the queue as one.
func (q *Queue) Source() Source { return Source{q.Host.VHost, state.Source{Name: q.Name}} }

// ExchangeSource returns the named exchange as one.
func (v *VHost) ExchangeSource(name string) Source {
	return Source{v.VHost, state.Source{Exchange: true, Name: name}}
}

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

type batch map[Source]*state.DiscardNote

type warning struct {
	source  Source
	outcome exchange.Outcome
}

func newDiscards() discards {
	d := discards{open: batch{}, warnings: rate.NewLimiter(10, 100)}
	d.warnedAt, _ = simplelru.NewLRU[warning, time.Time](warnedSources, nil) // fails only on a size below 1
	return d
}

// note returns the open batch's note on a source.
func (l *Leader) note(at Source) *state.DiscardNote {
	d := &l.discards
	if d.items >= maxBatchItems {
		l.commitDiscards()
	}
	note := d.open[at]
	if note == nil {
		note = &state.DiscardNote{VHost: at.VHost.Name, VHostID: at.VHost.ID, Source: at.Source}
		d.open[at] = note
		d.items++
	}
	return note
}

// Discard counts and records a message that has entered no queue.
func (l *Leader) Discard(reason state.DiscardReason, at Source, envelope *message.Envelope) {
	l.noteDiscard(at, state.NewDiscard(l.Now(), reason, envelope, l.nextArrival()))
}

// nextArrival is the place of a message that comes now, and enters no queue.
func (l *Leader) nextArrival() uint64 { return l.State.ArrivalAfter(l.proposals.puts) }

// CountFate notes what has become of a message that the exchange could not route, if it is no discard there.
func (v *VHost) CountFate(from string, fate exchange.Outcome) {
	v.l.note(v.ExchangeSource(from)).Tally.CountFaults(fate, 1)
}

func (l *Leader) noteDiscard(at Source, record state.Discard) {
	if record.Reason == state.Unroutable {
		l.Totals.Dropped++
	}
	note := l.note(at)
	note.Tally.CountDiscards(record.Reason, 1)
	if len(note.Records) == state.DiscardsPerSource {
		note.Records = note.Records[1:]
	} else {
		l.discards.items++
	}
	note.Records = append(note.Records, record)
}

// commitDiscardsIfDue keeps ticks that come early, for a queue's timer, from making a batch each.
func (l *Leader) commitDiscardsIfDue() {
	d := &l.discards
	if len(d.open) > 0 && len(d.proposed) == 0 && time.Since(d.proposedAt) >= batchInterval {
		l.commitDiscards()
	}
}

// commitDiscards proposes the open batch.
func (l *Leader) commitDiscards() {
	d := &l.discards
	if len(d.open) == 0 {
		return
	}
	var command state.NoteDiscards
	for _, note := range d.open {
		command.Notes = append(command.Notes, *note)
	}
	d.open, d.items, d.proposed = batch{}, 0, append(d.proposed, d.open)
	d.proposedAt = time.Now()
	l.proposeLazily(&command, Op{Done: func(*state.Result) { d.proposed = slices.Delete(d.proposed, 0, 1) }})
}

// batches returns those that the state does not have yet, oldest first.
func (d *discards) batches() []batch { return append(slices.Clip(d.proposed), d.open) }

// TallyOf returns all that has been counted at a source, and reports whether anything has.
func (l *Leader) TallyOf(at Source) (tally state.Tally, counted bool) {
	if log := at.VHost.DiscardLog(at.Source); log != nil {
		tally.Add(&log.Tally)
	}
	for _, b := range l.discards.batches() {
		if note := b[at]; note != nil {
			tally.Add(&note.Tally)
		}
	}
	return tally, len(tally.Discards)+len(tally.Faults) > 0
}

// TotalTally is that of the whole cluster.
func (l *Leader) TotalTally() (tally state.Tally) {
	tally.Add(l.State.DiscardTotals())
	for _, b := range l.discards.batches() {
		for _, note := range b {
			tally.Add(&note.Tally)
		}
	}
	return tally
}

// RecordsOf returns the latest discards at a source, oldest first.
func (l *Leader) RecordsOf(at Source) (records []state.Discard) {
	if log := at.VHost.DiscardLog(at.Source); log != nil {
		records = l.State.Discards(log)
	}
	for _, b := range l.discards.batches() {
		if note := b[at]; note != nil {
			records = append(records, note.Records...)
		}
	}
	return records[max(0, len(records)-state.DiscardsPerSource):]
}

// Sources returns those at which anything has been counted, in the virtual hosts that wanted selects.
func (l *Leader) Sources(wanted func(vhostName string) bool) map[Source]struct{} {
	found := map[Source]struct{}{}
	for name, v := range l.State.VHosts {
		if wanted(name) {
			for _, log := range v.DiscardLogs() {
				found[Source{v, log.Source}] = struct{}{}
			}
		}
	}
	for _, b := range l.discards.batches() {
		for at := range b {
			if l.State.VHosts[at.VHost.Name] == at.VHost && wanted(at.VHost.Name) {
				found[at] = struct{}{}
			}
		}
	}
	return found
}

// shouldWarn counts a fault in routing, and reports whether it is time to log one again.
func (l *Leader) shouldWarn(at Source, outcome exchange.Outcome) (count int64, ok bool) {
	d := &l.discards
	l.note(at).Tally.CountFaults(outcome, 1)
	last, _ := d.warnedAt.Get(warning{at, outcome})
	if time.Since(last) < warningInterval || !d.warnings.Allow() {
		return 0, false
	}
	d.warnedAt.Add(warning{at, outcome}, time.Now())
	tally, _ := l.TallyOf(at)
	return tally.Faults[outcome], true
}

func (l *Leader) warnOfUnroutable(at Source, routingKey string) {
	tally := &l.note(at).Tally
	tally.UnroutableAt, tally.UnroutableKey = l.Now(), routingKey
	if count, ok := l.shouldWarn(at, exchange.Unroutable); ok {
		l.Config.Logger.Warn("unroutable message", "vhost", at.VHost.Name, "exchange", at.Name, "routing_key", routingKey, "count", count)
	}
}

func (v *VHost) warnOfAlternate(w exchange.Warning) {
	text := "missing alternate exchange"
	if w.Outcome == exchange.Loop {
		text = "loop of alternate exchanges"
	}
	if count, ok := v.l.shouldWarn(v.ExchangeSource(w.Exchange), w.Outcome); ok {
		v.l.Config.Logger.Warn(text, "vhost", v.Name, "exchange", w.Exchange, "alternate", w.Alternate, "count", count)
	}
}
