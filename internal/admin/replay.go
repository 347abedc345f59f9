package admin

import (
	"cmp"
	"strconv"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// Replay puts copies of entries of the named queue's journal into the queue to, or into that same
// queue. It stops at the first that does not fit, so that its caller can go on from there.
func (s *Session) Replay(name string, lookupIDs []uint64, to string) (view.Resent, error) {
	r := replay{resend: s.newResend(), name: name, to: cmp.Or(to, name)}
	if err := checkChosen(len(lookupIDs)); err != nil {
		return r.outcome, err
	}
	err := r.page(lookupIDs)
	return r.outcome, err
}

// ReplayAll is Replay for the entries that a filter selects, from a lookup id on. It leaves those
// that are made meanwhile, and passes over those whose blobs are gone.
func (s *Session) ReplayAll(name string, filter Filter, from uint64, to string) (view.Resent, error) {
	r := replay{resend: s.newResend(), name: name, to: cmp.Or(to, name), passOver: true}
	// A later journal of the same name starts above newest, so this never goes on into one.
	newest, err := s.Newest(name)
	for after, more := max(from, 1)-1, true; more && after < newest && err == nil; {
		var found []JournalEntry
		found, more, err = s.Peek(name, filter, after, MaxPage)
		if err != nil {
			break
		}
		var ids []uint64
		for _, entry := range found {
			after = entry.LookupID
			if after <= newest {
				ids = append(ids, after)
			}
		}
		err = r.page(ids)
	}
	return r.outcome, err
}

type replay struct {
	*resend
	name, to string
	// passOver makes it no error if an entry, or its blobs, are gone.
	passOver bool
}

func (r *replay) page(lookupIDs []uint64) error {
	return r.inRounds(func(next *round) (commit func() error, err error) {
		j, err := r.session.FindJournal(r.name, access.Read)
		if err != nil {
			return nil, err
		}
		if lookupIDs, err = r.replayable(j, lookupIDs); err != nil {
			return nil, err
		}
		if err := r.fill(next, j, lookupIDs); err != nil {
			return nil, err
		}
		return func() error {
			count := len(next.change.Puts)
			next.change.Metered = true // the entries stay, so these are new messages
			_, err := r.session.AwaitChange(&next.change, "journal entries replayed", "queue", r.name, "count", strconv.Itoa(count))
			if err == nil {
				lookupIDs = lookupIDs[count:]
			}
			return err
		}, nil
	})
}

// replayable returns the lookup ids whose entries are whole.
func (r *replay) replayable(j *leader.Journal, lookupIDs []uint64) (whole []uint64, err error) {
	for _, id := range lookupIDs {
		switch entry, ok := r.session.l.State.Entries.Get(j.Entries(), id); {
		case ok && !entry.Stripped:
			whole = append(whole, id)
		case !ok && !r.passOver:
			return nil, refusal.Errorf(refusal.NotFound, "no entry %d in the journal of queue '%s'", id, r.name)
		case !r.passOver:
			return nil, refusal.Errorf(refusal.Invalid, "entry %d cannot be replayed: x-journal-max-blob-bytes has dropped its blobs", id)
		case ok:
			r.outcome.BodyDropped++
		}
	}
	return whole, nil
}

// fill adds entries to the round, up to the first that does not fit.
func (r *replay) fill(next *round, j *leader.Journal, lookupIDs []uint64) (err error) {
	fits := r.outcome.Left == 0 // else an earlier page has stopped
	for i, id := range lookupIDs {
		if fits {
			entry, _ := r.session.l.State.Entries.Get(j.Entries(), id)
			if fits, err = next.add(message.Decode(entry.Envelope), r.to); err != nil {
				return err
			}
		}
		if !fits {
			next.left, next.firstLeft = int64(len(lookupIDs)-i), id
			break
		}
	}
	return nil
}
