package admin

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/linkdef"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// A parameter makes the broker dial out, so each change to one takes an administrator.

// Parameters lists those of links, in no order and without their passwords.
func (o Operator) Parameters(vhostName string) ([]view.Parameter, error) {
	stored, err := withLock(o, access.Policymaker, func() (stored []*state.Parameter, err error) {
		vhosts, err := o.scope(vhostName)
		if err != nil {
			return nil, err
		}
		for _, v := range vhosts {
			stored = slices.AppendSeq(stored, maps.Values(v.Parameters))
		}
		return stored, nil
	})
	var shown []view.Parameter
	for _, p := range stored {
		shown = append(shown, view.Parameter{VHost: p.VHost, Component: p.Component, Name: p.Name, Value: linkdef.Shown(p.Value), User: p.User, Paused: p.Paused})
	}
	return shown, err
}

// PutParameter creates or replaces one, whose user has come from access.Identity.StandIn. With keepPause, one that is paused stays so.
func (o Operator) PutParameter(p state.Parameter, keepPause bool) (created bool, err error) {
	if err := o.l.CheckMemory("parameters", refusal.Exhausted); err != nil {
		return false, err
	}
	err = o.changeLinks(func() (err error) {
		if o.l.State.VHosts[p.VHost] == nil {
			return state.NoVHost(p.VHost)
		}
		old := o.l.State.Parameter(p.ParameterRef)
		created, old = old == nil, cmp.Or(old, &state.Parameter{})
		p.Paused = p.Paused || keepPause && old.Paused
		p.Value, err = linkdef.Unhide(p.Value, old.Value)
		if err != nil {
			return refusal.Errorf(refusal.Invalid, "%v", err)
		}
		return o.awaitChange(&state.Define{Parameters: []state.Parameter{p}}, p.VHost, "parameter set", "component", p.Component, "name", p.Name)
	})
	return created, err
}

// PauseParameter stops its links, or lets them go on.
func (o Operator) PauseParameter(ref state.ParameterRef, paused bool) error {
	return o.changeLinks(func() error {
		found, err := o.findParameter(ref)
		if err != nil || found.Paused == paused {
			return err
		}
		next, what := *found, "parameter resumed"
		next.Paused = paused
		if paused {
			what = "parameter paused"
		}
		return o.awaitChange(&state.Define{Parameters: []state.Parameter{next}}, ref.VHost, what, "component", ref.Component, "name", ref.Name)
	})
}

// DeleteParameter ends its links.
func (o Operator) DeleteParameter(ref state.ParameterRef) error {
	return o.changeLinks(func() error {
		if _, err := o.findParameter(ref); err != nil {
			return err
		}
		return o.awaitChange(&state.Remove{Parameters: []state.ParameterRef{ref}}, ref.VHost, "parameter deleted", "component", ref.Component, "name", ref.Name)
	})
}

func (o Operator) findParameter(ref state.ParameterRef) (*state.Parameter, error) {
	if found := o.l.State.Parameter(ref); found != nil {
		return found, nil
	}
	return nil, state.NotFound(ref.Component, ref.Name, ref.VHost)
}

// changeLinks makes one change at a time, so that a pause cannot bring back what is being replaced or deleted.
// The lists of links show it once it returns.
func (o Operator) changeLinks(change func() error) error {
	o.a.changingLinks.Lock()
	defer o.a.changingLinks.Unlock()
	defer o.refreshLinks()
	return o.do(access.Administrator, change)
}

func (o Operator) refreshLinks() {
	if o.a.Links != nil {
		o.a.Links.Refresh()
	}
}

func exportParameters(l *leader.Leader, v *leader.VHost, d *state.Define) {
	for p := range leader.Paced(l, maps.Values(v.Parameters)) {
		d.Parameters = append(d.Parameters, *p)
	}
}
