package leader

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

func (v *VHost) reloadPolicies() {
	for _, old := range slices.Concat(v.ranked, v.rankedCaps) {
		if v.PoliciesOfKind(old.Operator)[old.Name] != old {
			v.l.Patterns.Forget(old.Pattern) // whatever else has the same pattern compiles it again
		}
	}
	v.ranked = slices.SortedFunc(maps.Values(v.Policies), ByPrecedence)
	v.rankedCaps = slices.SortedFunc(maps.Values(v.OperatorPolicies), ByPrecedence)
	v.exchangePolicies, v.undecided = map[string]*state.Policy{}, map[Place]string{}
	for q := range v.LiveQueues() {
		if !q.stale {
			q.stale, v.l.stale = true, append(v.l.stale, q)
		}
	}
	v.l.reloadStale()
}

// reloadStale gives some queues their new settings, and leaves the rest to the next tick. It goes by
// the clock, since what a name costs depends on the patterns; no result does.
func (l *Leader) reloadStale() {
	const patience = 10 * time.Millisecond
	if len(l.stale) == 0 {
		return
	}
	for began := time.Now(); len(l.stale) > 0 && time.Since(began) < patience; {
		q := l.stale[len(l.stale)-1]
		l.stale[len(l.stale)-1], l.stale = nil, l.stale[:len(l.stale)-1]
		q.stale = false
		if !q.Gone() {
			q.reloadSettings()
		}
	}
	if len(l.stale) > 0 {
		l.TickSoon()
		return
	}
	l.clients.SettingsChanged()
}

// Ranked returns the operator policies, or else the ordinary ones, in the order in which they are tried.
func (v *VHost) Ranked(operator bool) []*state.Policy {
	if operator {
		return v.rankedCaps
	}
	return v.ranked
}

// ByPrecedence puts first the policy that wins.
func ByPrecedence(a, b *state.Policy) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
}

// policyFor returns the policy that applies to the named object, which is of the given kinds, or nil.
func (v *VHost) policyFor(name string, kinds ...string) *state.Policy {
	match, undecided := v.l.FirstMatch(v.ranked, name, kinds)
	v.noteUndecided(Place{view.KindOf(slices.Contains(kinds, "exchanges")), name}, undecided)
	return match
}

// Covers reports whether p applies to objects of one of the kinds.
func Covers(p *state.Policy, kinds []string) bool {
	return p.ApplyTo == "all" || slices.Contains(kinds, p.ApplyTo)
}

// FirstMatch returns the first of the policies that selects an object. It also returns the first policy before that one which cannot be decided for the name, if any.
func (l *Leader) FirstMatch(policies []*state.Policy, name string, kinds []string) (match, undecided *state.Policy) {
	for _, p := range policies {
		if !Covers(p, kinds) {
			continue
		}
		matched, decided := l.selectsExisting(p, name)
		if matched {
			return p, undecided
		}
		if !decided && undecided == nil {
			undecided = p
		}
	}
	return nil, undecided
}

// ExchangePolicy returns the one that applies to the named exchange, or nil.
func (v *VHost) ExchangePolicy(name string) *state.Policy {
	p, cached := v.exchangePolicies[name]
	if !cached && name != "" {
		if len(v.exchangePolicies) > 2*len(v.Exchanges) {
			clear(v.exchangePolicies)
		}
		p = v.policyFor(name, "exchanges")
		v.exchangePolicies[name] = p
	}
	return p
}

func definitionOf(p *state.Policy) field.Table {
	if p == nil {
		return nil
	}
	return p.Definition
}
