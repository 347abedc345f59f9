package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// A policy is never passed over because its pattern is hard to match. So every policy of a virtual
// host must be decidable for every name in it, and whichever of the two comes second is refused.
// That holds even where another policy wins, since the other may be deleted.

// A candidate is a policy with its pattern.
type candidate struct {
	*state.Policy
	pattern *pattern
}

// A trial is policies to be matched against names. It needs no lock.
type trial struct {
	policies []candidate
	names    *nameList
}

type nameList struct{ queues, exchanges []string }

// addQueue also adds the queue that the broker would make for its failures, which it could not refuse then.
func (l *nameList) addQueue(name string) { l.queues = append(l.queues, name, errorQueueOf(name)) }

// errorQueueOf asks a queue that has only a name, as the one in question may not exist yet.
func errorQueueOf(name string) string {
	return (&liveQueue{Queue: &state.Queue{QueueDef: state.QueueDef{Name: name}}}).errorQueueName()
}

// standingNames returns those that a virtual host has or may be given by the broker. It may be yet to be made.
func (e *Engine) standingNames(vhostName string) *nameList {
	names := &nameList{queues: []string{UnroutableQueue}, exchanges: state.BuiltinNames()}
	if v := e.m.VHosts[vhostName]; v != nil {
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

// ifDecidable calls commit, which proposes d and waits for it, unless d would leave a policy
// undecidable for a name. It lets the lock go while it matches costly patterns, so that they hold up no one else.
func (e *Engine) ifDecidable(d *state.Define, commit func() error) error {
	policies, added := map[string][]candidate{}, newNames(d)
	for i := range d.Policies {
		if c := (candidate{&d.Policies[i], compilePattern(d.Policies[i].Pattern)}); c.pattern.costly() {
			policies[c.VHost] = append(policies[c.VHost], c)
			defer e.announce(c)()
		}
	}
	var trials []trial
	if len(policies) > 0 {
		// Declarations from now on see the announcement. Those that did not must be in the state.
		if err := e.awaitProposals(); err != nil {
			return err
		}
	}
	tried := map[*state.Policy]bool{}
	for vhostName, own := range policies {
		trials = append(trials, trial{own, e.standingNames(vhostName)})
		if names := added[vhostName]; names != nil {
			trials = append(trials, trial{own, names})
		}
		for _, c := range own {
			tried[c.Policy] = true
		}
	}
	// Policies may be set while the lock is let go, so look again until there is none that is new.
	for {
		for vhostName, names := range added {
			if others := e.untriedPolicies(vhostName, d, tried); len(others) > 0 {
				trials = append(trials, trial{others, names})
			}
		}
		if len(trials) == 0 {
			return commit()
		}
		if err := e.runTrials(trials); err != nil {
			return err
		}
		trials = nil
	}
}

// announce has declarations checked against a policy that is not yet in the state, until withdraw is called.
func (e *Engine) announce(c candidate) (withdraw func()) {
	stored := e.m.VHosts[c.VHost]
	if stored == nil {
		return func() {}
	}
	v := e.vhost(stored)
	v.announced = append(v.announced, c)
	return func() { v.announced = slices.DeleteFunc(v.announced, func(other candidate) bool { return other == c }) }
}

// untriedPolicies returns the costly ones, apart from those that d replaces, and marks them as tried.
func (e *Engine) untriedPolicies(vhostName string, d *state.Define, tried map[*state.Policy]bool) (untried []candidate) {
	stored := e.m.VHosts[vhostName]
	if stored == nil {
		return nil
	}
	v := e.vhost(stored)
	all := slices.Clone(v.announced)
	for _, p := range v.policies {
		replaces := func(next state.Policy) bool { return next.VHost == p.VHost && next.Name == p.Name }
		if compiled := e.pattern(p.Pattern); compiled.costly() && !slices.ContainsFunc(d.Policies, replaces) {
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

// runTrials lets the lock go meanwhile.
func (e *Engine) runTrials(trials []trial) error {
	e.leave()
	defer e.m.Lock()
	for _, t := range trials {
		// So that the same fault is always the one named.
		slices.Sort(t.names.queues)
		slices.Sort(t.names.exchanges)
		for _, c := range t.policies {
			// A queue's type can follow its virtual host's default, so a policy for either type counts.
			if err := e.decide(c, "queue", t.names.queues, "queues", settings.Classic+"_queues", settings.Quorum+"_queues"); err != nil {
				return err
			}
			if err := e.decide(c, "exchange", t.names.exchanges, "exchanges"); err != nil {
				return err
			}
		}
	}
	return nil
}

// decide needs no lock.
func (e *Engine) decide(c candidate, noun string, names []string, kinds ...string) error {
	if !covers(c.Policy, kinds) {
		return nil
	}
	for _, name := range names {
		if e.ctx.Err() != nil {
			return ErrStopped
		}
		if _, err := e.matched.ask(selects, c.pattern, name); err != nil && name != "" {
			return undecidable(c.Policy, noun, name, err)
		}
	}
	return nil
}

// undecidable puts the name last, because AMQP cuts a reason off at 255 bytes.
func undecidable(p *state.Policy, noun, name string, cause error) error {
	if noun == "queue" && strings.HasSuffix(name, errorSuffix) {
		noun = "error queue"
	}
	return refusal.Errorf(refusal.Invalid, "the pattern of policy '%s' in vhost '%s' cannot be decided, as %v: simplify it, or use another name than %s '%s'",
		p.Name, p.VHost, cause, noun, name)
}

// selectsExisting reports whether a policy selects an object that exists. ifDecidable has seen nearly
// all such names. The rest are those that the first release stored, and the error queues of error queues.
func (e *Engine) selectsExisting(p *state.Policy, name string) (matched, decided bool) {
	if p.Pattern == ".*" {
		return true, true
	}
	compiled := e.pattern(p.Pattern)
	matched, err := e.matched.ask(selects, compiled, name)
	// Clients can have any number of the second kind made, and so must not get the higher limit for them.
	if err != nil && !strings.HasSuffix(name, errorSuffix+errorSuffix) {
		matched, err = e.matched.ask(selectsStored, compiled, name)
	}
	if err != nil {
		e.config.Logger.Warn("a policy's pattern cannot be decided for this one name, and does not select it: simplify the pattern",
			"vhost", p.VHost, "policy", p.Name, "name", name, "error", err)
	}
	return matched, err == nil
}

// noteUndecided remembers the policy that cannot be decided for an object, or with nil that there is none.
func (v *vhost) noteUndecided(o Place, p *state.Policy) {
	if p == nil {
		delete(v.undecided, o)
		return
	}
	if len(v.undecided) > 2*(len(v.Queues)+len(v.Exchanges)) {
		maps.DeleteFunc(v.undecided, func(o Place, _ string) bool { return !v.has(o) })
	}
	v.undecided[o] = p.Name
}

// undecidedHoles lists the objects that may lack a policy which was meant for them.
func (v *vhost) undecidedHoles() (problems []view.Problem) {
	for name := range v.Exchanges {
		v.exchangePolicy(name) // which is only worked out on demand
	}
	for o, policy := range v.undecided {
		if v.has(o) {
			problems = append(problems, view.Problem{
				Problem: view.ProblemUndecidedPolicy, VHost: v.Name, Kind: o.Kind, Name: o.Name,
				Text: fmt.Sprintf("The pattern of policy '%s' cannot be decided for %s '%s', and so does not select it: simplify the pattern.", policy, o.Kind, o.Name),
			})
		}
	}
	return problems
}
