package admin

import (
	"cmp"
	"strconv"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A Choice is the messages of a queue that an operator acts on: up to MaxPage Refs, or All that
// Filter selects In one state. Those that have moved on, or are out with a consumer, are passed over.
type Choice struct {
	Refs   []Ref
	All    bool
	In     queue.State
	Filter Filter
	// Through, from a Tally, keeps All to the messages that had come by then.
	Through Ref
}

func checkChosen(count int) error {
	if count > MaxPage {
		return refusal.Errorf(refusal.Invalid, "%d messages were chosen, and the limit for one request is %d", count, MaxPage)
	}
	return nil
}

// stretchThrough returns the messages that had come by a Tally's Through, or if that is empty by now.
func (s *Session) stretchThrough(name string, through Ref) (stretch, error) {
	if through != "" {
		queueID, p, err := through.parse()
		return stretch{queueID: queueID, from: queue.First, newest: p.Seq}, err
	}
	return leader.Ask(s.Do, func() (stretch, error) {
		q, err := s.viewQueue(name, access.Read)
		if err != nil {
			return stretch{}, err
		}
		return stretch{queueID: q.ID, from: queue.First, newest: q.Messages.LastSeq}, nil
	})
}

// Count returns how many messages a Choice of all would take.
func (s *Session) Count(name string, in queue.State, filter Filter) (view.Tally, error) {
	within, err := s.stretchThrough(name, "")
	tally := view.Tally{Through: string(refTo(within.queueID, queue.Position{Seq: within.newest}))}
	for more := true; more && err == nil; {
		var found []QueuedMessage
		var next Ref
		found, next, err = s.browse(name, in, filter, &within, MaxPage)
		for i := range found {
			tally.Count++
			if found[i].RedriveTo != "" {
				tally.Redrivable++
			}
		}
		more = next != ""
	}
	return tally, err
}

// eachPage calls act with the chosen refs, a page at a time. It leaves what arrives meanwhile, or a
// redriven message that fails again at once would keep it going for ever.
func (s *Session) eachPage(name string, chosen Choice, act func([]Ref) error) error {
	if !chosen.All {
		return act(chosen.Refs)
	}
	within, err := s.stretchThrough(name, chosen.Through)
	for err == nil {
		var found []QueuedMessage
		var next Ref
		found, next, err = s.browse(name, chosen.In, chosen.Filter, &within, MaxPage)
		if err != nil {
			break
		}
		refs := make([]Ref, len(found))
		for i := range found {
			refs[i] = found[i].Ref
		}
		err = act(refs)
		if next == "" {
			break
		}
	}
	return err
}

// awaitChosen returns the queue, and those of the named messages that an operator may take from it,
// each once. It may let the lock go first. The messages are good until it is next let go.
func (s *Session) awaitChosen(name string, refs []Ref) (*leader.Queue, []queue.Message, error) {
	q, err := s.viewQueue(name, access.Read)
	if err = cmp.Or(err, checkChosen(len(refs))); err != nil {
		return nil, nil, err
	}
	if err := s.l.Await(func() bool { return !q.Suspended() && !q.InDoubt() || q.Gone() }); err != nil {
		return nil, nil, err
	}
	if q.Gone() {
		return nil, nil, state.NotFound("queue", name, q.VHost)
	}
	var found []queue.Message
	seen := map[uint64]bool{}
	for _, ref := range refs {
		m, ok, err := lookUp(q, ref)
		if err != nil {
			return nil, nil, err
		}
		if ok && !seen[m.Seq] && !q.IsHeld(m.Position) {
			seen[m.Seq], found = true, append(found, m)
		}
	}
	return q, found, nil
}

// awaitTaking commits change together with the removal of messages, which no consumer gets meanwhile.
func (s *Session) awaitTaking(change *state.Change, q *leader.Queue, taken []queue.Message, how leader.Exit, what string) (int64, error) {
	for _, m := range taken {
		if m.Due == 0 {
			q.Hold(m)
			defer q.Requeue(m.Position) // which does nothing once it has been taken
		}
		q.AddTake(change, m.Position, how)
	}
	return s.AwaitChange(change, what, "queue", q.Name, "count", strconv.Itoa(len(taken)))
}

// DiscardChosen is Discard for a Choice, a page at a time.
func (s *Session) DiscardChosen(name string, chosen Choice) (total int64, err error) {
	err = s.eachPage(name, chosen, func(refs []Ref) error {
		count, err := s.Discard(name, refs)
		total += count
		return err
	})
	return total, err
}

// Discard deletes ready messages, and cancels deferred ones, in one command. It returns how many.
func (s *Session) Discard(name string, refs []Ref) (int64, error) {
	return leader.Ask(s.Do, func() (int64, error) {
		q, found, err := s.awaitChosen(name, refs)
		if err != nil || len(found) == 0 {
			return 0, err
		}
		return s.awaitTaking(&state.Change{Whole: true}, q, found, leader.Exit{Discard: state.Purged}, "messages deleted")
	})
}
