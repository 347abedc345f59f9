package admin

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// maxPreviewed bounds the objects that a preview names. Its counts are of all.
const maxPreviewed = 200

// A subject is an object as policies see it. queueType is empty for an exchange.
type subject struct{ name, queueType string }

// kinds returns the values of apply-to that cover the object.
func (s subject) kinds() []string {
	if s.queueType == "" {
		return []string{"exchanges"}
	}
	return []string{"queues", settings.PolicyTarget(s.queueType)}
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
		if err != nil || s.name == "" || p.Operator && s.queueType == "" || !leader.Covers(p, s.kinds()) {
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

// PreviewPolicy says what a policy would match, where another policy or an argument would win, and what would be lost.
func (o Operator) PreviewPolicy(ctx context.Context, p state.Policy) (view.PolicyPreview, error) {
	v, matches, queues, err := o.match(&p)
	if err != nil {
		return view.PolicyPreview{}, err
	}
	preview := view.PolicyPreview{
		Queues: queues, Exchanges: len(matches) - queues, Matches: []view.PolicyMatch{}, Replaces: map[string]int{}, LosesTo: map[string]int{},
	}
	for slice := range slices.Chunk(matches, viewSlice) {
		err := o.do(access.Policymaker, func() error {
			others := slices.DeleteFunc(slices.Clone(v.Ranked(p.Operator)), func(other *state.Policy) bool { return other.Name == p.Name })
			for _, s := range slice {
				addMatch(&preview, o.previewMatch(v, &p, others, s))
			}
			return nil
		})
		if err != nil {
			return view.PolicyPreview{}, err
		}
	}
	preview.Losses, err = o.LossesBySetting(ctx, p)
	return preview, err
}

func addMatch(preview *view.PolicyPreview, m view.PolicyMatch) {
	if len(preview.Matches) < maxPreviewed {
		preview.Matches = append(preview.Matches, m)
	}
	if m.Replaces {
		preview.Replaces[m.Rival]++
	}
	if !m.Applies {
		preview.LosesTo[m.Rival]++
	}
	if len(m.Overrides) > 0 {
		preview.Overridden++
	}
}

func (o Operator) previewMatch(v *leader.VHost, p *state.Policy, others []*state.Policy, s subject) view.PolicyMatch {
	match := view.PolicyMatch{Kind: view.KindOf(s.queueType == ""), Name: s.name, Applies: true}
	var present *state.Policy
	var overrides field.Table
	if q := v.Queue(s.name); q != nil && p.Operator {
		present = q.OperatorPolicy // which no argument overrides
	} else if q != nil && s.queueType != "" {
		present, overrides = q.Policy, queueOverrides(s.queueType, q.Arguments, p.Definition)
	} else if x := v.Exchanges[s.name]; x != nil && s.queueType == "" {
		present, overrides = v.ExchangePolicy(s.name), exchangeOverrides(x.Arguments, p.Definition)
	}
	if rival, _ := o.l.FirstMatch(others, s.name, s.kinds()); rival != nil {
		match.Rival, match.Applies = rival.Name, leader.ByPrecedence(p, rival) < 0
		match.Replaces = match.Applies && present == rival
	}
	if match.Applies {
		match.Overrides = overrides
	}
	return match
}

// queueOverrides returns the arguments that give a queue another setting than the definition does.
// It tries each, so that the rules for which wins stay in package settings.
func queueOverrides(queueType string, arguments, definition field.Table) (overrides field.Table) {
	for key, value := range definition.All() {
		name := "x-" + string(key)
		own, ok := arguments.Get(name)
		if !ok {
			continue
		}
		policy, argument := field.Table(nil).Append(string(key), value), field.Table(nil).Append(name, own)
		if !reflect.DeepEqual(settings.ForQueue(queueType, argument, policy, false), settings.ForQueue(queueType, nil, policy, false)) {
			overrides = overrides.Append(name, own)
		}
	}
	return overrides
}

func exchangeOverrides(arguments, definition field.Table) field.Table {
	wanted, sets := settings.Alternate(nil, definition)
	if got, _ := settings.Alternate(arguments, definition); sets && got != wanted {
		return field.Table(nil).Append(alternateKey, field.String(got))
	}
	return nil
}
