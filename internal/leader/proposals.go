package leader

import (
	"cmp"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

const (
	// maxCommandBytes is what one entry of the log can hold.
	maxCommandBytes = 60 << 20
	// lazyCommit is how long acks may wait for a publish to share an entry with. No one waits for
	// them, and an entry of their own would hold up the next publish for a whole fsync.
	lazyCommit = 5 * time.Millisecond
)

// An Op is what goes with a command: who waits for it, and what happens when it has applied.
type Op struct {
	Account *Account // that waits for it, or nil
	// Bulk marks a command that has come through the line.
	Bulk bool
	// InShare marks a publish, which counts towards the share of its account's virtual host.
	InShare bool
	Done    func(*state.Result)
	// Publisher, with its Number, stands in for Done in a plain publish, which so needs no closure.
	Publisher Publisher
	Number    uint64

	// acks marks a command that only records what was consumed. A no-ack consumer makes them without end.
	acks bool
	cost state.Cost // of the command, and zero if the op only keeps its turn
	puts int
}

// A Publisher is told what its numbered publishes have come to.
type Publisher interface {
	Published(number uint64, r *state.Result)
}

// proposals is the queue of commands between the leader and the state. The log applies them in order, so
// the oldest op that is pending belongs to the next result.
type proposals struct {
	log      Log
	progress *sync.Cond // signalled after each entry, and whenever else a wait may be over
	stopped  bool

	pending             []Op // oldest first, from head on
	head                int
	proposed, completed uint64 // count ops
	encoded             []byte
	puts                int // of the pending ops

	uncommitted, urgent, lazyArmed bool
	lazy                           *time.Timer

	// takes gathers acks and drops, so that a burst of them is one command.
	takes   state.Change
	takenBy *Account
}

func (l *Leader) initProposals(log Log) {
	p := &l.proposals
	p.log, p.progress = log, sync.NewCond(l.State)
	p.lazy = time.AfterFunc(time.Hour, func() { l.Always(func() { p.lazyArmed, p.urgent = false, true }) })
	p.lazy.Stop()
}

// Propose sends c to the log, and does o when it has applied.
func (l *Leader) Propose(c state.Command, o Op) {
	l.proposeLazily(c, o)
	l.Hurry()
}

// Hurry has the next flush commit even what no one seemed to be waiting for.
func (l *Leader) Hurry() { l.proposals.urgent = true }

// proposeLazily is Propose for a command that no one is waiting for.
func (l *Leader) proposeLazily(c state.Command, o Op) {
	l.proposeTakes()
	if remove, ok := c.(*state.Remove); ok {
		remove.SetBudget(l.State)
		o = l.markDeleting(remove, o)
	}
	l.append(c, o)
}

func (l *Leader) append(c state.Command, o Op) {
	p := &l.proposals
	if p.stopped || l.State.Err() != nil { // what was read from a damaged file must not reach the log
		return
	}
	p.encoded = state.AppendCommand(p.encoded[:0], c, l.Now())
	o.cost = l.costOf(c, len(p.encoded))
	o.cost.Records = max(o.cost.Records, 1)
	if err := cmp.Or(tooCostly(o.cost), tooLong(len(p.encoded))); err != nil {
		p.encoded = nil
		l.After(o.Account, func() { o.finish(&state.Result{Err: err}) })
		return
	}
	p.log.Append(p.encoded)
	if cap(p.encoded) > 1<<20 {
		p.encoded = nil
	}
	if change, ok := c.(*state.Change); ok {
		o.puts = len(change.Puts)
		p.puts += o.puts
	}
	p.uncommitted = true
	l.push(o)
}

func tooLong(commandBytes int) error {
	if commandBytes <= maxCommandBytes {
		return nil
	}
	return refusal.Errorf(refusal.Invalid, "the change takes %d bytes, and the limit for one is %d: make it in parts", commandBytes, maxCommandBytes)
}

func (l *Leader) push(o Op) {
	p := &l.proposals
	if p.head > len(p.pending)/2 {
		n := copy(p.pending, p.pending[p.head:])
		clear(p.pending[n:])
		p.pending, p.head = p.pending[:n], 0
	}
	p.pending = append(p.pending, o)
	p.proposed++
	l.pacing.pending = l.pacing.pending.Plus(o.cost)
	if o.Bulk {
		l.pacing.bulk = l.pacing.bulk.Plus(o.cost)
	}
	if a := o.Account; a != nil {
		a.lastOp, a.pending = p.proposed, a.pending.Plus(o.cost)
		if !o.acks {
			a.lastRequest = p.proposed
		}
		if o.InShare {
			a.share.pending, a.sinceTurn = a.share.pending.Plus(o.cost), a.sinceTurn.Plus(o.cost)
		}
	}
}

// After runs then once all that the account has proposed has applied.
func (l *Leader) After(a *Account, then func()) {
	if a == nil || l.IsIdle(a) {
		then()
		return
	}
	l.Hurry()
	l.push(Op{Account: a, Done: func(*state.Result) { then() }})
}

// AfterAll runs then once all that anyone has proposed has applied, and hurries none of it.
func (l *Leader) AfterAll(then func()) {
	l.proposeTakes()
	if l.proposals.completed == l.proposals.proposed {
		then()
		return
	}
	l.push(Op{Done: func(*state.Result) { then() }})
}

// complete finishes the oldest command's op, and those behind it that only kept their turn.
func (l *Leader) complete(result *state.Result) {
	p := &l.proposals
	for first := true; p.head < len(p.pending) && (first || p.pending[p.head].cost == state.Cost{}); first = false {
		o := p.pending[p.head]
		p.pending[p.head] = Op{}
		p.head++
		p.completed++
		p.puts -= o.puts
		if first && !o.cost.Covers(result.Spent) {
			l.Config.Logger.Error("a command cost more than was stated for it: please report this", "stated", o.cost, "spent", result.Spent)
		}
		l.pacing.pending = l.pacing.pending.Minus(o.cost)
		if o.Bulk {
			l.endBulk(o.cost, result.Spent)
		}
		if a := o.Account; a != nil {
			a.pending = a.pending.Minus(o.cost)
			if o.InShare {
				a.share.pending = a.share.pending.Minus(o.cost)
				a.share.callNext()
			}
		}
		o.finish(result)
	}
}

func (o Op) finish(result *state.Result) {
	if o.Done != nil {
		o.Done(result)
	} else if o.Publisher != nil {
		o.Publisher.Published(o.Number, result)
	}
}

func (l *Leader) proposeTakes() {
	if p := &l.proposals; len(p.takes.Takes) > 0 {
		l.append(&p.takes, Op{Account: p.takenBy, acks: true, Bulk: p.takenBy == nil})
		p.takes.Reset()
	}
}

// commit asks for an entry: at once if someone is waiting, and else soon.
func (l *Leader) commit() {
	l.proposeTakes()
	switch p := &l.proposals; {
	case p.stopped || !p.uncommitted:
		p.urgent = false
	case p.urgent:
		if p.lazyArmed {
			p.lazy.Stop()
		}
		p.uncommitted, p.urgent, p.lazyArmed = false, false, false
		l.fairness.noteCommit(p)
		p.log.Commit()
	case !p.lazyArmed:
		p.lazyArmed = true
		p.lazy.Reset(lazyCommit)
	}
}

// AwaitProposals waits for all that has been proposed so far.
func (l *Leader) AwaitProposals() error {
	l.flush()
	last := l.proposals.proposed
	return l.Await(func() bool { return l.proposals.completed >= last })
}

// AwaitCommit proposes c and waits for its result's count and error. Many definitions are added or removed in slices.
func (l *Leader) AwaitCommit(c state.Command) (count int64, err error) {
	switch c := c.(type) {
	case *state.Remove:
		return l.awaitRemoval(c)
	case *state.Define:
		return 0, l.awaitDefinition(c)
	}
	return l.awaitInTurn(c)
}

// AwaitConsequences waits for all that a change to the definitions has led to.
func (l *Leader) AwaitConsequences() error {
	if err := l.Await(func() bool { return len(l.stale) == 0 }); err != nil {
		return err
	}
	return l.AwaitProposals()
}

// awaitInTurn has a heavy command wait its turn, so apply must check again whatever that relies on.
func (l *Leader) awaitInTurn(c state.Command) (count int64, err error) {
	return l.awaitResult(c, !l.costOf(c, 0).Below(lightLimit))
}

func (l *Leader) awaitResult(c state.Command, inLine bool) (count int64, err error) {
	applied := false
	propose := func() {
		l.Propose(c, Op{Bulk: inLine, Done: func(r *state.Result) { applied, count, err = true, r.Count, r.Err }})
	}
	if inLine {
		l.inLine(propose)
	} else {
		propose()
	}
	if stopped := l.Await(func() bool { return applied }); !applied {
		return 0, stopped
	}
	return count, err
}
