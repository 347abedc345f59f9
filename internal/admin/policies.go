package admin

import (
	"cmp"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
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
func (o Operator) match(p *state.Policy) (v *leader.VHost, matches []subject, queues int, err error) {
	matches, err = withLock(o, access.Policymaker, func() (all []subject, err error) {
		if v, err = o.vhost(p.VHost, access.Administrator); err != nil {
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
	compiled := access.Compile(p.Pattern)
	matches = slices.DeleteFunc(matches, func(s subject) bool {
		if err != nil || s.name == "" || !leader.Covers(p, s.kinds()) {
			return true
		}
		matched, undecided := o.l.Patterns.Selects(compiled, s.name)
		if undecided != nil {
			err = leader.Undecidable(p, view.KindOf(s.queueType == ""), s.name, undecided)
		} else if o.l.Context().Err() != nil {
			err = leader.ErrStopped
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
	return withLock(o, access.Policymaker, func() (view.PolicyPreview, error) {
		preview := view.PolicyPreview{Queues: queues, Exchanges: len(matches) - queues, Matches: []view.PolicyMatch{}}
		others := slices.DeleteFunc(slices.Clone(v.Ranked), func(other *state.Policy) bool { return other.Name == p.Name })
		for _, s := range matches[:min(len(matches), maxPreviewMatches)] {
			match := view.PolicyMatch{Kind: view.KindOf(s.queueType == ""), Name: s.name, Applies: true}
			if rival, _ := o.l.FirstMatch(others, s.name, s.kinds()); rival != nil {
				match.Rival, match.Applies = rival.Name, leader.ByPrecedence(&p, rival) < 0
			}
			preview.Matches = append(preview.Matches, match)
		}
		return preview, nil
	})
}
