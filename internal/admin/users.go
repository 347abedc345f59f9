package admin

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// Users, virtual hosts and permissions. What is given to a Put has been checked by package definitions.

func noUser(name string) error { return refusal.Errorf(refusal.NotFound, "no user '%s'", name) }

// showUser needs the lock.
func (o Operator) showUser(u *state.User) view.User {
	return view.User{Name: u.Name, PasswordHash: u.PasswordHash, HashingAlgorithm: u.Algorithm, Tags: u.Tags, Limits: showLimits(o.l.State.UserLimits[u.Name])}
}

// Users lists the users, in order.
func (o Operator) Users() ([]view.User, error) {
	users, err := withLock(o, access.Administrator, func() (users []view.User, _ error) {
		for u := range leader.Paced(o.l, maps.Values(o.l.State.Users)) {
			users = append(users, o.showUser(u))
		}
		return users, nil
	})
	slices.SortFunc(users, func(a, b view.User) int { return cmp.Compare(a.Name, b.Name) })
	return users, err
}

// User describes one user.
func (o Operator) User(name string) (view.User, error) {
	return withLock(o, access.Administrator, func() (view.User, error) {
		if u := o.l.State.Users[name]; u != nil {
			return o.showUser(u), nil
		}
		return view.User{}, noUser(name)
	})
}

// PutUser creates or replaces a user.
func (o Operator) PutUser(u state.User) (created bool, err error) {
	return withLock(o, access.Administrator, func() (bool, error) {
		created := o.l.State.Users[u.Name] == nil
		return created, o.setUser(u)
	})
}

// EditUser replaces a user with what edit makes of a copy.
func (o Operator) EditUser(name string, edit func(*state.User)) error {
	return o.do(access.Administrator, func() error {
		if o.l.State.Users[name] == nil {
			return noUser(name)
		}
		u := *o.l.State.Users[name]
		edit(&u)
		return o.setUser(u)
	})
}

func (o Operator) setUser(u state.User) error {
	return o.awaitChange(&state.Define{Users: []state.User{u}}, "", "user set", "name", u.Name, "tags", strings.Join(u.Tags, ","))
}

// DeleteUsers deletes those of the users that exist, ends their connections, and returns how many they were.
func (o Operator) DeleteUsers(names ...string) (int, error) {
	return withLock(o, access.Administrator, func() (int, error) {
		known := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return o.l.State.Users[name] == nil })
		if len(known) == 0 {
			return 0, nil
		}
		return len(known), o.awaitChange(&state.Remove{Users: known}, "", "user deleted", "name", strings.Join(known, ","))
	})
}

// VHosts lists one virtual host, or all that the user may see.
func (o Operator) VHosts(name string) ([]view.VHost, error) {
	return listing[*leader.VHost, view.VHost]{
		pick: slices.Values[[]*leader.VHost],
		show: func(views []view.VHost, v *leader.VHost) []view.VHost {
			given := view.VHostSettings{Description: v.Description, Tags: v.Tags, DefaultQueueType: settings.QueueType(nil, v.DefaultQueueType)}
			shown := view.VHost{Name: v.Name, VHostSettings: given, Metadata: given, ClusterState: map[string]string{o.node: "running"}}
			for _, q := range v.Queues {
				o.l.Queue(q.ID).AddDepth(&shown.Depth)
			}
			return append(views, shown)
		},
	}.run(o, name)
}

// PutVHost creates or changes a virtual host. As in RabbitMQ, its creator may do anything in it.
// A token has only its scopes, and a user who shares its name is someone else.
func (o Operator) PutVHost(def state.VHostDef) (created bool, err error) {
	return withLock(o, access.Administrator, func() (bool, error) {
		old, define := o.l.State.VHosts[def.Name], &state.Define{VHosts: []state.VHostDef{def}}
		creator := o.id.OwnUser()
		if old == nil && creator != "" {
			define.Permissions = []state.Permission{{VHost: def.Name, User: creator, Configure: ".*", Write: ".*", Read: ".*"}}
		}
		if old != nil && def.DefaultQueueType == "" {
			define.VHosts[0].DefaultQueueType = old.DefaultQueueType
		}
		return old == nil, o.awaitChange(define, def.Name, "virtual host set")
	})
}

// DeleteVHost deletes a virtual host with all that is in it.
func (o Operator) DeleteVHost(name string) error {
	return o.do(access.Administrator, func() error {
		if o.l.State.VHosts[name] == nil {
			return state.NoVHost(name)
		}
		return o.awaitChange(&state.Remove{VHosts: []string{name}, Deleted: []state.Subject{state.VHostSubject(name)}}, name, "virtual host deleted")
	})
}

// Permissions lists those in one virtual host or Everywhere, of one user or, if user is empty, of all.
func (o Operator) Permissions(vhostName, user string) ([]view.Permission, error) {
	if err := o.id.Require(access.Administrator); err != nil {
		return nil, err
	}
	if user != "" {
		if _, err := o.User(user); err != nil {
			return nil, err
		}
	}
	return listing[*state.Permission, view.Permission]{
		pick: inEach(func(v *leader.VHost) map[string]*state.Permission { return v.Permissions }),
		order: func(a, b *state.Permission) int {
			return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.User, b.User))
		},
		show: func(views []view.Permission, p *state.Permission) []view.Permission {
			if user != "" && p.User != user {
				return views
			}
			return append(views, view.Permission{User: p.User, VHost: p.VHost, Configure: p.Configure, Write: p.Write, Read: p.Read})
		},
	}.run(o, vhostName)
}

// PutPermission sets what a user may do in a virtual host. It acts on their live connections too.
func (o Operator) PutPermission(p state.Permission) (created bool, err error) {
	return withLock(o, access.Administrator, func() (bool, error) {
		v := o.l.State.VHosts[p.VHost]
		created := v != nil && v.Permissions[p.User] == nil
		return created, o.awaitChange(&state.Define{Permissions: []state.Permission{p}}, p.VHost, "permission set",
			"name", p.User, "configure", p.Configure, "write", p.Write, "read", p.Read)
	})
}

// DeletePermission shuts a user out of a virtual host, and ends their connections to it.
func (o Operator) DeletePermission(vhostName, user string) error {
	return o.do(access.Administrator, func() error {
		if v := o.l.State.VHosts[vhostName]; v == nil || v.Permissions[user] == nil {
			return NoPermission(vhostName, user)
		}
		return o.awaitChange(&state.Remove{Permissions: []state.Name{{VHost: vhostName, Name: user}}}, vhostName, "permission deleted", "name", user)
	})
}

// NoPermission is the refusal of a permission that does not exist.
func NoPermission(vhost, user string) error {
	return refusal.Errorf(refusal.NotFound, "user '%s' has no permission in vhost '%s'", user, vhost)
}
