package session

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A Drop is a publish that is accepted, and enters no queue.
type Drop struct {
	// Tag is its confirm number, or the delivery tag of its Finish, among whose publishes it has the Index.
	Tag   uint64
	Index int
	// Duplicate means that its queues have had its id. Otherwise it has no queue, or is a resend.
	Duplicate bool
}

// A DropOutlet is an Outlet that is told of each Drop, before the answer to its publish or its Finish.
type DropOutlet interface{ Dropped(Drop) }

func (ch *Channel) reportDrop(d Drop) {
	if outlet, ok := ch.outlet.(DropOutlet); ok && ch.err == nil && d.Tag != 0 {
		outlet.Dropped(d)
	}
}

// reportRepeat is for a publish whose command has applied.
func (ch *Channel) reportRepeat(number uint64, r *state.Result) {
	if duplicate := len(r.Duplicates) > 0 && len(r.Full) == 0; duplicate || r.Resent {
		ch.reportDrop(Drop{Tag: number, Duplicate: duplicate})
	}
}

// reportDrops is for a unit that has committed. Only its stored publishes have a Put.
func (ch *Channel) reportDrops(u *unit, fates []fate, duplicatePuts []int) {
	put := 0
	for i, f := range fates {
		duplicate := false
		if f == stored {
			_, duplicate = slices.BinarySearch(duplicatePuts, put)
			put++
		}
		if duplicate || f == dropped {
			ch.reportDrop(Drop{Tag: u.tag, Index: i, Duplicate: duplicate})
		}
	}
}
