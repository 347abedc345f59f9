package leader

import (
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// An Account is one client's share of the log: what it has under way, and what it has yet to propose.
// The leader paces each account by itself, so that none can hold up another.
type Account struct {
	// User is who the journal says has consumed a message.
	User []byte
	// OnDecided is called when Undecided has become false.
	OnDecided func()

	lastOp      uint64 // the latest that it waits for
	lastRequest uint64 // the latest of those that is not just acks
	// pending is the cost of what it has proposed and of what waits, and waiting that of the second alone.
	pending, waiting state.Cost
	steps            int           // that wait
	undecided        int           // see BeginOutcome
	routing          int64         // of its dead letters since it last had to wait, as records
	turnedAway       []*turnedAway // oldest first

	share     *share     // of its virtual host, and nil for one of the broker's own
	sinceTurn state.Cost // what it has proposed since it last waited for that
}

// AddWaiting counts steps that the account has yet to take, with their cost. Negative figures take them out again.
func (a *Account) AddWaiting(steps int, cost state.Cost) {
	a.steps += steps
	a.pending, a.waiting = a.pending.Plus(cost), a.waiting.Plus(cost)
}

// HasWaiting reports whether any step does.
func (a *Account) HasWaiting() bool { return a.steps > 0 }

// BeginOutcome holds the account's later publishes and synchronous methods back until EndOutcome,
// because the command for something that it said of a delivery is yet to be proposed. A client that
// rejects a message and publishes it again must not find that it is a duplicate. a may be nil.
func (a *Account) BeginOutcome() {
	if a != nil {
		a.undecided++
		a.steps++
	}
}

// EndOutcome ends a BeginOutcome.
func (a *Account) EndOutcome() {
	if a == nil {
		return
	}
	a.undecided--
	a.steps--
	if a.undecided == 0 {
		a.OnDecided()
	}
}

// Undecided reports whether a BeginOutcome lasts.
func (a *Account) Undecided() bool { return a.undecided > 0 }

// Rest says that the account has waited, so the routing that it has caused no longer counts against it.
func (a *Account) Rest() { a.routing = 0 }

// IsIdle reports whether all that the account has proposed has applied.
func (l *Leader) IsIdle(a *Account) bool { return a.lastOp <= l.proposals.completed }

// AwaitIdle waits for the account's requests, with all that they lead to, and then for its acks so far.
func (l *Leader) AwaitIdle(a *Account) error {
	l.flush()
	if err := l.Await(func() bool { return a.steps == 0 && a.lastRequest <= l.proposals.completed }); err != nil {
		return err
	}
	last := a.lastOp
	return l.Await(func() bool { return last <= l.proposals.completed })
}

// HasRoom reports whether the account may propose more.
func (l *Leader) HasRoom(a *Account) bool {
	return a.pending == state.Cost{} || a.pending.Below(accountLimit) && !l.crowded()
}

// HasRoomToSettle is kinder than HasRoom, since consumers are what ends a crowd.
func (l *Leader) HasRoomToSettle(a *Account) bool {
	own := a.pending.Minus(a.waiting)
	if p := &l.proposals; p.takenBy == a {
		own = own.Plus(p.takes.Removals)
	}
	if a.routing >= bulkLimit.Records {
		return false
	}
	if l.State.Congested() { // and what journals or failures write would add to that
		return own.Below(state.Cost{Records: lightLimit.Records, Bytes: lightLimit.Bytes / 8})
	}
	return own.Below(lightLimit) || own.Below(accountLimit) && !l.crowded()
}

// JoinLineFor calls resume when the account's turn for heavy work comes. Until then it uses up the account's room, so that nothing more piles up behind it.
func (l *Leader) JoinLineFor(a *Account, resume func()) {
	a.AddWaiting(1, accountLimit)
	l.joinLine(func() {
		a.AddWaiting(-1, accountLimit.Negated())
		resume()
	})
}
