package leader

import (
	"maps"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A policy is never passed over because its pattern is hard to match. So every policy of a virtual
// host must be decidable for every name in it, and whichever of the two comes second is refused.
// That holds even where another policy wins, since the other may be deleted.

// A candidate is a policy with its pattern.
type candidate struct {
	*state.Policy
	pattern *access.Pattern
}

// A matching is policies to be matched against names. It needs no lock.
type matching struct {
	policies []candidate
	names    *nameList
}

type nameList struct{ queues, exchanges []string }

// addQueue also adds the queue that the broker would make for its failures, which it could not refuse then.
func (n *nameList) addQueue(name string) { n.queues = append(n.queues, name, queue.ErrorQueueOf(name)) }

// standingNames returns those that a virtual host has or may be given by the broker. It may be yet to be made.
func (l *Leader) standingNames(vhostName string) *nameList {
	names := &nameList{queues: []string{UnroutableQueue}, exchanges: state.BuiltinNames()}
	if v := l.State.VHosts[vhostName]; v != nil {
		for name := range v.Queues {
			names.addQueue(name)
		}
		for name := range v.Exchanges {
			names.exchanges = append(names.exchanges, name)
		}
	}
	return names
}

// newNames returns those that d adds, by virtual host.
func newNames(d *state.Define) map[string]*nameList {
	byHost := map[string]*nameList{}
	in := func(vhostName string) *nameList {
		if byHost[vhostName] == nil {
			byHost[vhostName] = &nameList{}
		}
		return byHost[vhostName]
	}
	for _, q := range d.Queues {
		in(q.VHost).addQueue(q.Name)
	}
	for _, x := range d.Exchanges {
		names := in(x.VHost)
		names.exchanges = append(names.exchanges, x.Name)
	}
	return byHost
}

// AwaitDecidable calls commit, which proposes d and waits for it, unless d would leave a policy
// undecidable for a name. It lets the lock go while it matches costly patterns, so that they hold up no one else.
func (l *Leader) AwaitDecidable(d *state.Define, commit func() error) error {
	policies, added := map[string][]candidate{}, newNames(d)
	for i := range d.Policies {
		if c := (candidate{&d.Policies[i], access.Compile(d.Policies[i].Pattern)}); c.pattern.Costly() {
			policies[c.VHost] = append(policies[c.VHost], c)
			defer l.announce(c)()
		}
	}
	var matchings []matching
	if len(policies) > 0 {
		// Declarations from now on see the announcement. Those that did not must be in the state.
		if err := l.AwaitProposals(); err != nil {
			return err
		}
	}
	tried := map[*state.Policy]bool{}
	for vhostName, own := range policies {
		matchings = append(matchings, matching{own, l.standingNames(vhostName)})
		if names := added[vhostName]; names != nil {
			matchings = append(matchings, matching{own, names})
		}
		for _, c := range own {
			tried[c.Policy] = true
		}
	}
	// Policies may be set while the lock is let go, so look again until there is none that is new.
	for {
		for vhostName, names := range added {
			if others := l.untriedPolicies(vhostName, d, tried); len(others) > 0 {
				matchings = append(matchings, matching{others, names})
			}
		}
		if len(matchings) == 0 {
			return commit()
		}
		if err := l.awaitUnlocked(func() error { return l.runMatchings(matchings) }); err != nil {
			return err
		}
		matchings = nil
	}
}

// announce has declarations checked against a policy that is not yet in the state, until withdraw is called.
func (l *Leader) announce(c candidate) (withdraw func()) {
	stored := l.State.VHosts[c.VHost]
	if stored == nil {
		return func() {}
	}
	v := l.VHost(stored)
	v.announced = append(v.announced, c)
	return func() { v.announced = slices.DeleteFunc(v.announced, func(other candidate) bool { return other == c }) }
}

// untriedPolicies returns the costly ones, apart from those that d replaces, and marks them as tried.
func (l *Leader) untriedPolicies(vhostName string, d *state.Define, tried map[*state.Policy]bool) (untried []candidate) {
	stored := l.State.VHosts[vhostName]
	if stored == nil {
		return nil
	}
	v := l.VHost(stored)
	all := slices.Clone(v.announced)
	for _, p := range slices.Concat(v.ranked, v.rankedCaps) {
		replaces := func(next state.Policy) bool {
			return next.VHost == p.VHost && next.Name == p.Name && next.Operator == p.Operator
		}
		if compiled := l.Patterns.Stored(p.Pattern); compiled.Costly() && !slices.ContainsFunc(d.Policies, replaces) {
			all = append(all, candidate{p, compiled})
		}
	}
	for _, c := range all {
		if !tried[c.Policy] {
			tried[c.Policy], untried = true, append(untried, c)
		}
	}
	return untried
}

// runMatchings needs no lock.
func (l *Leader) runMatchings(matchings []matching) error {
	for _, t := range matchings {
		// So that the same fault is always the one named.
		slices.Sort(t.names.queues)
		slices.Sort(t.names.exchanges)
		for _, c := range t.policies {
			// A queue's type can follow its virtual host's default, so a policy for either type counts.
			if err := l.decide(c, "queue", t.names.queues, "queues", settings.PolicyTarget(settings.Classic), settings.PolicyTarget(settings.Quorum), settings.PolicyTarget(settings.Stream)); err != nil {
				return err
			}
			if err := l.decide(c, "exchange", t.names.exchanges, "exchanges"); err != nil {
				return err
			}
		}
	}
	return nil
}

// decide needs no lock.
func (l *Leader) decide(c candidate, noun string, names []string, kinds ...string) error {
	if !Covers(c.Policy, kinds) {
		return nil
	}
	for _, name := range names {
		if l.ctx.Err() != nil {
			return ErrStopped
		}
		if _, err := l.Patterns.Selects(c.pattern, name); err != nil && name != "" {
			return Undecidable(c.Policy, noun, name, err)
		}
	}
	return nil
}

// Undecidable refuses a policy or a name. It puts the name last, because AMQP cuts a reason off at 255 bytes.
func Undecidable(p *state.Policy, noun, name string, cause error) error {
	if noun == "queue" && strings.HasSuffix(name, queue.ErrorSuffix) {
		noun = "error queue"
	}
	return refusal.Errorf(refusal.Invalid, "the pattern of policy '%s' in vhost '%s' cannot be decided, as %v: simplify it, or use another name than %s '%s'",
		p.Name, p.VHost, cause, noun, name)
}

// selectsExisting reports whether a policy selects an object that exists. AwaitDecidable has seen nearly
// all such names. The rest are those that the first release stored, and the error queues of error queues.
func (l *Leader) selectsExisting(p *state.Policy, name string) (matched, decided bool) {
	if p.Pattern == ".*" {
		return true, true
	}
	compiled := l.Patterns.Stored(p.Pattern)
	matched, err := l.Patterns.Selects(compiled, name)
	// Clients can have any number of the second kind made, and so must not get the higher limit for them.
	if err != nil && !strings.HasSuffix(name, queue.ErrorSuffix+queue.ErrorSuffix) {
		matched, err = l.Patterns.SelectsStored(compiled, name)
	}
	if err != nil {
		l.Config.Logger.Warn("a policy's pattern cannot be decided for this one name, and does not select it: simplify the pattern",
			"vhost", p.VHost, "policy", p.Name, "name", name, "error", err)
	}
	return matched, err == nil
}

// noteUndecided remembers the policy that cannot be decided for an object, or with nil that there is none.
func (v *VHost) noteUndecided(o Place, p *state.Policy) {
	if p == nil {
		delete(v.undecided, o)
		return
	}
	if len(v.undecided) > 2*(len(v.Queues)+len(v.Exchanges)) {
		maps.DeleteFunc(v.undecided, func(o Place, _ string) bool { return !v.Has(o) })
	}
	v.undecided[o] = p.Name
}

// Undecided returns the objects that may lack a policy which was meant for them, with its name.
func (v *VHost) Undecided() map[Place]string {
	for name := range v.Exchanges {
		v.ExchangePolicy(name) // which is only worked out on demand
	}
	maps.DeleteFunc(v.undecided, func(o Place, _ string) bool { return !v.Has(o) })
	return v.undecided
}
