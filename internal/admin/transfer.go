package admin

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// Import is Leader.Import on an administrator's authority. A dry run is refused as an import would be,
// and changes nothing.
func (o Operator) Import(plan leader.Plan, dryRun bool) error {
	if err := o.l.CheckMemory("definitions", refusal.Exhausted); err != nil {
		return err
	}
	defer o.refreshLinks()
	return o.do(access.Administrator, func() error {
		d, err := plan(o.l.State)
		if err != nil || d == nil {
			return err
		}
		return o.l.AwaitDecidable(d, func() error {
			if dryRun {
				return nil
			}
			return o.awaitChange(d, "", "definitions imported", "changes", fmt.Sprintf(
				"%d users, %d vhosts, %d permissions, %d topic permissions, %d policies, %d exchanges, %d queues, %d bindings, %d schedules, %d parameters",
				len(d.Users), len(d.VHosts), len(d.Permissions), len(d.TopicPermissions), len(d.Policies), len(d.Exchanges), len(d.Queues), len(d.Bindings), len(d.Schedules),
				len(d.Parameters)))
		})
	})
}

// Export returns the definitions of one virtual host, or Everywhere, in no order.
// Exclusive queues are left out, and the large bodies of schedules are added to large.
func (o Operator) Export(vhostName string, large *Payloads) (*state.Define, error) {
	d := &state.Define{}
	vhosts, err := withLock(o, access.Administrator, func() ([]*leader.VHost, error) {
		for _, u := range o.l.State.Users {
			d.Users = append(d.Users, *u)
			d.Limits = appendLimits(d.Limits, state.Limit{User: u.Name}, o.l.State.UserLimits[u.Name])
		}
		if name := o.l.State.Settings[state.ClusterNameSetting]; name != "" {
			d.Settings = []state.Setting{{Name: state.ClusterNameSetting, Value: name}}
		}
		return o.scope(vhostName)
	})
	if err != nil {
		return nil, err
	}
	users := map[string]bool{}
	for _, u := range d.Users {
		users[u.Name] = true
	}
	for _, v := range vhosts {
		err := o.do(access.Administrator, func() error {
			if v.Gone() {
				return nil
			}
			o.export(v, d)
			exportParameters(o.l, v, d)
			return o.awaitExportOfSchedules(v, d, large)
		})
		if err != nil {
			return nil, err
		}
	}
	dropLooseBindings(d)
	d.Permissions = slices.DeleteFunc(d.Permissions, func(p state.Permission) bool { return !users[p.User] }) // made meanwhile
	d.TopicPermissions = slices.DeleteFunc(d.TopicPermissions, func(p state.TopicPermission) bool { return !users[p.User] })
	return d, nil
}

func (o Operator) export(v *leader.VHost, d *state.Define) {
	d.VHosts = append(d.VHosts, v.VHostDef)
	for p := range maps.Values(v.Permissions) {
		d.Permissions = append(d.Permissions, *p)
	}
	for p := range v.Topics.All() {
		d.TopicPermissions = append(d.TopicPermissions, *p)
	}
	for _, p := range slices.Concat(v.Ranked(false), v.Ranked(true)) {
		d.Policies = append(d.Policies, *p)
	}
	d.Limits = appendLimits(d.Limits, state.Limit{VHost: v.Name}, v.Limits)
	d.Queues = slices.Grow(d.Queues, len(v.Queues))
	for q := range leader.Paced(o.l, maps.Values(v.Queues)) {
		if q.Owner == 0 {
			def := q.QueueDef
			def.Pause = q.PausedAt != 0
			d.Queues = append(d.Queues, def)
		}
	}
	for x := range leader.Paced(o.l, maps.Values(v.Exchanges)) {
		if state.Builtin(x.Name) == nil {
			d.Exchanges = append(d.Exchanges, *x)
		}
		d.Bindings = slices.Grow(d.Bindings, v.Graph.CountFrom(x.Name))
		for b := range leader.Paced(o.l, v.Graph.From(x.Name)) {
			d.Bindings = append(d.Bindings, v.Binding(b))
		}
	}
}

// dropLooseBindings removes those to exclusive queues, and to what was made or deleted during the export.
func dropLooseBindings(d *state.Define) {
	type end struct {
		vhost, name string
		exchange    bool
	}
	exported := map[end]bool{}
	for _, q := range d.Queues {
		exported[end{q.VHost, q.Name, false}] = true
	}
	for _, x := range d.Exchanges {
		exported[end{x.VHost, x.Name, true}] = true
	}
	d.Bindings = slices.DeleteFunc(d.Bindings, func(b state.Binding) bool {
		return !exported[end{b.VHost, b.Destination, b.ToExchange}] && (!b.ToExchange || state.Builtin(b.Destination) == nil)
	})
}

// SetClusterName gives the cluster the name that clients and the API see.
func (o Operator) SetClusterName(name string) error {
	return o.do(access.Administrator, func() error {
		if err := session.CheckName("cluster name", name); err != nil {
			return err
		}
		return o.awaitChange(&state.Define{Settings: []state.Setting{{Name: state.ClusterNameSetting, Value: name}}}, "", "cluster named", "name", name)
	})
}
