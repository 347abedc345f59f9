package admin

import (
	"cmp"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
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

func effectiveFor(q *leader.Queue) view.EffectivePolicy {
	shown := effective(q.Policy)
	if p := q.OperatorPolicy; p != nil {
		shown.OperatorPolicy, shown.EffectivePolicyDefinition = p.Name, settings.Merge(shown.EffectivePolicyDefinition, p.Definition)
	}
	return shown
}

// Policies lists those of one virtual host, or Everywhere.
func (o Operator) Policies(vhostName string) ([]view.Policy, error) {
	return o.PoliciesOfKind(vhostName, false)
}

// OperatorPolicies is Policies for those that cap the others.
func (o Operator) OperatorPolicies(vhostName string) ([]view.Policy, error) {
	return o.PoliciesOfKind(vhostName, true)
}

// PoliciesOfKind is one or the other.
func (o Operator) PoliciesOfKind(vhostName string, operator bool) ([]view.Policy, error) {
	return listing[*state.Policy, view.Policy]{
		pick: inEach(func(v *leader.VHost) map[string]*state.Policy { return v.PoliciesOfKind(operator) }),
		order: func(a, b *state.Policy) int {
			return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name))
		},
		show: func(views []view.Policy, p *state.Policy) []view.Policy { return append(views, showPolicy(p)) },
	}.run(o, vhostName)
}

// NoPolicy is the refusal of a policy that does not exist.
func NoPolicy(vhost, name string, operator bool) error {
	return state.NotFound(view.PolicyNoun(operator), name, vhost)
}

// rankToSet returns who may change a policy of the kind.
func rankToSet(operator bool) access.Rank {
	if operator {
		return access.Administrator
	}
	return access.Policymaker
}

// PutPolicy creates or replaces a policy that package definitions has checked. It has acted when this returns.
func (o Operator) PutPolicy(p state.Policy) (created bool, err error) {
	define := &state.Define{Policies: []state.Policy{p}}
	return withLock(o, rankToSet(p.Operator), func() (created bool, err error) {
		if _, err := o.vhost(p.VHost, access.Administrator); err != nil {
			return false, err
		}
		err = o.l.AwaitDecidable(define, func() error {
			v, err := o.vhost(p.VHost, access.Administrator) // the lock may have been let go
			if err != nil {
				return err
			}
			old := v.PoliciesOfKind(p.Operator)[p.Name]
			created = old == nil
			definition, _ := p.Definition.MarshalJSON() // it cannot fail
			return v.AwaitDefining(p.Weight()-old.Weight(), func() error {
				return o.awaitChange(define, p.VHost, view.PolicyNoun(p.Operator)+" set",
					"policy", p.Name, "pattern", p.Pattern, "apply_to", p.ApplyTo, "definition", string(definition))
			})
		})
		return created, err
	})
}

// DeletePolicy deletes a policy, or an operator policy.
func (o Operator) DeletePolicy(vhostName, name string, operator bool) error {
	remove := &state.Remove{Policies: []state.Name{{VHost: vhostName, Name: name}}}
	if operator {
		remove = &state.Remove{OperatorPolicies: remove.Policies}
	}
	return o.do(rankToSet(operator), func() error {
		v, err := o.vhost(vhostName, access.Administrator)
		if err != nil {
			return err
		}
		if v.PoliciesOfKind(operator)[name] == nil {
			return NoPolicy(vhostName, name, operator)
		}
		return o.awaitChange(remove, vhostName, view.PolicyNoun(operator)+" deleted", "policy", name)
	})
}
