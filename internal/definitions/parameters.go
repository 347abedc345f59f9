package definitions

import (
	"cmp"
	"crypto/rand"
	"fmt"

	"github.com/cloakroom-mq/cloakroom/internal/linkdef"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// CheckParameter returns a shovel, an upstream or a set as the state is given it, and a warning for each key that will have no effect.
func CheckParameter(ref state.ParameterRef, value field.Value) (state.Parameter, []string, error) {
	if err := checkName("name", ref.Name); err != nil {
		return state.Parameter{}, nil, err
	}
	stored, warnings, err := linkdef.Check(ref.Component, ref.Name, value)
	if err != nil {
		return state.Parameter{}, nil, fmt.Errorf("value: %w", err)
	}
	return state.Parameter{ParameterRef: ref, Value: stored, Key: rand.Text()}, warnings, nil
}

func (p *parser) link(given *parameter) error {
	if err := p.place(&given.VHost); err != nil {
		return err
	}
	o := object{given.Component, given.VHost, given.Name}
	ref := state.ParameterRef{VHost: given.VHost, ParameterName: state.ParameterName{Component: given.Component, Name: given.Name}}
	checked, warnings, err := CheckParameter(ref, given.Value)
	if err == nil {
		_, err = linkdef.Unhide(checked.Value, "")
	}
	if err != nil { // RabbitMQ has more than this broker, such as shovels of AMQP 1.0
		return skippable(fmt.Errorf("%w, in %s", err, o))
	}
	for _, warning := range warnings {
		p.warn("%s: %s", o, warning)
	}
	checked.User, checked.Paused = cmp.Or(given.User, p.options.Importer), given.Paused
	if i, twice := p.positions[o]; twice {
		checked.Key = p.define.Parameters[i].Key
	}
	return add(p, &p.define.Parameters, o, checked)
}

// link leaves one paused that is. Otherwise the import of its usual file would start a restored copy's links.
func (p *planner) link(given *state.Parameter) comparison {
	old := p.in(given.VHost).Parameters[given.ParameterName]
	if old == nil {
		return comparison{}
	}
	given.Paused = given.Paused || old.Paused
	return comparison{exists: true, same: linkdef.Value(old.Value).Canonical() == linkdef.Value(given.Value).Canonical() && old.User == given.User && old.Paused == given.Paused}
}

func exportLinks(d *state.Define, where func(vhost string) string) []parameter {
	return sorted(d.Parameters, func(p state.Parameter) (parameter, []string) {
		out := parameter{VHost: where(p.VHost), Component: p.Component, Name: p.Name, Value: linkdef.Value(p.Value), User: p.User, Paused: p.Paused}
		return out, []string{p.VHost, p.Component, p.Name}
	})
}

func (n *narrator) link(p *state.Parameter) {
	stored := n.in(p.VHost).Parameters[p.ParameterName]
	old := cmp.Or(stored, p)
	value, pause := "", ""
	if old.Value != p.Value {
		value = "its value is replaced"
	}
	if p.Paused && !old.Paused {
		pause = "it is paused"
	}
	n.add(p.Component, p.VHost, p.Name, stored == nil, value, pause, differs("its user", old.User, p.User))
	if stored == nil && !p.Paused && p.Component != linkdef.ComponentUpstreamSet {
		n.caution("The %s '%s' in virtual host '%s' starts at once, and takes messages from its source.", p.Component, p.Name, p.VHost)
	}
}
