package admin

import (
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// Reschedule makes waiting messages due at another time, in Unix milliseconds, and returns how many.
// Each is taken and put in one command, and keeps its id, its attempts and its blobs. It needs no room,
// since it never leaves its queue.
func (s *Session) Reschedule(name string, chosen Choice, dueAt int64) (int64, error) {
	r := s.newResend()
	err := s.eachPage(name, chosen, func(refs []Ref) error {
		return r.inRounds(func(next *round) (func() error, error) { return next.reschedule(name, refs, dueAt) })
	})
	if err == nil && r.outcome.Left > 0 {
		err = refusal.Errorf(refusal.Invalid, "%d messages were not rescheduled, as queue '%s' kept changing: try again", r.outcome.Left, name)
	}
	return r.outcome.Count, err
}

// reschedule can be given the same refs in every round, since a message that has moved has a new one.
func (r *round) reschedule(name string, refs []Ref, dueAt int64) (commit func() error, err error) {
	s := r.session
	q, found, err := s.awaitChosen(name, refs)
	if err != nil {
		return nil, err
	}
	if _, err := s.viewSameQueue(name, q.ID, access.Write); err != nil {
		return nil, err
	}
	taken, now := found[:min(len(found), r.limit)], s.l.Now()
	r.left = int64(len(found) - len(taken))
	for _, m := range taken {
		put, err := rescheduled(q, m, now, dueAt)
		if err != nil {
			return nil, err
		}
		r.change.Puts = append(r.change.Puts, put)
	}
	return func() error {
		_, err := s.awaitTaking(&r.change, q, taken, leader.Exit{}, "messages rescheduled")
		return err
	}, nil
}

// rescheduled treats m as if it had been published with the new time: a relative TTL counts from then,
// and a named expiry stays. One that comes too soon is refused, as the message would never be delivered.
func rescheduled(q *leader.Queue, m queue.Message, now, dueAt int64) (state.Put, error) {
	envelope := message.Decode(m.Envelope)
	envelope.SetHeaders(field.Table(nil).Append(message.HeaderIgnoreUntil, field.Int64(dueAt)))
	directions, err := message.ReadDirections(new(envelope.Parsed()))
	if err != nil {
		return state.Put{}, err
	}
	if at := directions.ExpiresAt; at != 0 && at <= dueAt {
		return state.Put{}, refusal.Errorf(refusal.Invalid, "message %s expires at %s, before it would be due: choose an earlier time",
			refTo(q.ID, m.Position), time.UnixMilli(at).UTC().Format(time.RFC3339))
	}
	target := q.TargetInPlaceOf(m.Position)
	target.Due, target.ExpiresAt = directions.Schedule(now, false)
	return state.Put{Envelope: envelope.Append(nil), Size: m.Size, Attempts: m.Attempts, Targets: []state.Target{target}}, nil
}
