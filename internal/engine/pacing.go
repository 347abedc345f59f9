package engine

import (
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// The log applies in order, so each client waits for all that was proposed before its own command.
// Pacing keeps that short, and bounds memory and disk, by the cost of commands and not by their size:
//
//   - A session proposes light commands at once, and is then not read until it has room again.
//   - Heavy commands, and the broker's own bulk work, first wait their turn in one line. It lets
//     about one slice of work into the log at a time, so light commands pass between the slices.
//   - What must be atomic and costs more than maxCost is refused.

var (
	// A session waits while this much is proposed and not applied: of its own, or of everyone's.
	sessionLimit = state.Cost{Records: 16 << 10, Bytes: 2 << 20}
	totalLimit   = state.Cost{Records: 48 << 10, Bytes: 8 << 20}
	// lightLimit is what a command may cost without waiting in line, and what sessions may have pending while any does.
	lightLimit = state.Cost{Records: 1 << 10, Bytes: 1 << 20}
	// bulkLimit is what the line lets through at a time.
	bulkLimit = state.Cost{Records: 3 << 10, Bytes: 1 << 20}
	// maxCost leaves room for 1,000 messages to 100 queues, even if those expire, are deferred or are deduplicated.
	maxCost = state.Cost{Records: 320_000, Bytes: 56 << 20}
)

// maxCopies bounds the places in queues that one command fills, which is what takes most of its time.
const maxCopies = 120_000

const (
	// maxCommitSteps bounds the routing of one transaction, all of which is done in one hold of the lock.
	maxCommitSteps = 4_000_000
	// stepsPerRecord is how many steps of routing take about as long as writing a record.
	stepsPerRecord = 64
)

// pacing is what the engine knows of the work under way.
type pacing struct {
	pending, bulk state.Cost // proposed and not applied: all of it, and what came through the line
	// routing is the work of routing since the line last moved, as records. It leaves no trace in a command's cost.
	routing   int64
	previewed previews // since mustWaitForAny began
	// line holds what waits for its turn. Each does what there is room for, and joins again if it has more.
	line    []func()
	serving bool
	// resting stops the line for a moment after a very heavy command, so that those who have waited for it go first.
	resting bool
	// postponing has the sessions with outcomes that wait for room.
	postponing []*Session
	disk       DiskRoom
	lastBill   uint64
	steps      int // of all paced walks
}

// DiskRoom is the free bytes of the node's fullest disk, and the limit below which publishers are blocked.
// Its zero value is for a node with no disk.
type DiskRoom struct{ Free, Limit int64 }

// spare returns what may be written before only half of the limit is left, which is for acks and deletions.
func (d DiskRoom) spare() int64 {
	if d.Limit == 0 {
		return never
	}
	return d.Free - d.Limit/2
}

// mayUnshare reports whether the disk has room for the messages of a fan-out to get envelopes of their
// own, as each does that fails or is dead-lettered. That is the one way in which the broker's own work
// multiplies what is stored.
func (e *Engine) mayUnshare() bool { return 2*e.pacing.pending.Size() < e.pacing.disk.spare() }

func (e *Engine) lookAtDisk() {
	if e.config.DiskRoom != nil {
		e.pacing.disk = e.config.DiskRoom()
	}
}

// crowded reports whether a session that has commands under way should add no more.
func (e *Engine) crowded() bool {
	p, limit := &e.pacing, totalLimit
	if len(p.line) > 0 {
		limit = lightLimit
	}
	// The alarm sees only what has been applied. The rest will be written twice, to the log and to the state.
	return !p.pending.Below(limit) || p.pending.Size() > p.disk.spare()/8 || e.m.Congested()
}

// hasRoom reports whether the session may be read further.
func (s *Session) hasRoom() bool {
	return s.pending == state.Cost{} || s.pending.Below(sessionLimit) && !s.e.crowded()
}

func (s *Session) awaitRoom() error {
	if s.hasRoom() {
		return nil
	}
	defer s.limitWaitBehindUploads()()
	return s.e.await(s.hasRoom)
}

// hasRoomToSettle is kinder than hasRoom, since consumers are what ends a crowd.
func (s *Session) hasRoomToSettle() bool {
	own := s.pending.Minus(s.waitingCost)
	if p := &s.e.proposals; p.takenBy == s {
		own = own.Plus(p.takes.Removals)
	}
	if s.routing >= bulkLimit.Records || s.handedBack >= maxHandedBack {
		return false
	}
	if s.e.m.Congested() { // and what journals or failures write would add to that
		return own.Below(state.Cost{Records: lightLimit.Records, Bytes: lightLimit.Bytes / 8})
	}
	return own.Below(lightLimit) || own.Below(sessionLimit) && !s.e.crowded()
}

func (e *Engine) hasBulkRoom() bool {
	bulk := e.pacing.bulk
	if p := &e.proposals; p.takenBy == nil {
		bulk = bulk.Plus(p.takes.Removals)
	}
	return bulk.Below(bulkLimit) && e.pacing.routing < bulkLimit.Records && !e.pacing.resting && !e.m.AwaitsCheckpoint()
}

// lastRouting returns the work of the latest routing, as records. For most messages that is none.
func (e *Engine) lastRouting() int64 { return int64(e.routed.Work / stepsPerRecord) }

// chargeRouting adds the latest routing to an account. Routing may propose nothing, so a tick must clear one that is full.
func (e *Engine) chargeRouting(account *int64) {
	*account += e.lastRouting()
	if *account >= bulkLimit.Records {
		e.wakeTimers()
	}
}

// hasTurn reports whether heavy work may be proposed now. If not, the caller may joinLine.
func (e *Engine) hasTurn() bool {
	return (e.pacing.serving || len(e.pacing.line) == 0) && e.hasBulkRoom()
}

func (e *Engine) joinLine(resume func()) {
	e.pacing.line = append(e.pacing.line, resume)
	e.proposals.urgent = true
}

// inLine runs work now or when its turn comes.
func (e *Engine) inLine(work func()) {
	if e.hasTurn() {
		work()
	} else {
		e.joinLine(work)
	}
}

// endBulk is called as a command that has come through the line completes.
func (e *Engine) endBulk(cost state.Cost, spent state.Spent) {
	const veryHeavy, rest = 8 << 10, 5 * time.Millisecond
	p := &e.pacing
	p.bulk = p.bulk.Minus(cost)
	if spent.Records < veryHeavy || p.resting {
		return
	}
	p.resting = true
	time.AfterFunc(rest, func() {
		e.m.Lock()
		defer e.m.Unlock()
		p.resting = false
		e.wakeTimers()
	})
}

// resumeWork lets on what has waited for room.
func (e *Engine) resumeWork() {
	e.lookAtDisk()
	p := &e.pacing
	for _, s := range p.postponing {
		s.routing, s.handedBack = 0, 0
	}
	e.carryOutPostponed()
	p.routing = 0
	p.serving = true
	for turns := len(p.line); turns > 0 && e.hasBulkRoom(); turns-- {
		first := p.line[0]
		p.line[0], p.line = nil, p.line[1:]
		first()
	}
	p.serving = false
}

// costOf returns the most that applying c can cost, given its size in the log.
func (e *Engine) costOf(c state.Command, encodedBytes int) state.Cost {
	var cost state.Cost
	switch c := c.(type) {
	case *state.Change:
		return c.Cost()
	case *state.Withdraw:
		return state.WithdrawCost
	case *state.Tidy:
		return state.TidyCost
	case *state.Promote:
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
		cost = c.Cost(e.m)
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

// admitCost refuses a publish or a transaction that the disk has no room for. Light ones are left to the
// alarm, unless they come in spite of it.
func (e *Engine) admitCost(cost state.Cost) error {
	if cost.Below(lightLimit) && e.Alarm() == nil || 2*e.pacing.pending.Plus(cost).Size() <= e.pacing.disk.spare() {
		return nil
	}
	return ErrBlocked
}
