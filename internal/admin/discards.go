package admin

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// covers reports whether a list of the scope, a virtual host or Everywhere, has what is in the named one.
func (o Operator) covers(scope, vhostName string) bool {
	v := o.l.State.VHosts[vhostName]
	return v != nil && (scope == Everywhere || scope == vhostName) && (o.id.MayEnter(v) || o.id.Is(access.Monitoring))
}

// tallies yields what has been counted at each source in the scope, a virtual host or Everywhere.
func (o Operator) tallies(scope string) iter.Seq2[leader.Source, state.Tally] {
	return func(yield func(leader.Source, state.Tally) bool) {
		for at := range o.sources(scope) {
			tally, _ := o.l.TallyOf(at)
			if !yield(at, tally) {
				return
			}
		}
	}
}

func (o Operator) sources(scope string) map[leader.Source]struct{} {
	return o.l.Sources(func(vhostName string) bool { return o.covers(scope, vhostName) })
}

// Discards returns the records that keep selects, newest first. Since they tell of messages, the
// user needs read permission on the queue or the exchange.
func (o Operator) Discards(vhostName string, keep func(*view.Discard) bool) ([]view.Discard, error) {
	sources, err := withLock(o, access.Management, func() (map[leader.Source]struct{}, error) {
		_, err := o.scope(vhostName)
		return o.sources(vhostName), err
	})
	if err != nil {
		return nil, err
	}
	var found []view.Discard
	for at := range sources {
		records, err := withLock(o, access.Management, func() ([]view.Discard, error) { return o.showDiscards(at), nil })
		if err != nil {
			return nil, err
		}
		for i := range slices.Backward(records) {
			if keep(&records[i]) {
				found = append(found, records[i])
			}
		}
	}
	slices.SortStableFunc(found, func(a, b view.Discard) int {
		return cmp.Or(cmp.Compare(b.At, a.At), cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return found, nil
}

func (o Operator) showDiscards(at leader.Source) (shown []view.Discard) {
	v := at.VHost
	if o.l.State.VHosts[v.Name] != v || !o.mayReadLog(at) {
		return nil
	}
	for _, d := range o.l.RecordsOf(at) {
		shown = append(shown, view.Discard{
			VHost: v.Name, Kind: view.KindOf(at.Exchange), Name: at.Name, Reason: string(d.Reason), At: d.At, PayloadBytes: d.Size,
			Exchange: d.Exchange, RoutingKey: d.RoutingKey, MessageID: d.MessageID, CorrelationID: d.CorrelationID, Type: d.Type,
			ReceivedID: d.ReceivedID, Arrival: d.Arrival,
		})
	}
	return shown
}

func (o Operator) mayReadLog(at leader.Source) bool {
	return o.may(access.Read, at.VHost, view.KindOf(at.Exchange), at.Name)
}

// CountDiscards counts the discards that keep selects by their place and reason, and the messages that were
// unroutable at those places.
func (o Operator) CountDiscards(vhostName string, keep func(leader.Place, state.DiscardReason) bool) (view.DiscardCounts, error) {
	return withLock(o, access.Management, func() (view.DiscardCounts, error) {
		counts := view.DiscardCounts{Reasons: map[string]int64{}}
		if _, err := o.scope(vhostName); err != nil {
			return counts, err
		}
		for at := range leader.Paced(o.l, maps.Keys(o.sources(vhostName))) {
			tally, _ := o.l.TallyOf(at)
			place, readable := leader.Place{Kind: view.KindOf(at.Exchange), Name: at.Name}, o.mayReadLog(at)
			if keep(place, state.Unroutable) {
				addUnrouted(&counts.Unroutable, &tally)
			}
			kept := int64(0)
			for reason, count := range tally.Discards {
				switch {
				case !keep(place, reason):
				case readable:
					counts.Reasons[string(reason)] += count
					kept += count
				default:
					counts.Hidden += count
				}
			}
			counts.Forgotten += min(kept, forgotten(&tally))
			counts.Crowded = counts.Crowded || at.VHost.HasMostDiscardLogs()
		}
		return counts, nil
	})
}

// forgotten counts the discards of a source that have no record any more.
func forgotten(tally *state.Tally) (count int64) {
	for _, n := range tally.Discards {
		count += n
	}
	return max(0, count-state.DiscardsPerSource)
}

func addUnrouted(u *view.Unrouted, tally *state.Tally) {
	u.Count += tally.Faults[exchange.Unroutable]
	u.Discarded += tally.Discards[state.Unroutable]
	u.Returned += tally.Faults[state.FateReturned]
	u.Kept += tally.Faults[state.FateKept]
	u.DeadLetters += tally.Faults[state.FateDeadLetter]
	if tally.UnroutableAt > u.LastAt {
		u.LastAt, u.LastKey = tally.UnroutableAt, tally.UnroutableKey
	}
}
