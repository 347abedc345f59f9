package engine

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// UnroutableQueue keeps, if the broker is asked to, what no exchange could route.
const UnroutableQueue = "cloakroom.unroutable"

// A vhost is a virtual host with its policies worked out.
type vhost struct {
	*state.VHost
	e        *Engine
	policies []*state.Policy // in the order in which they are tried
	// announced are costly policies on their way into the state, against which declarations are checked too.
	announced []candidate
	// exchangePolicies caches policyFor. It may hold exchanges that are gone.
	exchangePolicies map[string]*state.Policy
	// undecided has the objects that a policy cannot be decided for, with its name. It may hold some that are gone.
	undecided map[Place]string
	// traffic counts, for each exchange that has had any, messages as Published and their copies as Delivered.
	traffic map[string]*Counters
	// removals sums those of its queues, and awaitingRemovals has the channels whose next publish waits for one.
	removals         int
	awaitingRemovals map[*Channel]struct{}
	// arrivals counts the publishes that its queues are tracking.
	arrivals int
}

func (e *Engine) vhost(stored *state.VHost) *vhost {
	v := e.vhosts[stored]
	if v == nil {
		v = &vhost{VHost: stored, e: e, traffic: map[string]*Counters{}}
		e.vhosts[stored] = v
		v.reloadPolicies()
	}
	return v
}

// queue returns nil if there is none of that name.
func (v *vhost) queue(name string) *liveQueue {
	if q := v.Queues[name]; q != nil {
		return v.e.queues[q.ID]
	}
	return nil
}

// liveQueues yields those that the engine knows, which is all of them unless it has stopped.
func (v *vhost) liveQueues() iter.Seq[*liveQueue] {
	return func(yield func(*liveQueue) bool) {
		for _, stored := range v.Queues {
			if q := v.e.queues[stored.ID]; q != nil && !yield(q) {
				return
			}
		}
	}
}

func (v *vhost) reloadPolicies() {
	for _, old := range v.policies {
		if v.Policies[old.Name] != old {
			delete(v.e.patterns, old.Pattern) // whatever else has the same pattern compiles it again
		}
	}
	v.policies = slices.SortedFunc(maps.Values(v.Policies), byPrecedence)
	v.exchangePolicies, v.undecided = map[string]*state.Policy{}, map[Place]string{}
	for q := range v.liveQueues() {
		if !q.stale {
			q.stale, v.e.stale = true, append(v.e.stale, q)
		}
	}
	v.e.reloadStale()
}

// reloadStale gives some queues their new settings, and leaves the rest to the next tick. It goes by
// the clock, since what a name costs depends on the patterns; no result does.
func (e *Engine) reloadStale() {
	const patience = 10 * time.Millisecond
	if len(e.stale) == 0 {
		return
	}
	for began := time.Now(); len(e.stale) > 0 && time.Since(began) < patience; {
		q := e.stale[len(e.stale)-1]
		e.stale[len(e.stale)-1], e.stale = nil, e.stale[:len(e.stale)-1]
		q.stale = false
		if !q.gone {
			q.reloadSettings()
		}
	}
	if len(e.stale) > 0 {
		e.wakeTimers()
		return
	}
	for _, s := range e.sessions {
		for ch := range s.channels {
			ch.watchTimeout(0)
		}
	}
}

func byPrecedence(a, b *state.Policy) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
}

// policyFor returns the policy that applies to the named object, which is of the given kinds, or nil.
func (v *vhost) policyFor(name string, kinds ...string) *state.Policy {
	match, undecided := v.e.firstMatch(v.policies, name, kinds)
	v.noteUndecided(Place{view.KindOf(slices.Contains(kinds, "exchanges")), name}, undecided)
	return match
}

func covers(p *state.Policy, kinds []string) bool {
	return p.ApplyTo == "all" || slices.Contains(kinds, p.ApplyTo)
}

// firstMatch also returns the first policy before that one which cannot be decided for the name, if any.
func (e *Engine) firstMatch(policies []*state.Policy, name string, kinds []string) (match, undecided *state.Policy) {
	for _, p := range policies {
		if !covers(p, kinds) {
			continue
		}
		matched, decided := e.selectsExisting(p, name)
		if matched {
			return p, undecided
		}
		if !decided && undecided == nil {
			undecided = p
		}
	}
	return nil, undecided
}

func (v *vhost) exchangePolicy(name string) *state.Policy {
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

// Alternate and HasQueue answer the routing graph's questions.
func (v *vhost) Alternate(name string) (string, bool) {
	x := v.Exchanges[name]
	if x == nil {
		return "", false
	}
	return settings.Alternate(x.Arguments, definitionOf(v.exchangePolicy(name)))
}

func (v *vhost) HasQueue(name string) bool { return v.Queues[name] != nil }

// route returns the names of a message's queues, valid until the next call, and reports what went wrong on the way.
func (v *vhost) route(from string, keys []string, headers field.Table) []string {
	result := &v.e.routed
	v.Graph.Route(from, routable(keys, headers), v, result)
	v.e.chargeRouting(&v.e.pacing.routing)
	traffic := v.traffic[from]
	if traffic == nil {
		traffic = &Counters{}
		v.traffic[from] = traffic
	}
	traffic.Published++
	traffic.Delivered += int64(len(result.Queues))
	for _, w := range result.Warnings {
		v.warnOfAlternate(w)
	}
	if len(result.Queues) == 0 {
		v.e.warnOfUnroutable(v.exchangeSource(from), keys[0])
	}
	return result.Queues
}

// unroutableQueue returns nil unless the broker keeps unroutable messages.
func (v *vhost) unroutableQueue() *liveQueue {
	if !v.e.config.KeepUnroutable {
		return nil
	}
	return v.queue(UnroutableQueue)
}

func (e *Engine) provideUnroutableQueues() {
	const maxMessages, maxBytes = 10_000, 1 << 30
	e.timers.provide = false
	if !e.config.KeepUnroutable {
		return
	}
	var missing state.Define
	for _, v := range e.m.VHosts {
		if v.Queues[UnroutableQueue] == nil && !e.m.VHostIsGoing(v.Name) {
			limits := field.Table(nil).Append("x-max-length", field.Int64(maxMessages)).Append("x-max-length-bytes", field.Int64(maxBytes))
			missing.Queues = append(missing.Queues, state.QueueDef{VHost: v.Name, Name: UnroutableQueue, Durable: true, Arguments: limits, Parking: true})
		}
	}
	if len(missing.Queues) > 0 {
		e.propose(&missing, op{done: func(r *state.Result) { e.timers.provide = e.timers.provide || r.Err != nil }})
	}
}

// Explain routes a message as a publish would, with a trace, and publishes nothing.
func (s *Session) Explain(from, routingKey string, headers field.Table) (*exchange.Result, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.e.leave()
	if _, err := s.findExchange(from, permitAny); err != nil {
		return nil, err
	}
	keys, err := routingKeys(routingKey, headers)
	if err != nil {
		return nil, err
	}
	result := &exchange.Result{Trace: true}
	s.vhost.Graph.Route(from, routable(keys, headers), s.vhost, result)
	return result, nil
}
