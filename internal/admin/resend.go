package admin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A redrive or a replay sends only what fits, so it never makes a queue drop a message. It works in
// rounds, each of which is one command. A round takes what fits by the state as it is, and apply
// refuses it whole if others have taken the room meanwhile. The next round then tries half as many.
// Rounds go on while any succeeds, since consumers may be making room.

// maxLostRounds bounds the rounds in a row that apply refuses. It is enough to halve a page down to one.
const maxLostRounds = 12

// A resend is one redrive or replay. It belongs to its caller's goroutine.
type resend struct {
	session *Session
	outcome view.Resent
	// targets pins each name to the queue that had it first.
	targets map[string]uint64
	// streamed is the bytes that it has put into each stream.
	streamed map[uint64]int64
}

// A round gathers the messages of one command.
type round struct {
	*resend
	change state.Change
	limit  int
	added  map[uint64]queue.Load // by queue
	// streaming is what it adds to streamed.
	streaming map[uint64]int64
	// left counts the messages that were not added, and full names the queues that they were for.
	left int64
	full []string
	// firstLeft is the lookup id of the first of them, in a replay.
	firstLeft uint64
}

func (s *Session) newResend() *resend {
	return &resend{session: s, targets: map[string]uint64{}, streamed: map[uint64]int64{}}
}

// inRounds calls play, with the lock, until all is sent or no more fits. play adds what is still to
// be sent to the round, and returns the function that commits it.
func (r *resend) inRounds(play func(*round) (commit func() error, err error)) error {
	return r.session.Do(func() error { return r.awaitRounds(play) })
}

func (r *resend) awaitRounds(play func(*round) (commit func() error, err error)) error {
	s := r.session
	for limit, lost := MaxPage, 0; ; {
		next := &round{resend: r, change: state.Change{Whole: true}, limit: limit, added: map[uint64]queue.Load{}, streaming: map[uint64]int64{}}
		commit, err := play(next)
		count := len(next.change.Puts)
		if err != nil || count == 0 {
			next.leaveTheRest()
			return err
		}
		switch err := commit(); {
		case err == nil:
			r.outcome.Count += int64(count)
			for id, bytes := range next.streaming {
				r.streamed[id] += bytes
			}
			if next.left == 0 {
				return nil
			}
			limit, lost = min(2*limit, MaxPage), 0
		case !refusal.Is(err, refusal.Invalid) && !refusal.Is(err, refusal.NotFound):
			return err
		case lost == maxLostRounds:
			limit = 0
		default: // the next round finds the cause, if it is other than a lack of room
			limit, lost = max(count/2, 1), lost+1
		}
		// A consumer may be waiting for an offer to commit before it takes what has come.
		if err := s.l.AwaitProposals(); err != nil {
			return err
		}
	}
}

func (r *round) leaveTheRest() {
	o := &r.outcome
	o.Left += r.left
	o.ResumeFrom = cmp.Or(o.ResumeFrom, r.firstLeft)
	o.Full = slices.Compact(slices.Sorted(slices.Values(append(o.Full, r.full...))))
}

// add gives a stored message a new start in the queue to, and reports whether it fits. That needs
// the right to write to the queue. The message is no duplicate.
func (r *round) add(envelope message.Envelope, to string) (fits bool, err error) {
	q, err := r.session.viewSameQueue(to, r.targets[to], access.Write)
	if err != nil {
		return false, err
	}
	r.targets[to] = q.ID
	size := q.Host.SizeOf(&envelope)
	room, limited := q.Room(size)
	target, added := q.TargetWithin(envelope.Parsed().Priority, room, limited), r.added[q.ID]
	added.Add(1, size)
	held := &q.Messages
	overflows := target.Limited && (held.Count+held.Deferred+added.Count > target.MaxCount || held.Bytes+held.DeferredBytes+added.Bytes > target.MaxBytes)
	envelope.Renew()
	envelope.Trail = nil
	put := state.Put{Envelope: envelope.Append(nil), Size: size, Targets: []state.Target{target}}
	if overflows || len(r.change.Puts) == r.limit || q.Stream && !r.addToStream(q, int64(len(put.Envelope)-len(envelope.Body))+size) {
		r.left, r.full = r.left+1, append(r.full, to)
		return false, nil
	}
	r.added[q.ID] = added
	r.change.Puts = append(r.change.Puts, put)
	return true, nil
}

// addToStream reports whether a stream can keep so many more bytes beside those of this resend. Its older messages
// make way, as they do for any other: a stream at its limit would else never take one.
func (r *round) addToStream(q *leader.Queue, bytes int64) bool {
	if sent := r.streamed[q.ID] + r.streaming[q.ID]; sent > 0 && sent+bytes > q.Settings.Retention.MaxBytes {
		return false
	}
	r.streaming[q.ID] += bytes
	return true
}

// Redrive sends parked or dead-lettered messages to the queue to, with a fresh count of attempts.
// If to is empty, each goes back to the queue that it came from. One that does not fit stays.
func (s *Session) Redrive(name string, chosen Choice, to string) (view.Resent, error) {
	r := s.newResend()
	err := s.eachPage(name, chosen, func(refs []Ref) error {
		return r.inRounds(func(next *round) (func() error, error) { return next.redrive(name, refs, to) })
	})
	return r.outcome, err
}

// originOf returns the queue from which a message has come to q as a dead letter or to be parked, or "".
func originOf(q *leader.Queue, envelope *message.Envelope) string {
	origin := envelope.LastDeathQueue()
	if source, ok := strings.CutSuffix(q.Name, queue.ErrorSuffix); origin == "" && ok {
		return source
	}
	return origin
}

// redriveTo is originOf, if the session could send the message there.
func (s *Session) redriveTo(q *leader.Queue, envelope *message.Envelope) string {
	origin := originOf(q, envelope)
	if !s.VHost().HasQueue(origin) || s.Permit(access.Write, "queue", origin) != nil {
		return ""
	}
	return origin
}

// redrive can be given the same refs in every round, since those that were sent name nothing any more.
func (r *round) redrive(name string, refs []Ref, to string) (commit func() error, err error) {
	q, found, err := r.session.awaitChosen(name, refs)
	if err != nil {
		return nil, err
	}
	var taken []queue.Message
	for _, m := range found {
		envelope := message.Decode(m.Envelope)
		target := cmp.Or(to, originOf(q, &envelope))
		if target == "" {
			return nil, refusal.Errorf(refusal.Invalid, "message %s was not dead-lettered, so it has no queue to go back to: name one", refTo(q.ID, m.Position))
		}
		fits, err := r.add(envelope, target)
		if err != nil {
			return nil, err
		}
		if fits {
			taken = append(taken, m)
		}
	}
	return func() error {
		_, err := r.session.awaitTaking(&r.change, q, taken, leader.Exit{}, "messages redriven")
		return err
	}, nil
}
