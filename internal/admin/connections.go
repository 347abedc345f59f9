package admin

import (
	"cmp"
	"iter"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// Views of clients. A user below Monitoring sees only their own connections and channels.

func (o Operator) sees(s *session.Session) bool {
	return s.User() == o.id.Name || o.id.Is(access.Monitoring)
}

func sessionListing[V any](o Operator, show func([]V, *session.Session) []V) listing[*session.Session, V] {
	return listing[*session.Session, V]{
		pick: func(vhosts []*leader.VHost) iter.Seq[*session.Session] {
			wanted := map[*leader.VHost]bool{}
			for _, v := range vhosts {
				wanted[v] = true
			}
			return slices.Values(slices.DeleteFunc(slices.Collect(o.a.Sessions.Connections()), func(s *session.Session) bool { return !wanted[s.VHost()] }))
		},
		order: func(a, b *session.Session) int { return cmp.Compare(a.ID(), b.ID()) },
		show: func(views []V, s *session.Session) []V {
			if !s.IsConnection() {
				return views
			}
			return show(views, s)
		},
	}
}

// Connections lists those to one virtual host, or Everywhere, oldest first.
func (o Operator) Connections(vhostName string) ([]view.Connection, error) {
	return sessionListing(o, func(views []view.Connection, s *session.Session) []view.Connection {
		if !o.sees(s) {
			return views
		}
		return append(views, s.Show(o.node))
	}).run(o, vhostName)
}

// Disconnect ends the connection with the given name, or if that is empty all those of a user, and
// returns how many. Only an administrator may end another's.
func (o Operator) Disconnect(name, user, reason string) (count int, err error) {
	return withLock(o, access.Management, func() (count int, err error) {
		for s := range o.a.Sessions.Connections() {
			if !o.sees(s) || name == "" && s.User() != user || name != "" && s.Name() != name {
				continue
			}
			if s.User() != o.id.Name {
				if err := o.id.Require(access.Administrator); err != nil {
					return count, err
				}
			}
			s.End(refusal.Errorf(refusal.Unavailable, "%.200s", reason))
			o.l.Audit(o.id.Name, s.VHost().Name, "connection closed", "connection", s.Name(), "reason", reason)
			count++
		}
		return count, nil
	})
}

// Channels lists those in one virtual host, or Everywhere. Only the one named detailed has its consumers.
func (o Operator) Channels(vhostName, detailed string) ([]view.Channel, error) {
	return sessionListing(o, func(views []view.Channel, s *session.Session) []view.Channel {
		if !o.sees(s) {
			return views
		}
		return s.ShowChannels(views, o.node, detailed)
	}).run(o, vhostName)
}

// Consumers lists those in one virtual host, or Everywhere. Spies are among them.
func (o Operator) Consumers(vhostName string) ([]view.Consumer, error) {
	return sessionListing(o, func(views []view.Consumer, s *session.Session) []view.Consumer {
		return s.ShowConsumers(views, o.node)
	}).run(o, vhostName)
}
