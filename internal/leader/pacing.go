package leader

import (
	"time"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// The log applies in order, so each client waits for all that was proposed before its own command.
// Pacing keeps that short, and bounds memory and disk, by the cost of commands and not by their size:
//
//   - An account proposes light commands at once, and its client is then not read until it has room again.
//   - Heavy commands, and the broker's own bulk work, first wait their turn in one line. It lets
//     about one slice of work into the log at a time, so light commands pass between the slices.
//   - What must be atomic and costs more than maxCost is refused.
var (
	// An account waits while this much is proposed and not applied: of its own, or of everyone's.
	accountLimit = state.Cost{Records: 16 << 10, Bytes: 2 << 20}
	totalLimit   = state.Cost{Records: 48 << 10, Bytes: 8 << 20}
	// lightLimit is what a command may cost without waiting in line, and what accounts may have pending while any does.
	lightLimit = state.Cost{Records: 1 << 10, Bytes: 1 << 20}
	// bulkLimit is what the line lets through at a time.
	bulkLimit = state.Cost{Records: 3 << 10, Bytes: 1 << 20}
	// maxCost leaves room for 1,000 messages to 100 queues, even if those expire, are deferred or are deduplicated.
	maxCost = state.Cost{Records: 320_000, Bytes: 56 << 20}
)

// IsLight reports whether a command of this cost may be proposed without waiting in line.
func IsLight(cost state.Cost) bool { return cost.Below(lightLimit) }

// stepsPerRecord is how many steps of routing take about as long as writing a record.
const stepsPerRecord = 64

// RoutingCost returns the work of routing a message. For most that is none.
func RoutingCost(routed *exchange.Result) state.Cost {
	return state.Cost{Records: int64(routed.Work / stepsPerRecord)}
}

// pacing is what the leader knows of the work under way.
type pacing struct {
	pending, bulk state.Cost // proposed and not applied: all of it, and what came through the line
	// routing is the work of routing since the line last moved, as records. It leaves no trace in a command's cost.
	routing int64
	// line holds what waits for its turn. Each does what there is room for, and joins again if it has more.
	line    []func()
	serving bool
	// resting stops the line for a moment after a very heavy command, so that those who have waited for it go first.
	resting  bool
	disk     DiskRoom
	lastBill uint64
	steps    int // of all paced walks
}

// DiskRoom is the free bytes of the node's fullest disk, and the limit below which publishers are blocked.
// Its zero value is for a node with no disk.
type DiskRoom struct{ Free, Limit int64 }

// spare returns what may be written before only half of the limit is left, which is for acks and deletions.
func (d DiskRoom) spare() int64 {
	if d.Limit == 0 {
		return queue.Never
	}
	return d.Free - d.Limit/2
}

// MayCopy reports whether the disk has room for the messages of a fan-out to get envelopes of their
// own, as each does that fails or is dead-lettered. That is the one way in which the broker's own work
// multiplies what is stored.
func (l *Leader) MayCopy() bool { return 2*l.pacing.pending.Size() < l.pacing.disk.spare() }

func (l *Leader) lookAtDisk() {
	if l.Config.DiskRoom != nil {
		l.pacing.disk = l.Config.DiskRoom()
	}
}

// crowded reports whether an account that has commands under way should add no more.
func (l *Leader) crowded() bool {
	p, limit := &l.pacing, totalLimit
	if len(p.line) > 0 {
		limit = lightLimit
	}
	// The alarm sees only what has been applied. The rest will be written twice, to the log and to the state.
	return !p.pending.Below(limit) || p.pending.Size() > p.disk.spare()/8 || l.State.Congested()
}

func (l *Leader) hasBulkRoom() bool {
	bulk := l.pacing.bulk
	if p := &l.proposals; p.takenBy == nil {
		bulk = bulk.Plus(p.takes.Removals)
	}
	return bulk.Below(bulkLimit) && l.pacing.routing < bulkLimit.Records && !l.pacing.resting && !l.State.AwaitsCheckpoint()
}

// chargeRouting adds the latest routing to a sum. Routing may propose nothing, so a tick must clear one that is full.
func (l *Leader) chargeRouting(sum *int64) {
	*sum += RoutingCost(&l.routed).Records
	if *sum >= bulkLimit.Records {
		l.TickSoon()
	}
}

// HasTurn reports whether heavy work may be proposed now.
func (l *Leader) HasTurn() bool {
	return (l.pacing.serving || len(l.pacing.line) == 0) && l.hasBulkRoom()
}

func (l *Leader) joinLine(resume func()) {
	l.pacing.line = append(l.pacing.line, resume)
	l.proposals.urgent = true
}

// inLine runs work now or when its turn comes.
func (l *Leader) inLine(work func()) {
	if l.HasTurn() {
		work()
	} else {
		l.joinLine(work)
	}
}

// endBulk is called as a command that has come through the line completes.
func (l *Leader) endBulk(cost state.Cost, spent state.Spent) {
	const veryHeavy, rest = 8 << 10, 5 * time.Millisecond
	p := &l.pacing
	p.bulk = p.bulk.Minus(cost)
	if spent.Records < veryHeavy || p.resting {
		return
	}
	p.resting = true
	time.AfterFunc(rest, func() {
		l.Always(func() { p.resting = false })
		l.TickSoon()
	})
}

// resumeWork lets on what has waited for room.
func (l *Leader) resumeWork() {
	l.lookAtDisk()
	l.clients.MakeWay()
	p := &l.pacing
	p.routing, p.serving = 0, true
	for turns := len(p.line); turns > 0 && l.hasBulkRoom(); turns-- {
		first := p.line[0]
		p.line[0], p.line = nil, p.line[1:]
		first()
	}
	p.serving = false
}

// costOf returns the most that applying c can cost, given its size in the log.
func (l *Leader) costOf(c state.Command, encodedBytes int) state.Cost {
	var cost state.Cost
	switch c := c.(type) {
	case *state.Change:
		return c.Cost()
	case *state.Withdraw:
		return state.WithdrawCost
	case *state.Tick:
		return c.Cost()
	case *state.Bookmark:
		cost = c.Cost()
	case *state.Tidy:
		return state.TidyCost
	case *state.Promote:
		cost = c.Cost()
	case *state.Regroup:
		cost = c.Cost()
	case *state.TendJournal:
		cost = c.Cost()
	case *state.Import:
		cost = c.Cost()
	case *state.Purge:
		cost = c.Cost()
	case *state.NoteDiscards:
		cost = c.Cost()
	case *state.Define:
		cost = c.Cost()
	case *state.Remove:
		cost = c.Cost(l.State)
	case *state.Relocate:
		cost.Records = 5 * int64(len(c.Moves))
	default:
		cost.Records = 4
	}
	return cost.Plus(state.Cost{Bytes: int64(encodedBytes)})
}

func tooCostly(cost state.Cost) error {
	if cost.Below(maxCost) {
		return nil
	}
	return refusal.Errorf(refusal.Invalid,
		"the change would write %d records with %d bytes, and the limit for one is %d records and %d MiB: make it in parts",
		cost.Records, cost.Bytes, maxCost.Records, maxCost.Bytes>>20)
}

// AdmitCost refuses a publish or a transaction that the disk has no room for. Light ones are left to the
// alarm, unless they come in spite of it.
func (l *Leader) AdmitCost(cost state.Cost) error {
	if cost.Below(lightLimit) && l.Alarm() == nil || 2*l.pacing.pending.Plus(cost).Size() <= l.pacing.disk.spare() {
		return nil
	}
	return ErrBlocked
}
