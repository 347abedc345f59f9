package leader

import (
	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

const (
	// maxCopies bounds the places in queues that one command fills, which is what takes most of its time.
	maxCopies = 120_000
	// maxCommitSteps bounds the routing of one transaction, all of which is done in one hold of the lock.
	maxCommitSteps = 4_000_000
)

// A Bill adds up a change while it is staged, so that one which costs too much is given up early.
type Bill struct {
	Cost state.Cost
	// copies counts each message once for each of its queues, and more for what else makes it slow.
	copies int64
	// steps counts those of routing.
	steps int
	// number tells it from all other bills.
	number uint64
}

// NewBill returns an empty one.
func (l *Leader) NewBill() Bill {
	l.pacing.lastBill++
	return Bill{number: l.pacing.lastBill}
}

// What the first message for a queue, each message, and each body in a pack count as, in copies.
const (
	queueCopies   = 4
	messageCopies = 2
	blobCopies    = 4
)

// AddRouting charges for routing a message, whether or not it goes anywhere.
func (b *Bill) AddRouting(steps int) error {
	b.steps += steps
	if b.steps > maxCommitSteps {
		return refusal.Errorf(refusal.Invalid,
			"matching these messages with the bindings takes more than the limit of %d steps for one commit: "+
				"send fewer messages at a time, or use simpler patterns", maxCommitSteps)
	}
	return nil
}

// AddQueue charges for a queue that a Put goes to, unless an earlier one has.
func (b *Bill) AddQueue(q *Queue) {
	if q.lastBill != b.number {
		q.lastBill = b.number
		b.copies += queueCopies
		b.Cost.Bytes += q.SummaryCost().Bytes
	}
}

// Add charges for a Put, after its queues, and refuses it if the change is then too costly.
func (b *Bill) Add(put *state.Put, newBlob bool) error {
	b.Cost = b.Cost.Plus(put.Cost())
	b.copies += messageCopies + int64(len(put.Targets)) + put.HeaderReads()
	if newBlob {
		b.copies += blobCopies
	}
	if b.copies > maxCopies {
		return refusal.Errorf(refusal.Invalid,
			"too much for one commit, whose limit is %d copies. A message counts once for each of its queues and %d more, "+
				"a large body %d more, and each different queue %d. In a stream or a queue with groups, each %d bytes of headers count once more: "+
				"send fewer messages at a time, or to fewer queues",
			maxCopies, messageCopies, blobCopies, queueCopies, queue.HeaderBytesPerRecord)
	}
	return tooCostly(b.Cost)
}

// Previews adds up the routing that is done only to learn whether the publishes of one commit must wait.
type Previews struct{ steps, copies int }

// Add adds one.
func (p *Previews) Add(routed *exchange.Result) {
	p.steps += routed.Work
	p.copies += len(routed.Queues)
}

// OverLimit reports whether the commit is sure to be refused. Each publish is previewed at most twice.
func (p *Previews) OverLimit() bool { return p.steps > 2*maxCommitSteps || p.copies > 2*maxCopies }
