package queue

import (
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/message"
)

// A Failure is why an attempt at a message did not succeed.
type Failure struct {
	Text string
	// Reported means that the consumer gave the text, so it is recorded on any queue. Permanent leaves no retry.
	Reported, Permanent bool

	// lost means that the consumer's connection was lost. It is shared if another message may be to
	// blame, and a cut if the client would not take the body.
	lost, shared, cut bool
}

// Fail records a failure of a held message, and then retries or parks it. asked is the consumer's own schedule.
func (q *Queue) Fail(p Position, f Failure, asked Retry, now time.Time) Effect {
	retry := q.settings.RetryFor(asked)
	tracked := f.Reported || retry.Tracked()
	switch {
	case tracked || f.cut:
	case f.shared:
		q.Requeue(p)
		return Effect{}
	default:
		return q.HandBack(p)
	}
	m, ok := q.Message(p)
	if !ok {
		return Effect{}
	}
	envelope := message.Decode(m.Envelope)
	attempts := f.weigh(&envelope.Suspicion, tracked)
	m.Attempts += attempts
	against := envelope.Suspicion
	envelope.AddFailure(max(m.Attempts+against.Uncounted, against.Cuts), now, f.Text)
	m.Envelope = envelope.Append(nil)
	switch due := message.DueAt(now.UnixMilli(), now.UnixMilli()+retry.delayMillis(max(m.Attempts, 1)), m.ExpiresAt); {
	case against.Cuts >= maxCuts: // the consumers of a dead-letter queue would fare no better
		return Effect{Kind: Park, Message: m, Reason: message.DeliveryLimit}
	case attempts == 0:
	case f.Permanent:
		return Effect{Kind: GiveUp, Message: m, Reason: message.Rejected}
	case retry.spent(m.Attempts):
		return Effect{Kind: GiveUp, Message: m, Reason: message.DeliveryLimit}
	case due != 0:
		return Effect{Kind: Defer, Message: m, At: due}
	}
	return q.rewrite(m)
}

// HandBack returns a message that was received and not failed. That ends a row of connections that its body has cost.
func (q *Queue) HandBack(p Position) Effect {
	if q.held[p.Seq].suspect {
		m, ok := q.Message(p)
		if envelope := message.Decode(m.Envelope); ok && envelope.Suspicion.Cuts > 0 {
			envelope.Suspicion.Cuts = 0
			m.Envelope = envelope.Append(nil)
			return q.rewrite(m)
		}
	}
	q.Requeue(p)
	return Effect{}
}

func (q *Queue) rewrite(m Message) Effect {
	q.Suspend()        // or the next message would overtake this one
	h := q.held[m.Seq] // a purge may have to move it, as it will be by then
	h.footprint = footprintOf(m)
	q.held[m.Seq] = h
	return Effect{Kind: Rewrite, Message: m}
}

// Rewritten says that a Rewrite has been stored, and makes its message ready again.
func (q *Queue) Rewritten(p Position) {
	q.Resume()
	q.Requeue(p)
}
