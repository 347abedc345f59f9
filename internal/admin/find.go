package admin

import (
	"cmp"
	"iter"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/journal"
)

// covers reports whether a list of the scope, a virtual host or Everywhere, has what is in the named one.
func (o Operator) covers(scope, vhostName string) bool {
	v := o.l.State.VHosts[vhostName]
	return v != nil && (scope == Everywhere || scope == vhostName) && (v.Permissions[o.id.Name] != nil || o.id.Is(access.Monitoring))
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
	if o.l.State.VHosts[v.Name] != v || o.l.Patterns.Permit(v, o.id.Name, access.Read, view.KindOf(at.Exchange), at.Name) != nil {
		return nil
	}
	for _, d := range o.l.RecordsOf(at) {
		shown = append(shown, view.Discard{
			VHost: v.Name, Kind: view.KindOf(at.Exchange), Name: at.Name, Reason: string(d.Reason), At: d.At, PayloadBytes: d.Size,
			Exchange: d.Exchange, RoutingKey: d.RoutingKey, MessageID: d.MessageID, CorrelationID: d.CorrelationID, Type: d.Type,
		})
	}
	return shown
}

// Searchable returns the names of the queues, and of the queues with journals, in which there is
// something that the session may read.
func (s *Session) Searchable() (queues, journals []string, err error) {
	err = s.Do(func() error {
		for name, q := range s.VHost().Queues {
			if q.Messages.Count+q.Messages.Deferred > 0 && s.Permit(access.Read, "queue", name) == nil {
				queues = append(queues, name)
			}
		}
		for name, j := range s.VHost().Journals {
			if j.Entries.Count > 0 && s.Permit(access.Read, "queue", name+journal.Suffix) == nil {
				journals = append(journals, name)
			}
		}
		return nil
	})
	slices.Sort(queues)
	slices.Sort(journals)
	return queues, journals, err
}
