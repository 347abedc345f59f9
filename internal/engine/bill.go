package engine

import (
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A bill adds up a change while it is staged, so that one which costs too much is given up early.
type bill struct {
	cost state.Cost
	// copies counts each message once for each of its queues, and more for what else makes it slow.
	copies int64
	// steps counts those of routing.
	steps int
	// number tells it from all other bills.
	number uint64
}

func (e *Engine) newBill() bill {
	e.pacing.lastBill++
	return bill{number: e.pacing.lastBill}
}

// What the first message for a queue, each message, and each body in a pack count as, in copies.
const (
	queueCopies   = 4
	messageCopies = 2
	blobCopies    = 4
)

// addRouting charges for routing a message, whether or not it goes anywhere.
func (b *bill) addRouting(steps int) error {
	b.steps += steps
	if b.steps > maxCommitSteps {
		return refusal.Errorf(refusal.Invalid,
			"matching these messages with the bindings takes more than the limit of %d steps for one commit: "+
				"send fewer messages at a time, or use simpler patterns", maxCommitSteps)
	}
	return nil
}

// addQueue charges for a queue that a Put goes to, unless an earlier one has.
func (b *bill) addQueue(q *liveQueue) {
	if q.lastBill != b.number {
		q.lastBill = b.number
		b.copies += queueCopies
		b.cost.Bytes += q.SummaryCost().Bytes
	}
}

// add charges for a Put, after its queues, and refuses it if the change is then too costly.
func (b *bill) add(put *state.Put, newBlob bool) error {
	b.cost = b.cost.Plus(put.Cost())
	b.copies += messageCopies + int64(len(put.Targets))
	if newBlob {
		b.copies += blobCopies
	}
	if b.copies > maxCopies {
		return refusal.Errorf(refusal.Invalid,
			"too much for one commit, whose limit is %d copies. A message counts once for each of its queues and %d more, "+
				"a large body %d more, and each different queue %d: send fewer messages at a time, or to fewer queues",
			maxCopies, messageCopies, blobCopies, queueCopies)
	}
	return tooCostly(b.cost)
}
