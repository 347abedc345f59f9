package engine

import (
	"cmp"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

const (
	// maxCommandBytes is what one entry of the log can hold.
	maxCommandBytes = 60 << 20
	// lazyCommit is how long acks may wait for a publish to share an entry with. No one waits for
	// them, and an entry of their own would hold up the next publish for a whole fsync.
	lazyCommit = 5 * time.Millisecond
)

// An op is something that happens when a command has applied.
type op struct {
	session *Session   // that waits for it, or nil
	cost    state.Cost // of the command, and zero if the op only keeps its turn
	// bulk marks a command that has come through the line.
	bulk bool
	done func(*state.Result)
	// acks marks a command that only records what was consumed. A no-ack consumer makes them without end.
	acks bool

	// For a plain publish, which needs no closure.
	channel *Channel
	number  uint64
}

// proposals is the queue of commands between the engine and the state.
type proposals struct {
	log      Log
	progress *sync.Cond // signalled after each entry, and whenever else a wait may be over
	stopped  bool

	pending             []op // oldest first, from head on
	head                int
	proposed, completed uint64 // count ops
	encoded             []byte

	uncommitted, urgent, lazyArmed bool
	lazy                           *time.Timer

	// takes gathers acks and drops, so that a burst of them is one command.
	takes   state.Change
	takenBy *Session
}

func (e *Engine) initProposals(log Log) {
	p := &e.proposals
	p.log, p.progress = log, sync.NewCond(e.m)
	p.lazy = time.AfterFunc(time.Hour, func() {
		e.m.Lock()
		defer e.m.Unlock()
		p.lazyArmed, p.urgent = false, true
		e.commit()
	})
	p.lazy.Stop()
}

// propose sends c to the log, and does o when it has applied.
func (e *Engine) propose(c state.Command, o op) {
	e.proposeLazily(c, o)
	e.proposals.urgent = true
}

// proposeLazily is propose for a command that no one is waiting for.
func (e *Engine) proposeLazily(c state.Command, o op) {
	e.proposeTakes()
	if remove, ok := c.(*state.Remove); ok {
		remove.SetBudget(e.m)
		o = e.markDoomed(remove, o)
	}
	e.append(c, o)
}

func (e *Engine) append(c state.Command, o op) {
	p := &e.proposals
	if p.stopped || e.m.Err() != nil { // what was read from a damaged file must not reach the log
		return
	}
	p.encoded = state.AppendCommand(p.encoded[:0], c, e.now())
	o.cost = e.costOf(c, len(p.encoded))
	o.cost.Records = max(o.cost.Records, 1)
	if err := cmp.Or(tooCostly(o.cost), tooLong(len(p.encoded))); err != nil {
		p.encoded = nil
		e.after(o.session, func() { o.finish(&state.Result{Err: err}) })
		return
	}
	p.log.Append(p.encoded)
	if cap(p.encoded) > 1<<20 {
		p.encoded = nil
	}
	p.uncommitted = true
	e.push(o)
}

func tooLong(commandBytes int) error {
	if commandBytes <= maxCommandBytes {
		return nil
	}
	return refusal.Errorf(refusal.Invalid, "the change takes %d bytes, and the limit for one is %d: make it in parts", commandBytes, maxCommandBytes)
}

func (e *Engine) push(o op) {
	p := &e.proposals
	if p.head > len(p.pending)/2 {
		n := copy(p.pending, p.pending[p.head:])
		clear(p.pending[n:])
		p.pending, p.head = p.pending[:n], 0
	}
	p.pending = append(p.pending, o)
	p.proposed++
	e.pacing.pending = e.pacing.pending.Plus(o.cost)
	if o.bulk {
		e.pacing.bulk = e.pacing.bulk.Plus(o.cost)
	}
	if o.session != nil {
		o.session.lastOp = p.proposed
		if !o.acks {
			o.session.lastRequest = p.proposed
		}
		o.session.pending = o.session.pending.Plus(o.cost)
	}
}

// after runs then once all that the session has proposed has applied.
func (e *Engine) after(s *Session, then func()) {
	if s == nil || s.lastOp <= e.proposals.completed {
		then()
		return
	}
	e.proposals.urgent = true
	e.push(op{session: s, done: func(*state.Result) { then() }})
}

// complete finishes the oldest command's op, and those behind it that only kept their turn.
func (e *Engine) complete(result *state.Result) {
	p := &e.proposals
	for first := true; p.head < len(p.pending) && (first || p.pending[p.head].cost == state.Cost{}); first = false {
		o := p.pending[p.head]
		p.pending[p.head] = op{}
		p.head++
		p.completed++
		if first && !o.cost.Covers(result.Spent) {
			e.config.Logger.Error("a command cost more than was stated for it: please report this", "stated", o.cost, "spent", result.Spent)
		}
		e.pacing.pending = e.pacing.pending.Minus(o.cost)
		if o.bulk {
			e.endBulk(o.cost, result.Spent)
		}
		if o.session != nil {
			o.session.pending = o.session.pending.Minus(o.cost)
		}
		o.finish(result)
	}
}

func (o op) finish(result *state.Result) {
	if o.done != nil {
		o.done(result)
	} else if o.channel != nil {
		o.channel.published(o.number, result, nil)
	}
}

// take has a held message removed from its queue, as consumed or as discarded.
func (e *Engine) take(q *liveQueue, position queue.Position, how exit) {
	p := &e.proposals
	if how.consumer != p.takenBy {
		e.proposeTakes()
	}
	p.takenBy = how.consumer
	q.addTake(&p.takes, position, how)
	q.markLeaving(position, true)
}

func (e *Engine) proposeTakes() {
	if p := &e.proposals; len(p.takes.Takes) > 0 {
		e.append(&p.takes, op{session: p.takenBy, acks: true, bulk: p.takenBy == nil})
		p.takes.Reset()
	}
}

// commit asks for an entry: at once if someone is waiting, and else soon.
func (e *Engine) commit() {
	e.proposeTakes()
	switch p := &e.proposals; {
	case p.stopped || !p.uncommitted:
		p.urgent = false
	case p.urgent:
		if p.lazyArmed {
			p.lazy.Stop()
		}
		p.uncommitted, p.urgent, p.lazyArmed = false, false, false
		p.log.Commit()
	case !p.lazyArmed:
		p.lazyArmed = true
		p.lazy.Reset(lazyCommit)
	}
}

// await lets the lock go until done is true. The state may be quite different afterwards.
func (e *Engine) await(done func() bool) error {
	for !e.stopped() && !done() {
		e.proposals.urgent = true
		e.flush()
		if !e.stopped() && !done() {
			e.proposals.progress.Wait()
		}
	}
	if e.stopped() {
		return ErrStopped
	}
	return nil
}

// awaitProposals waits for all that has been proposed so far.
func (e *Engine) awaitProposals() error {
	e.flush()
	last := e.proposals.proposed
	return e.await(func() bool { return e.proposals.completed >= last })
}

// execute proposes c and waits for its result's count and error. Many definitions are added or removed in slices.
func (e *Engine) execute(c state.Command) (count int64, err error) {
	switch c := c.(type) {
	case *state.Remove:
		return e.remove(c)
	case *state.Define:
		return 0, e.define(c)
	}
	return e.executeInTurn(c)
}

// executeInTurn has a heavy command wait its turn, so apply must check again whatever that relies on.
func (e *Engine) executeInTurn(c state.Command) (count int64, err error) {
	return e.awaitResult(c, !e.costOf(c, 0).Below(lightLimit))
}

func (e *Engine) awaitResult(c state.Command, inLine bool) (count int64, err error) {
	applied := false
	propose := func() {
		e.propose(c, op{bulk: inLine, done: func(r *state.Result) { applied, count, err = true, r.Count, r.Err }})
	}
	if inLine {
		e.inLine(propose)
	} else {
		propose()
	}
	if stopped := e.await(func() bool { return applied }); !applied {
		return 0, stopped
	}
	return count, err
}
