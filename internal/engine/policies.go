package engine

import (
	"cmp"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

const maxPreviewMatches = 200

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
		pick: inEach(func(v *vhost) map[string]*state.Policy { return v.Policies }),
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
	return withLock(o, Policymaker, func() (created bool, err error) {
		if _, err := o.vhost(p.VHost, Administrator); err != nil {
			return false, err
		}
		err = o.e.ifDecidable(define, func() error {
			v, err := o.vhost(p.VHost, Administrator) // the lock may have been let go
			if err != nil {
				return err
			}
			created = v.Policies[p.Name] == nil
			definition, _ := p.Definition.MarshalJSON() // it cannot fail
			return o.change(define, p.VHost, "policy set",
				"policy", p.Name, "pattern", p.Pattern, "apply_to", p.ApplyTo, "definition", string(definition))
		})
		return created, err
	})
}

// DeletePolicy deletes a policy.
func (o Operator) DeletePolicy(vhostName, name string) error {
	if err := o.enter(Policymaker); err != nil {
		return err
	}
	defer o.e.leave()
	v, err := o.vhost(vhostName, Administrator)
	if err != nil {
		return err
	}
	if v.Policies[name] == nil {
		return NoPolicy(vhostName, name)
	}
	return o.change(&state.Remove{Policies: []state.Name{{VHost: vhostName, Name: name}}}, vhostName, "policy deleted", "policy", name)
}

// A subject is an object as policies see it. queueType is empty for an exchange.
type subject struct{ name, queueType string }

// kinds returns the values of apply-to that cover the object.
func (s subject) kinds() []string {
	if s.queueType == "" {
		return []string{"exchanges"}
	}
	return []string{"queues", s.queueType + "_queues"}
}

// match returns the objects that a policy selects, in order, and how many of them are queues.
func (o Operator) match(p *state.Policy) (v *vhost, matches []subject, queues int, err error) {
	matches, err = withLock(o, Policymaker, func() (all []subject, err error) {
		if v, err = o.vhost(p.VHost, Administrator); err != nil {
			return nil, err
		}
		for name := range v.Exchanges {
			all = append(all, subject{name: name})
		}
		for name, q := range v.Queues {
			all = append(all, subject{name, settings.QueueType(q.Arguments, v.DefaultQueueType)})
		}
		return all, nil
	})
	if err != nil {
		return nil, nil, 0, err
	}
	compiled := compilePattern(p.Pattern)
	matches = slices.DeleteFunc(matches, func(s subject) bool {
		if err != nil || s.name == "" || !covers(p, s.kinds()) {
			return true
		}
		matched, undecided := o.e.matched.ask(selects, compiled, s.name)
		if undecided != nil {
			err = undecidable(p, view.KindOf(s.queueType == ""), s.name, undecided)
		} else if o.e.ctx.Err() != nil {
			err = ErrStopped
		}
		if matched && s.queueType != "" {
			queues++
		}
		return !matched
	})
	if err != nil {
		return nil, nil, 0, err
	}
	slices.SortFunc(matches, func(a, b subject) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.queueType, b.queueType))
	})
	return v, matches, queues, nil
}

// PreviewPolicy says what a policy would match, and where another would win.
func (o Operator) PreviewPolicy(p state.Policy) (view.PolicyPreview, error) {
	v, matches, queues, err := o.match(&p)
	if err != nil {
		return view.PolicyPreview{}, err
	}
	return withLock(o, Policymaker, func() (view.PolicyPreview, error) {
		preview := view.PolicyPreview{Queues: queues, Exchanges: len(matches) - queues, Matches: []view.PolicyMatch{}}
		others := slices.DeleteFunc(slices.Clone(v.policies), func(other *state.Policy) bool { return other.Name == p.Name })
		for _, s := range matches[:min(len(matches), maxPreviewMatches)] {
			match := view.PolicyMatch{Kind: view.KindOf(s.queueType == ""), Name: s.name, Applies: true}
			if rival, _ := o.e.firstMatch(others, s.name, s.kinds()); rival != nil {
				match.Rival, match.Applies = rival.Name, byPrecedence(&p, rival) < 0
			}
			preview.Matches = append(preview.Matches, match)
		}
		return preview, nil
	})
}
