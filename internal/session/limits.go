package session

import (
	"cmp"
	"errors"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// Every node attaches its sessions to the leader, so the leader's counts are those of the whole cluster.
// They fall short only while some node has yet to report. A newcomer that a limit applies to waits for that.

// reportPatience is how long it waits. A node that is silent for longer is most likely down, and its
// clients want their places elsewhere. If it does come back, its sessions get only the room that is left.
const reportPatience = time.Second

// A Tally counts the connections and channels of a user or a virtual host.
type Tally struct{ Connections, Channels int64 }

// tallies has no entry that is zero.
type tallies struct {
	byUser  map[string]Tally
	byVHost map[*state.VHost]Tally
	// givenUp means that newcomers have been let in while some node was absent.
	givenUp bool
}

// TallyOfUser and TallyOfVHost need the lock.
func (r *Registry) TallyOfUser(name string) Tally     { return r.tallies.byUser[name] }
func (r *Registry) TallyOfVHost(v *state.VHost) Tally { return r.tallies.byVHost[v] }

func addTally[K comparable](all map[K]Tally, key K, more Tally) {
	sum := Tally{all[key].Connections + more.Connections, all[key].Channels + more.Channels}
	if sum == (Tally{}) {
		delete(all, key)
	} else {
		all[key] = sum
	}
}

// count passes over the session of an HTTP request, and one that has been forgotten.
func (s *Session) count(more Tally) {
	if s.link != nil && s.r.sessions[s.connection.ID] == s {
		addTally(s.r.tallies.byUser, s.User(), more)
		addTally(s.r.tallies.byVHost, s.vhost.VHost, more)
	}
}

// awaitTallies waits until the counts are whole, or for reportPatience.
func (r *Registry) awaitTallies() error {
	l, began := r.Leader, time.Now()
	return l.Await(func() bool {
		r.tallies.givenUp = l.AnyAbsent() && (r.tallies.givenUp || time.Since(began) >= reportPatience)
		return r.tallies.givenUp || !l.AnyAbsent()
	})
}

// awaitPlace refuses a session that the limits have no room for. One that is Known keeps its place, even
// under a limit that has been lowered, unless that may have been given to another.
func (r *Registry) awaitPlace(snapshot *Snapshot) error {
	m, user := r.Leader.State, snapshot.Identity.Name
	v := m.VHosts[snapshot.VHost]
	if v == nil || !snapshot.Identity.MayEnter(v) || snapshot.Known && !snapshot.Lapsed && !r.tallies.givenUp {
		return nil // open has the refusal, if there is one
	}
	_, hostBounded := v.Limits.Bound(state.MaxConnections)
	_, userBounded := m.UserLimits[user].Bound(state.MaxConnections)
	if !snapshot.Known && (hostBounded || userBounded) {
		if err := r.awaitTallies(); err != nil {
			return err
		}
	}
	return cmp.Or(r.checkConnections(v, user), r.checkChannels(user, len(snapshot.Channels)))
}

// checkConnections has RabbitMQ's texts.
func (r *Registry) checkConnections(v *state.VHost, user string) error {
	if limit, bounded := v.Limits.Bound(state.MaxConnections); bounded && r.TallyOfVHost(v).Connections >= limit {
		return refusal.Errorf(refusal.NotAllowed, "access to vhost '%s' refused for user '%s': connection limit (%d) is reached", v.Name, user, limit)
	}
	if limit, bounded := r.Leader.State.UserLimits[user].Bound(state.MaxConnections); bounded && r.TallyOfUser(user).Connections >= limit {
		return refusal.Errorf(refusal.NotAllowed, "connection refused for user '%s': user connection limit (%d) is reached", user, limit)
	}
	return nil
}

func (r *Registry) checkChannels(user string, more int) error {
	if limit, bounded := r.Leader.State.UserLimits[user].Bound(state.MaxChannels); bounded && more > 0 && r.TallyOfUser(user).Channels+int64(more) > limit {
		return refusal.Errorf(refusal.NotAllowed, "number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", user, limit)
	}
	return nil
}

func (s *Session) awaitPlaceForChannel() error {
	if _, bounded := s.l.State.UserLimits[s.User()].Bound(state.MaxChannels); !bounded {
		return nil
	}
	return cmp.Or(s.r.awaitTallies(), s.r.checkChannels(s.User(), 1))
}

// forChannel turns a refusal for max-bytes into one that ends only a channel, so that the connection's consumers go on.
func forChannel(err error) error {
	if errors.Is(err, state.ErrOverQuota) {
		return errors.Join(refusal.Errorf(refusal.Invalid, "%s", refusal.From(err).Text), state.ErrOverQuota)
	}
	return err
}

// awaitDefining is that of the session's virtual host, with the refusal that suits its client.
func (s *Session) awaitDefining(bytes int64, commit func() error) error {
	err := s.vhost.AwaitDefining(bytes, commit)
	if s.link == nil {
		return err
	}
	return forChannel(err)
}
