package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A change of policies can tighten the limits of a queue that it does not name, by uncovering another policy.
// So every queue is asked what its settings would be, and those that get a tighter limit are measured.

// A revision is a change to the policies of one virtual host.
type revision struct {
	vhost string
	// gone has the policies that are deleted or replaced.
	gone map[ofKind]bool
	// best has, for each queue that a new policy selects, the one of those that wins.
	best map[ofKind]*state.Policy
}

// ofKind keeps apart what concerns operator policies, since a queue has one of each kind.
type ofKind struct {
	name     string
	operator bool
}

// A threat is a queue with the settings that it has, and those that it would have.
type threat struct {
	q         *leader.Queue
	now, next settings.Queue
}

// LossesBySetting returns what queues would lose if the policies were set. It changes nothing.
func (o Operator) LossesBySetting(ctx context.Context, policies ...state.Policy) (view.Losses, error) {
	revisions := map[string]revision{}
	for i := range policies {
		p := &policies[i]
		_, matches, _, err := o.match(p)
		if err != nil && refusal.From(err).Kind == refusal.NotFound { // an import is about to make the virtual host
			continue
		} else if err != nil {
			return view.Losses{}, err
		}
		r, begun := revisions[p.VHost]
		if !begun {
			r = revision{p.VHost, map[ofKind]bool{}, map[ofKind]*state.Policy{}}
			revisions[p.VHost] = r
		}
		r.gone[ofKind{p.Name, p.Operator}] = true
		for _, s := range matches {
			if key := (ofKind{s.name, p.Operator}); s.queueType != "" {
				r.best[key] = winner(p, r.best[key])
			}
		}
	}
	return o.losses(ctx, slices.SortedFunc(maps.Values(revisions), func(a, b revision) int { return cmp.Compare(a.vhost, b.vhost) })...)
}

// LossesByDeleting returns what queues would lose if a policy were deleted. It changes nothing.
func (o Operator) LossesByDeleting(ctx context.Context, vhostName, name string, operator bool) (view.Losses, error) {
	err := o.do(access.Policymaker, func() error {
		v, err := o.vhost(vhostName, access.Administrator)
		if err == nil && v.PoliciesOfKind(operator)[name] == nil {
			return NoPolicy(vhostName, name, operator)
		}
		return err
	})
	if err != nil {
		return view.Losses{}, err
	}
	return o.losses(ctx, revision{vhost: vhostName, gone: map[ofKind]bool{{name, operator}: true}})
}

// winner takes nil for no policy.
func winner(a, b *state.Policy) *state.Policy {
	if a == nil || b != nil && leader.ByPrecedence(b, a) < 0 {
		return b
	}
	return a
}

func (o Operator) losses(ctx context.Context, revisions ...revision) (view.Losses, error) {
	all := view.Losses{Queues: []view.QueueLoss{}}
	for _, r := range revisions {
		threats, err := o.threats(r)
		if err != nil {
			return all, err
		}
		for _, t := range threats {
			loss, err := o.measure(ctx, t)
			if err != nil {
				return all, err
			}
			addLoss(&all, view.QueueLoss{VHost: r.vhost, Name: t.q.Name, Loss: loss})
		}
	}
	return all, nil
}

func addLoss(all *view.Losses, one view.QueueLoss) {
	if one.Loss == (view.Loss{}) {
		return
	}
	all.Affected++
	if len(all.Queues) < maxPreviewed {
		all.Queues = append(all.Queues, one)
	}
	all.DeletedQueues += one.DeletedQueues
	all.Discarded += one.Discarded
	all.DeadLettered += one.DeadLettered
	all.JournalEntries += one.JournalEntries
	all.IdleQueues += one.IdleQueues
	all.Expiring += one.Expiring
}

// threats returns the queues that would have another policy.
func (o Operator) threats(r revision) ([]threat, error) {
	others, err := withLock(o, access.Policymaker, func() (map[bool][]*state.Policy, error) {
		v, err := o.vhost(r.vhost, access.Administrator)
		if err != nil {
			return nil, err
		}
		isGone := func(p *state.Policy) bool { return r.gone[ofKind{p.Name, p.Operator}] }
		return map[bool][]*state.Policy{
			false: slices.DeleteFunc(slices.Clone(v.Ranked(false)), isGone), true: slices.DeleteFunc(slices.Clone(v.Ranked(true)), isGone),
		}, nil
	})
	if err != nil {
		return nil, err
	}
	return queueListing(o, func(threats []threat, q *leader.Queue) []threat {
		next := func(operator bool) *state.Policy {
			remaining, _ := o.l.FirstMatch(others[operator], q.Name, subject{q.Name, q.Settings.Type}.kinds())
			return winner(remaining, r.best[ofKind{q.Name, operator}])
		}
		policy, operator := next(false), next(true)
		if policy == q.Policy && operator == q.OperatorPolicy {
			return threats
		}
		return append(threats, threat{q, q.Settings, q.SettingsUnder(policy, operator)})
	}).run(o, r.vhost)
}

