package admin

import (
	"cmp"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func showPolicy(p *state.Policy) view.Policy {
	return view.Policy{VHost: p.VHost, Name: p.Name, Pattern: p.Pattern, ApplyTo: p.ApplyTo, Definition: p.Definition, Priority: p.Priority}
}

func effective(p *state.Policy) view.EffectivePolicy {
	if p == nil {
		return view.EffectivePolicy{}
	}
	return view.EffectivePolicy{Policy: p.Name, EffectivePolicyDefinition: p.Definition}
}

// Policies lists those of one virtual host, or Everywhere.
func (o Operator) Policies(vhostName string) ([]view.Policy, error) {
	return listing[*state.Policy, view.Policy]{
		pick: inEach(func(v *leader.VHost) map[string]*state.Policy { return v.Policies }),
		order: func(a, b *state.Policy) int {
			return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name))
		},
		show: func(views []view.Policy, p *state.Policy) []view.Policy { return append(views, showPolicy(p)) },
	}.run(o, vhostName)
}

// NoPolicy is the refusal of a policy that does not exist.
func NoPolicy(vhost, name string) error { return state.NotFound("policy", name, vhost) }

// PutPolicy creates or replaces a policy that package definitions has checked. It has acted when this returns.
func (o Operator) PutPolicy(p state.Policy) (created bool, err error) {
	define := &state.Define{Policies: []state.Policy{p}}
	return withLock(o, access.Policymaker, func() (created bool, err error) {
		if _, err := o.vhost(p.VHost, access.Administrator); err != nil {
			return false, err
		}
		err = o.l.AwaitDecidable(define, func() error {
			v, err := o.vhost(p.VHost, access.Administrator) // the lock may have been let go
			if err != nil {
				return err
			}
			created = v.Policies[p.Name] == nil
			definition, _ := p.Definition.MarshalJSON() // it cannot fail
			return o.awaitChange(define, p.VHost, "policy set",
				"policy", p.Name, "pattern", p.Pattern, "apply_to", p.ApplyTo, "definition", string(definition))
		})
		return created, err
	})
}

// DeletePolicy deletes a policy.
func (o Operator) DeletePolicy(vhostName, name string) error {
	return o.do(access.Policymaker, func() error {
		v, err := o.vhost(vhostName, access.Administrator)
		if err != nil {
			return err
		}
		if v.Policies[name] == nil {
			return NoPolicy(vhostName, name)
		}
		return o.awaitChange(&state.Remove{Policies: []state.Name{{VHost: vhostName, Name: name}}}, vhostName, "policy deleted", "policy", name)
	})
}
