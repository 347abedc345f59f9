package engine

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// Import is Engine.Import on an administrator's authority. A dry run is refused as an import would be,
// and changes nothing.
func (o Operator) Import(plan func(*state.Machine) (*state.Define, error), dryRun bool) error {
	if err := o.e.CheckMemory("definitions", refusal.Exhausted); err != nil {
		return err
	}
	if err := o.enter(Administrator); err != nil {
		return err
	}
	defer o.e.leave()
	d, err := plan(o.e.m)
	if err != nil || d == nil {
		return err
	}
	return o.e.ifDecidable(d, func() error {
		if dryRun {
			return nil
		}
		return o.change(d, "", "definitions imported", "changes", fmt.Sprintf(
			"%d users, %d vhosts, %d permissions, %d policies, %d exchanges, %d queues, %d bindings",
			len(d.Users), len(d.VHosts), len(d.Permissions), len(d.Policies), len(d.Exchanges), len(d.Queues), len(d.Bindings)))
	})
}

// Import is Define for what users have written, in which a policy may be undecidable for a name.
func (e *Engine) Import(plan func(*state.Machine) (*state.Define, error)) error {
	e.m.Lock()
	defer e.leave()
	d, err := plan(e.m)
	if err != nil || d == nil {
		return err
	}
	return e.ifDecidable(d, func() error {
		if _, err := e.execute(d); err != nil {
			return err
		}
		return e.awaitProposals() // those that the new definitions have led to
	})
}

// Export returns the definitions of one virtual host, or Everywhere, in no order.
// Exclusive queues are left out.
func (o Operator) Export(vhostName string) (*state.Define, error) {
	d := &state.Define{}
	vhosts, err := withLock(o, Administrator, func() ([]*vhost, error) {
		for _, u := range o.e.m.Users {
			d.Users = append(d.Users, *u)
		}
		if name := o.e.m.Settings[state.ClusterNameSetting]; name != "" {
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
		if err := o.enter(Administrator); err != nil {
			return nil, err
		}
		if o.e.m.VHosts[v.Name] == v.VHost {
			v.export(d)
		}
		stopped := o.e.stopped()
		o.e.leave()
		if stopped {
			return nil, ErrStopped
		}
	}
	dropLooseBindings(d)
	d.Permissions = slices.DeleteFunc(d.Permissions, func(p state.Permission) bool { return !users[p.User] }) // made meanwhile
	return d, nil
}

func (v *vhost) export(d *state.Define) {
	d.VHosts = append(d.VHosts, v.VHostDef)
	for p := range maps.Values(v.Permissions) {
		d.Permissions = append(d.Permissions, *p)
	}
	for p := range maps.Values(v.Policies) {
		d.Policies = append(d.Policies, *p)
	}
	d.Queues = slices.Grow(d.Queues, len(v.Queues))
	for q := range paced(v.e, maps.Values(v.Queues)) {
		if q.Owner == 0 {
			d.Queues = append(d.Queues, q.QueueDef)
		}
	}
	for x := range paced(v.e, maps.Values(v.Exchanges)) {
		if state.Builtin(x.Name) == nil {
			d.Exchanges = append(d.Exchanges, *x)
		}
		d.Bindings = slices.Grow(d.Bindings, v.Graph.CountFrom(x.Name))
		for b := range paced(v.e, v.Graph.From(x.Name)) {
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
	if err := o.enter(Administrator); err != nil {
		return err
	}
	defer o.e.leave()
	if err := checkName("cluster name", name); err != nil {
		return err
	}
	return o.change(&state.Define{Settings: []state.Setting{{Name: state.ClusterNameSetting, Value: name}}}, "", "cluster named", "name", name)
}
