package engine

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// What an operator does to chosen messages. Each call is one command, for up to MaxPage of them, and
// returns how many it acted on. It passes over those that have moved on, or are out with a consumer.

// Discard deletes ready messages, and cancels deferred ones.
func (s *Session) Discard(name string, refs []Ref) (int64, error) {
	return s.takeChosen(name, refs, "messages deleted", exit{discard: state.Purged}, func(*liveQueue, queue.Message, *state.Change) error { return nil })
}

// Redrive sends parked or dead-lettered messages to the queue to, with a fresh count of attempts.
// If to is empty, each goes back to the queue that it came from.
func (s *Session) Redrive(name string, refs []Ref, to string) (int64, error) {
	return s.takeChosen(name, refs, "messages redriven", exit{}, func(q *liveQueue, m queue.Message, change *state.Change) error {
		envelope := message.Decode(m.Envelope)
		target := cmp.Or(to, envelope.LastDeathQueue())
		if source, ok := strings.CutSuffix(q.Name, errorSuffix); target == "" && ok {
			target = source
		}
		if target == "" {
			return reply.Errorf(reply.PreconditionFailed, "message %s was not dead-lettered, so it has no queue to go back to: name one", refOf(m.Position))
		}
		return s.resend(envelope, target, change)
	})
}

// resend adds a new start for a stored message to the change. It needs the right to write to the
// queue, and is no duplicate.
func (s *Session) resend(envelope message.Envelope, to string, change *state.Change) error {
	q, err := s.viewQueue(to, permitWrite)
	if err != nil {
		return err
	}
	envelope.Renew()
	envelope.Trail = nil
	target := q.limitedTarget(envelope.Parsed().Priority, envelope.Size)
	change.Puts = append(change.Puts, state.Put{Envelope: envelope.Append(nil), Size: envelope.Size, Targets: []state.Target{target}})
	return nil
}

func checkChosen(count int) error {
	if count > MaxPage {
		return reply.Errorf(reply.PreconditionFailed, "%d messages were chosen, and the limit for one request is %d", count, MaxPage)
	}
	return nil
}

func (s *Session) takeChosen(name string, refs []Ref, what string, how exit, also func(*liveQueue, queue.Message, *state.Change) error) (int64, error) {
	if err := s.enter(); err != nil {
		return 0, err
	}
	defer s.e.leave()
	q, err := s.viewQueue(name, permitRead)
	if err = cmp.Or(err, checkChosen(len(refs)), s.e.await(func() bool { return q == nil || q.paused == 0 })); err != nil {
		return 0, err
	}
	change, chosen := state.Change{Whole: true}, map[uint64]queue.Message{}
	for _, ref := range refs {
		p, err := ref.position()
		if err != nil {
			return 0, err
		}
		m, ok := s.e.m.Messages.Get(&q.Messages, p)
		if _, twice := chosen[p.Seq]; !ok || twice || q.isHeld(p) {
			continue
		}
		if err := also(q, m, &change); err != nil {
			return 0, err
		}
		chosen[p.Seq] = m
		q.addTake(&change, p, how)
	}
	if len(chosen) == 0 {
		return 0, nil
	}
	for _, m := range chosen {
		if m.Due == 0 {
			q.hold(m)
			q.markLeaving(m.Position, true)
			defer q.release(m.Position) // which does nothing once it has been taken
		}
	}
	return s.change(&change, what, "queue", name, "count", strconv.Itoa(len(chosen)))
}

// Replay puts copies of entries of the named queue's journal into the queue to, or into that same queue.
func (s *Session) Replay(name string, lookupIDs []uint64, to string) (int64, error) {
	if err := s.enter(); err != nil {
		return 0, err
	}
	defer s.e.leave()
	j, err := s.findJournal(name, permitRead)
	if err = cmp.Or(err, checkChosen(len(lookupIDs))); err != nil || len(lookupIDs) == 0 {
		return 0, err
	}
	change := state.Change{Whole: true}
	for _, id := range lookupIDs {
		entry, ok := s.e.m.Entries.Get(j.entries(), id)
		switch {
		case !ok:
			return 0, reply.Errorf(reply.NotFound, "no entry %d in the journal of queue '%s'", id, name)
		case entry.Stripped:
			return 0, reply.Errorf(reply.PreconditionFailed, "entry %d cannot be replayed: x-journal-max-blob-bytes has dropped its blobs", id)
		}
		if err := s.resend(message.Decode(entry.Envelope), cmp.Or(to, name), &change); err != nil {
			return 0, err
		}
	}
	if _, err := s.change(&change, "journal entries replayed", "queue", name, "count", strconv.Itoa(len(lookupIDs))); err != nil {
		return 0, err
	}
	return int64(len(lookupIDs)), nil
}

// EachPage calls act with the refs of all that a filter selects in a queue, a page at a time, and
// sums its counts. It leaves what arrives meanwhile, or a redriven message that fails again at once
// would keep it going for ever.
func (s *Session) EachPage(name string, in MessageState, filter Filter, act func([]Ref) (int64, error)) (total int64, err error) {
	var newest uint64
	err = s.inSlices(func(int) (bool, error) {
		q, err := s.viewQueue(name, permitRead)
		if err == nil {
			newest = q.Messages.LastSeq
		}
		return true, err
	})
	for after, more := Ref(""), true; more && err == nil; more = after != "" {
		var found []QueuedMessage
		if found, after, err = s.browse(name, in, filter, after, MaxPage, newest); err != nil {
			break
		}
		refs := make([]Ref, len(found))
		for i := range found {
			refs[i] = found[i].Ref
		}
		var count int64
		count, err = act(refs)
		total += count
	}
	return total, err
}

// ReplayAll replays the entries that a filter selects, a page at a time. It leaves those that are
// made meanwhile, and those whose blobs are gone.
func (s *Session) ReplayAll(name string, filter Filter, to string) (total int64, err error) {
	newest, err := s.Newest(name)
	for after, more := uint64(0), true; more && after < newest && err == nil; {
		var found []JournalEntry
		if found, more, err = s.Peek(name, filter, after, MaxPage); err != nil {
			break
		}
		var ids []uint64
		for _, entry := range found {
			if after = entry.LookupID; after <= newest && !entry.BodyDropped {
				ids = append(ids, after)
			}
		}
		var count int64
		count, err = s.Replay(name, ids, to)
		total += count
	}
	return total, err
}
