package engine

import (
	"cmp"
	"iter"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// covers reports whether a list of the scope, a virtual host or Everywhere, has what is in the named one.
func (o Operator) covers(scope, vhostName string) bool {
	v := o.e.m.VHosts[vhostName]
	return v != nil && (scope == Everywhere || scope == vhostName) && (v.Permissions[o.id.Name] != nil || o.id.is(Monitoring))
}

// tallies yields what has been counted at each source in the scope, a virtual host or Everywhere.
func (o Operator) tallies(scope string) iter.Seq2[source, state.Tally] {
	return func(yield func(source, state.Tally) bool) {
		for at := range o.sources(scope) {
			tally, _ := o.e.tallyOf(at)
			if !yield(at, tally) {
				return
			}
		}
	}
}

func (o Operator) sources(scope string) map[source]struct{} {
	return o.e.sources(func(vhostName string) bool { return o.covers(scope, vhostName) })
}

// Discards returns the records that keep selects, newest first. Since they tell of messages, the
// user needs read permission on the queue or the exchange.
func (o Operator) Discards(vhostName string, keep func(*view.Discard) bool) ([]view.Discard, error) {
	sources, err := withLock(o, Management, func() (map[source]struct{}, error) {
		_, err := o.scope(vhostName)
		return o.sources(vhostName), err
	})
	if err != nil {
		return nil, err
	}
	var found []view.Discard
	for at := range sources {
		records, err := withLock(o, Management, func() ([]view.Discard, error) { return o.showDiscards(at), nil })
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

func (o Operator) showDiscards(at source) (shown []view.Discard) {
	v := at.vhost
	if o.e.m.VHosts[v.Name] != v || !o.e.allows(v.Permissions[o.id.Name], permitRead, at.kind(), at.Name) {
		return nil
	}
	for _, d := range o.e.recordsOf(at) {
		shown = append(shown, view.Discard{
			VHost: v.Name, Kind: at.kind(), Name: at.Name, Reason: string(d.Reason), At: d.At, PayloadBytes: d.Size,
			Exchange: d.Exchange, RoutingKey: d.RoutingKey, MessageID: d.MessageID, CorrelationID: d.CorrelationID, Type: d.Type,
		})
	}
	return shown
}

// Searchable returns the names of the queues, and of the queues with journals, in which there is
// something that the session may read.
func (s *Session) Searchable() (queues, journals []string, err error) {
	if err := s.enter(); err != nil {
		return nil, nil, err
	}
	for name, q := range s.vhost.Queues {
		if q.Messages.Count+q.Messages.Deferred > 0 && s.allows(permitRead, "queue", name) {
			queues = append(queues, name)
		}
	}
	for name, j := range s.vhost.Journals {
		if j.Entries.Count > 0 && s.allows(permitRead, "queue", name+JournalSuffix) {
			journals = append(journals, name)
		}
	}
	s.e.leave()
	slices.Sort(queues)
	slices.Sort(journals)
	return queues, journals, nil
}
