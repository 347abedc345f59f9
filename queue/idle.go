package queue

const (
	// idleOfferMillis is how long an unused offer stands.
	idleOfferMillis = 1000
	// An auto-delete queue goes with its last consumer. Consumers that are lost with their node have not
	// left, so they get returnMillis to come back.
	returnMillis = 60_000
)

// Use says that a client has declared the queue, which puts off x-expires.
func (q *Queue) Use(now int64) { q.lastUsed = now }

// LastUsed returns the time from which x-expires counts.
func (q *Queue) LastUsed() int64 { return q.lastUsed }

// idle does what is due for a queue with no consumer: it withdraws the offer, and heeds x-expires.
func (r *round) idle() {
	if len(r.consumers)+r.getters > 0 || r.Deleting {
		return
	}
	if at := r.lastUsed + idleOfferMillis; at <= r.Now {
		r.effects = r.WithdrawOffer(r.effects)
	} else if r.canWithdrawOffer() {
		r.wakeAt(at)
	}
	if r.settings.Expires == None || r.stored.Deferred > 0 {
		return
	}
	if at := r.lastUsed + r.settings.Expires; at > r.Now {
		r.wakeAt(at)
		return
	}
	r.Deleting = true
	r.add(Effect{Kind: Expire})
}

// ExpectConsumers starts the wait of an auto-delete queue for the consumers that it has lost.
func (q *Queue) ExpectConsumers(now int64) { q.returnBy = now + returnMillis }

// ForsakeAfterDoubt is for one whose last consumer has left, unless an absent node turns out to have another.
func (q *Queue) ForsakeAfterDoubt(now int64) { q.returnBy = now }

// forsake ends that wait. Deferred messages keep the queue, as they do when its last consumer leaves.
func (r *round) forsake() {
	switch {
	case r.returnBy == 0:
	case r.returnBy > r.Now:
		r.wakeAt(r.returnBy)
	default:
		r.returnBy = 0
		if len(r.consumers) == 0 && r.stored.Deferred == 0 && !r.Deleting {
			r.add(Effect{Kind: Forsake})
		}
	}
}
