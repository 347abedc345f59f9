package leader

import (
	"bytes"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/queue"
)

func (q *Queue) countParked() { q.Count(func(n *Counters) { n.Parked++ }) }

func (q *Queue) parkUndeliverable(p queue.Position, envelope message.Envelope, reason message.Reason, cause error, a *Account, again func()) {
	envelope.AddFailure(1, q.l.Config.Clock.Now(), "it cannot be dead-lettered: "+refusal.From(cause).Text)
	q.parkInErrorQueue(p, envelope, reason, a, again)
}

func (q *Queue) parkInErrorQueue(p queue.Position, envelope message.Envelope, reason message.Reason, a *Account, again func()) {
	if put, ok := q.parking(envelope, reason); ok {
		q.move(p, put, a, q.countParked, again, q.Host.failureReply(&envelope)...)
	} else {
		q.makeErrorQueue(a, again, func() { q.Requeue(p) })
	}
}

// parking returns the Put that parks a message, and reports whether the error queue is there to take it.
func (q *Queue) parking(envelope message.Envelope, reason message.Reason) (state.Put, bool) {
	to := q.Host.Queue(queue.ErrorQueueOf(q.Name))
	if to == nil || to.Deleting() {
		return state.Put{}, false
	}
	envelope.AddDeath(q.Name, reason, q.l.Config.Clock.Now())
	envelope.Trail = nil
	return state.Put{Envelope: envelope.Append(nil), Size: envelope.Size, Targets: []state.Target{to.Target(envelope.Parsed().Priority)}}, true
}

// makeErrorQueue calls one of the two functions once it knows whether the error queue could be made.
func (q *Queue) makeErrorQueue(a *Account, made, failed func()) {
	q.moving++
	a.BeginOutcome()
	definition := state.QueueDef{VHost: q.VHost, Name: queue.ErrorQueueOf(q.Name), Durable: true, Parking: true}
	q.l.Propose(&state.Define{Queues: []state.QueueDef{definition}}, Op{Account: a, Bulk: a == nil, Done: func(r *state.Result) {
		defer a.EndOutcome()
		q.moving--
		if r.Err != nil || q.Gone() {
			failed()
		} else {
			made()
		}
	}})
}

// ParkDamaged parks a message whose body cannot be read. The copy has no body, and says why.
func (q *Queue) ParkDamaged(p queue.Position, stored []byte, cause error) {
	envelope := message.Decode(bytes.Clone(stored))
	envelope.SetHeaders(field.Table(nil).Append(message.HeaderBodyDamaged, field.String(envelope.BodyClaim().String()+": "+cause.Error())))
	envelope.AddFailure(1, q.l.Config.Clock.Now(), "the body cannot be read: "+cause.Error())
	envelope.Claimed, envelope.Size = false, 0
	if q.StateOf(p) == queue.Unacked { // the copy keeps the claim, so what is left of the body stays
		q.parkAsItIs(p, envelope)
		return
	}
	envelope.Claims = nil
	q.parkConsumed(envelope)
}

func (q *Queue) parkAsItIs(p queue.Position, envelope message.Envelope) {
	q.parkInErrorQueue(p, envelope, message.Rejected, nil, func() { q.parkAsItIs(p, envelope) })
}

// parkConsumed parks the copy of a message that has already left its queue, for a consumer that sends no acks.
func (q *Queue) parkConsumed(envelope message.Envelope) {
	discard := func() { q.l.Discard(state.Rejected, q.Source(), &envelope) }
	put, ok := q.parking(envelope, message.Rejected)
	if !ok {
		q.makeErrorQueue(nil, func() { q.parkConsumed(envelope) }, discard)
		return
	}
	q.l.Propose(&state.Change{Puts: []state.Put{put}}, Op{Done: func(r *state.Result) {
		if r.Err != nil {
			discard()
		} else {
			q.countParked()
		}
	}})
}

// failureReply returns the message that tells a request's sender that it has failed for good, or none. The
// reply queue must have asked for that: others would take it for an answer, and no one's right to write is checked.
func (v *VHost) failureReply(request *message.Envelope) []state.Put {
	asked := request.Parsed()
	to := v.Queue(string(asked.ReplyTo))
	if to == nil || to.Deleting() {
		return nil
	}
	argument, _ := to.Arguments.Get(message.ArgumentFailureReplies)
	if wanted, _ := message.Flag(argument); !wanted {
		return nil
	}
	answer := message.Properties{CorrelationID: asked.CorrelationID}
	answer.Headers = answer.Headers.Append(message.HeaderRequestFailed, field.String(lastFailure(asked.Headers))).
		Append(message.HeaderReceivedID, field.String(string(asked.MessageID)))
	token, _ := asked.Headers.Get(message.HeaderReplyToken)
	if text, ok := token.Text(); ok && len(text) <= queue.MaxName {
		answer.Headers = answer.Headers.Append(message.HeaderReplyToken, token)
	}
	envelope := message.Envelope{RoutingKey: asked.ReplyTo, Properties: answer.Append(nil)}
	return []state.Put{{Envelope: envelope.Append(nil), Targets: []state.Target{to.Target(0)}}}
}

// lastFailure returns the text of a message's latest failure, without its time.
func lastFailure(headers field.Table) string {
	recorded, _ := headers.Get(message.HeaderFailures)
	failures, _ := recorded.Array()
	if len(failures) == 0 {
		return "it was parked"
	}
	entry, _ := failures[len(failures)-1].Text()
	_, text, _ := strings.Cut(entry, "] : ")
	return text
}
