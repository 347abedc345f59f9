package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A ranking keeps the largest of the groups that it is shown.
type ranking struct {
	limit  int
	groups []queue.Group // largest first
}

func (r *ranking) add(g queue.Group) {
	if len(r.groups) == r.limit && g.Count <= r.groups[r.limit-1].Count {
		return
	}
	at, _ := slices.BinarySearchFunc(r.groups, g, func(a, b queue.Group) int { return cmp.Compare(b.Count, a.Count) })
	r.groups = slices.Insert(r.groups, at, g)
	r.groups = r.groups[:min(len(r.groups), r.limit)]
}

// Groups returns up to limit of a queue's largest groups, and as many of those that a failing message holds back.
// It reads all groups, in slices that do not hold up the broker.
func (s *Session) Groups(ctx context.Context, name string, limit int) (shown view.Groups, err error) {
	largest, heldBack := ranking{limit: limit}, ranking{limit: limit}
	var from queue.GroupID
	var queueID uint64
	err = s.inSlices(func(budget int) (done bool, err error) {
		q, err := s.viewSameQueue(name, queueID, access.Read)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return true, err
		}
		if q.Settings.GroupBy == "" {
			return true, refusal.Errorf(refusal.Invalid, "queue '%s' in vhost '%s' has no groups: give it x-group-by, or a policy with group-by", name, q.VHost)
		}
		queueID, done = q.ID, true
		if g := q.Messages.Grouping; g != nil {
			s.l.State.Messages.Groups(g, from, func(group queue.Group) bool {
				if budget == 0 {
					from, done = group.ID, false
					return false
				}
				budget--
				largest.add(group)
				if group.Failing || q.HasComeBack(group.FirstSeq) {
					heldBack.add(group)
				}
				return true
			})
		}
		if done {
			shown = view.Groups{Grouping: *showGrouping(q), Largest: s.showGroups(q, largest), HeldBack: s.showGroups(q, heldBack)}
		}
		return done, nil
	})
	return shown, err
}

// showGrouping returns nil for a queue with no groups.
func showGrouping(q *leader.Queue) *view.Grouping {
	if q.Settings.GroupBy == "" {
		return nil
	}
	shown := &view.Grouping{GroupBy: string(q.Settings.GroupBy), Indexing: true}
	if g := q.Messages.Grouping; q.Messages.GroupedBy() == q.Settings.GroupBy {
		shown.Count, shown.Failing, shown.Indexing = g.Groups, g.Failing, g.Backlog != nil
	}
	return shown
}

// showGroups leaves out those that have emptied meanwhile.
func (s *Session) showGroups(q *leader.Queue, ranked ranking) []view.Group {
	shown := []view.Group{}
	if q.Messages.Grouping == nil {
		return shown
	}
	for _, seen := range ranked.groups {
		group, first, ok := s.l.State.Messages.FirstOf(&q.Messages, seen.ID)
		if !ok {
			continue
		}
		key, _ := q.Messages.GroupedBy().KeyOf(first.Envelope)
		text := key.String()
		shown = append(shown, view.Group{
			Key: strings.Clone(text[:min(len(text), queue.MaxName)]), Messages: group.Count,
			Ref: string(refTo(q.ID, first.Position)), State: string(q.StateOf(first.Position)), Attempts: first.Attempts, DueAt: first.Due,
		})
	}
	slices.SortFunc(shown, func(a, b view.Group) int {
		return cmp.Or(cmp.Compare(b.Messages, a.Messages), cmp.Compare(a.Key, b.Key))
	})
	return shown
}
