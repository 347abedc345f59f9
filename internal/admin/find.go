package admin

import (
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/journal"
)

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

// Unseen says what a search of a virtual host, or of Everywhere, cannot look into.
func (o Operator) Unseen(vhostName string) (view.Unseen, error) {
	return withLock(o, access.Management, func() (unseen view.Unseen, _ error) {
		vhosts, err := o.scope(vhostName)
		if err != nil {
			return unseen, err
		}
		for _, v := range vhosts {
			if !o.id.MayEnter(v.VHost) {
				unseen.VHosts++
			} else {
				o.addUnseen(&unseen, v)
			}
		}
		return unseen, nil
	})
}

func (o Operator) addUnseen(unseen *view.Unseen, v *leader.VHost) {
	for q := range leader.Paced(o.l, v.LiveQueues()) {
		if q.Messages.Count+q.Messages.Deferred > 0 && !o.may(access.Read, v.VHost, view.KindQueue, q.Name) {
			unseen.Unreadable++
		}
		if !q.Settings.Journal {
			unseen.Unjournalled++
		}
	}
	for j := range leader.Paced(o.l, maps.Values(v.Journals)) {
		if j.Entries.Count > 0 && !o.may(access.Read, v.VHost, view.KindQueue, j.Queue+journal.Suffix) {
			unseen.Unreadable++
		}
	}
	for at, tally := range o.tallies(v.Name) {
		if o.mayReadLog(at) {
			unseen.Forgotten += forgotten(&tally)
		} else if len(tally.Discards) > 0 {
			unseen.Unreadable++
		}
	}
	unseen.Crowded = unseen.Crowded || v.HasMostDiscardLogs()
}
