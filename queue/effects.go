package queue

import (
	"math"

	"github.com/cloakroom-mq/cloakroom/internal/message"
)

// Never is the time of what is not due at any.
const Never = math.MaxInt64

// An EffectKind is something that a queue asks its caller to do.
type EffectKind uint8

// The kinds. The messages of an effect are held. One that is to leave its queue stays held until [Queue.Taken].
const (
	// Nothing asks for nothing.
	Nothing EffectKind = iota
	// Deliver sends the Message to the Consumer, which has been charged for it.
	Deliver
	// Drop dead-letters the Message for the Reason, or discards it if it has nowhere to go.
	Drop
	// GiveUp dead-letters the Message as it is given, or parks it if it has nowhere to go.
	GiveUp
	// Park moves the Message, as it is given, to the error queue.
	Park
	// Defer replaces the Message with one that has its new envelope and attempts, and is due At.
	Defer
	// Rewrite stores the new envelope and attempts of the Message in its place. [Queue.Rewritten] follows.
	Rewrite
	// Promote makes a slice of the deferred messages due. [Queue.Promoted] follows.
	Promote
	// Offer stores Seq as the queue's offer, with the Record. [Queue.OfferStored] follows.
	Offer
	// Note is an Offer that no delivery waits for.
	Note
	// Expire deletes the queue, which has been unused for too long.
	Expire
	// Forsake deletes an auto-delete queue whose consumers have not come back.
	Forsake
	// Revoke tells the Consumer that it has lost its queue.
	Revoke
	// Reopen wakes the consumers of the Connection, which a trial no longer keeps to itself.
	Reopen
	// AwaitTurn has the queue tended again once it MayRemove.
	AwaitTurn
	// WakeAt has the queue tended again no later than At.
	WakeAt
	// Regroup makes the stored index of groups that of the settings, and links a slice of messages. [Queue.Regrouped] follows.
	Regroup
)

// An Effect is one thing to do. Its kind says which fields it has.
type Effect struct {
	Kind        EffectKind
	Redelivered bool
	Reason      message.Reason
	Consumer    *Consumer
	Connection  *Connection
	// Message's envelope may be the store's, and is then valid only as long as its transaction.
	Message Message
	// LinkBytes is what the Consumer has reserved for a delivery, which is made At.
	LinkBytes int
	At        int64
	Seq       uint64
	Record    *Record
}

// Conditions are what a queue must be told of the world outside it.
type Conditions struct {
	// Now is in Unix milliseconds.
	Now int64
	// MayRemove means that there is room in the log for the queue's own work: expiry, overflow and promotion.
	MayRemove bool
	// MayCopy means that the disk has room for the message of a fan-out to get an envelope of its own.
	MayCopy bool
	// Deleting means that the queue's removal is under way.
	Deleting bool
}

const (
	// maxEffects and maxDiscards end a round, so that the caller can carry it out and give new conditions.
	// A dead letter ends it at once, since only the caller knows what that costs.
	maxEffects  = 256
	maxDiscards = 64
	// diskRetryMillis is how soon to ask again whether the disk has room.
	diskRetryMillis = 200
)

// A round is one call of Tend or Get.
type round struct {
	*Queue
	Conditions
	effects  []Effect
	discards int
	// full means that the round has had to end before its work did.
	full bool
	wake int64
}

func (r *round) add(e Effect) {
	r.effects = append(r.effects, e)
	r.full = r.full || len(r.effects) >= maxEffects
}

func (r *round) wakeAt(at int64) { r.wake = min(r.wake, at) }

// hasTurn reports whether the queue may do its own work now. If not, it sees to it that it is asked again.
func (r *round) hasTurn() bool {
	if !r.MayRemove {
		r.add(Effect{Kind: AwaitTurn})
	}
	return r.MayRemove && !r.full
}

func (r *round) end() []Effect {
	if r.wake != Never {
		r.add(Effect{Kind: WakeAt, At: r.wake})
	}
	return r.effects
}