// tightens reports whether a limit would be new, or lower.
func tightens(now, next int64) bool { return next != queue.None && (now == queue.None || next < now) }

// passesOnDeadLetters reports whether what q drops under the settings may reach another queue.
func passesOnDeadLetters(q *leader.Queue, s *queue.Settings) bool {
	to, key := s.DeadLetterExchange, s.DeadLetterKey
	return to != nil && q.Host.Exchanges[*to] != nil && (key == nil || canRoute(q.Host, *to, *key))
}

func (o Operator) measure(ctx context.Context, t threat) (loss view.Loss, err error) {
	var b *backlog
	var idle, due, passesOn bool
	err = o.do(access.Policymaker, func() error {
		q := t.q
		b, passesOn = o.backlogOf(ctx, q), passesOnDeadLetters(q, &t.next.Settings)
		idle = tightens(t.now.Expires, t.next.Expires) && len(q.Consumers()) == 0
		due = q.Messages.Deferred == 0 && o.l.Now()-q.LastUsed() >= t.next.Expires
		return nil
	})
	if err != nil {
		return loss, err
	}
	if loss.JournalEntries, err = o.entriesLost(ctx, t); err != nil {
		return loss, err
	}
	if t.next.Retention.OfStream { // whose entries are its messages, and which has no other limits
		return view.Loss{Discarded: loss.JournalEntries}, nil
	}
	ready := b.left.Count
	if idle && due {
		loss.DeletedQueues, loss.Discarded = 1, ready
		return loss, nil
	}
	shorterTTL := tightens(t.now.MessageTTL, t.next.MessageTTL)
	if shorterTTL {
		b.expire(o.l.Now() - t.next.MessageTTL)
	}
	if t.next.Overflow == queue.DropHead {
		b.dropHeads(&t.next.Settings)
	}
	if passesOn {
		loss.DeadLettered = ready - b.left.Count
	} else {
		loss.Discarded = ready - b.left.Count
	}
	if idle {
		loss.IdleQueues = 1
	}
	if idle || shorterTTL {
		loss.Expiring = b.left.Count
	}
	return loss, b.err
}

// entriesLost counts those that the journal's new retention would remove, or strip of their blobs. Both go oldest first.
func (o Operator) entriesLost(ctx context.Context, t threat) (count int64, err error) {
	now, next := t.now.Retention, t.next.Retention
	if next.MaxAgeMillis >= now.MaxAgeMillis && next.MaxBytes >= now.MaxBytes && next.MaxBlobBytes >= now.MaxBlobBytes && (now.AgeIsSet || !next.AgeIsSet) {
		return 0, nil
	}
	var after uint64
	var freedBytes, freedBlobBytes int64
	for more := true; more && err == nil; {
		err = cmp.Or(ctx.Err(), o.do(access.Policymaker, func() error {
			more = false
			j, budget := t.q.Host.Journals[t.q.Name], browseSlice
			if j == nil {
				return nil
			}
			o.l.State.Entries.Scan(&j.Entries, after, nil, func(e journal.Entry) bool {
				tooLarge := j.Entries.Bytes-freedBytes > next.MaxBytes
				if next.OfStream { // whose newest message stays, whatever its size
					tooLarge = e.LookupID < j.Entries.LastID && j.Entries.Bytes+j.Entries.BlobBytes-freedBytes-freedBlobBytes > next.MaxBytes
				}
				removed := tooLarge || o.l.Now()-e.ConsumedAt >= next.MaxAgeMillis
				stripping := j.Entries.BlobBytes-freedBlobBytes > next.MaxBlobBytes
				if removed || stripping && e.BlobBytes > 0 {
					count++
				}
				after, freedBytes, freedBlobBytes = e.LookupID, freedBytes+int64(len(e.Envelope)), freedBlobBytes+e.BlobBytes
				budget--
				more = budget == 0
				return (removed || stripping) && !more
			})
			return nil
		}))
	}
	return count, err
}
