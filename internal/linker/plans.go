package linker

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/linkdef"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// The names of what links declare at their sources begin with these.
const (
	shovelPrefix     = "shovel: "
	federationPrefix = "federation: "
)

// An identity is what stays the same while a link's settings change.
type identity struct {
	// kind is one of view's kinds of link. name is that of the shovel, or of the federated exchange or queue.
	kind, vhost, name string
	// upstream is that of a federation link, and remote the name of the exchange or queue there.
	upstream, remote string
	key              string
}

// A plan is all that a link is made from.
type plan struct {
	identity
	parameter *state.Parameter
	paused    bool
	// overrides are those of its set, in a form to compare.
	overrides string

	shovel   linkdef.Shovel
	source   linkdef.Upstream
	exchange *state.Exchange
}

func (r *run) isFor(p *plan) bool {
	return r.parameter.IsSetAs(p.parameter) && r.paused == p.paused && r.overrides == p.overrides && r.exchange == p.exchange
}

func (i identity) id() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", [...]string{i.kind, i.vhost, i.name, i.upstream, i.remote, i.key})))
}

func (i identity) title() string {
	if i.kind == view.LinkShovel {
		return fmt.Sprintf("shovel '%s'", i.name)
	}
	return fmt.Sprintf("%s '%s' from upstream '%s'", i.kind, i.name, i.upstream)
}

// sourceQueue returns the queue that the link consumes, and whether that is one of its own, which it binds to an exchange.
func (p *plan) sourceQueue() (name string, own bool) {
	switch {
	case p.kind == view.LinkQueue:
		return p.remote, false
	case p.kind == view.LinkExchange:
		name = fmt.Sprintf("%s%s -> %s", federationPrefix, p.remote, p.name)
	case p.shovel.From.Queue != "":
		return p.shovel.From.Queue, false
	default:
		name = shovelPrefix + p.name
	}
	const room = 230 // which leaves that for the id, and for the letter of an exchange
	return strings.ToValidUTF8(name[:min(len(name), room)], "") + " " + p.id(), true
}

func (p *plan) sourceURIs() []linkdef.URI {
	if p.kind == view.LinkShovel {
		return p.shovel.From.URIs
	}
	return p.source.URIs
}

func (p *plan) destinationURIs() []linkdef.URI {
	if p.kind == view.LinkShovel {
		return p.shovel.To.URIs
	}
	return []linkdef.URI{{VHost: p.vhost}}
}

// plans returns the links that there should be, in an order that does not change.
func (k *Linker) plans() (plans []*plan, err error) {
	l := k.config.Leader
	err = l.Do(func() error {
		for v := range leader.Paced(l, maps.Values(l.State.VHosts)) {
			if len(v.Parameters) == 0 {
				continue
			}
			plans = append(plans, k.shovelsOf(v)...)
			plans = append(plans, k.federationOf(l.VHost(v))...)
		}
		if l.Stopped() { // so a walk may have been cut short
			return leader.ErrStopped
		}
		return nil
	})
	slices.SortFunc(plans, func(a, b *plan) int {
		return cmp.Or(cmp.Compare(a.vhost, b.vhost), cmp.Compare(b.kind, a.kind), cmp.Compare(a.name, b.name), cmp.Compare(a.upstream, b.upstream))
	})
	return plans, err
}

func (k *Linker) shovelsOf(v *state.VHost) (plans []*plan) {
	for stored := range leader.Paced(k.config.Leader, maps.Values(v.Parameters)) {
		if stored.Component != linkdef.ComponentShovel {
			continue
		}
		p := &plan{identity: identity{kind: view.LinkShovel, vhost: v.Name, name: stored.Name, key: stored.Key}, parameter: stored, paused: stored.Paused}
		p.shovel, _, _ = linkdef.ReadShovel(linkdef.Value(stored.Value)) // it was checked when it was set
		plans = append(plans, p)
	}
	return plans
}

// federationOf leaves out what links have declared here. Two brokers that federate all from each other would never be done.
func (k *Linker) federationOf(v *leader.VHost) (plans []*plan) {
	if !slices.ContainsFunc(v.Ranked(false), federates) {
		return nil
	}
	// A policy may be replaced while the walk lets the lock go. A link that it missed would have its queue deleted.
	l, known := k.config.Leader, map[*state.Policy][]plan{nil: nil}
	byPolicy := func(policy *state.Policy) []plan {
		if _, ok := known[policy]; !ok {
			known[policy] = upstreamsOf(v.VHost, policy)
		}
		return known[policy]
	}
	seen := map[identity]bool{}
	add := func(p plan, kind, name, remote string) {
		p.kind, p.name, p.remote = kind, name, cmp.Or(remote, name)
		if !seen[p.identity] && !isOfLink(name) {
			seen[p.identity], plans = true, append(plans, &p)
		}
	}
	for x := range leader.Paced(l, maps.Values(v.Exchanges)) {
		for _, p := range byPolicy(v.ExchangePolicy(x.Name)) {
			p.exchange = x
			add(p, view.LinkExchange, x.Name, p.source.Exchange)
		}
	}
	for q := range leader.Paced(l, v.LiveQueues()) {
		if q.Owner != 0 || q.Stream || q.Parking {
			continue
		}
		for _, p := range byPolicy(q.CurrentPolicy()) {
			add(p, view.LinkQueue, q.Name, p.source.Queue)
		}
	}
	return plans
}

func federates(policy *state.Policy) bool {
	component, _ := linkdef.Named(policy.Definition)
	return component != ""
}

func isOfLink(name string) bool {
	return strings.HasPrefix(name, federationPrefix) || strings.HasPrefix(name, shovelPrefix)
}

// upstreamsOf returns a plan that lacks only its exchange or queue, for each upstream that a policy names and that exists.
func upstreamsOf(v *state.VHost, policy *state.Policy) (plans []plan) {
	members, setPaused := membersOf(v, policy)
	for _, member := range members {
		stored := v.Parameters[state.ParameterName{Component: linkdef.ComponentUpstream, Name: member.Upstream}]
		if stored == nil {
			continue
		}
		p := plan{
			identity: identity{vhost: v.Name, upstream: stored.Name, key: stored.Key}, parameter: stored,
			paused: stored.Paused || setPaused, overrides: member.Overrides.Without("upstream").Canonical(),
		}
		p.source, _, _ = linkdef.ReadUpstream(member.Apply(linkdef.Value(stored.Value))) // both were checked when they were set
		plans = append(plans, p)
	}
	return plans
}

func membersOf(v *state.VHost, policy *state.Policy) (members []linkdef.Member, paused bool) {
	component, name := linkdef.Named(policy.Definition)
	switch set := v.Parameters[state.ParameterName{Component: component, Name: name}]; {
	case component == linkdef.ComponentUpstream:
		return []linkdef.Member{{Upstream: name}}, false
	case component == linkdef.UpstreamPatternKey:
		matches, _ := linkdef.Matching(name) // it was checked when it was set
		return upstreamsNamed(v, matches), false
	case name == linkdef.AllUpstreams:
		return upstreamsNamed(v, func(string) bool { return true }), false
	case set != nil:
		members, _, _ = linkdef.ReadSet(linkdef.Value(set.Value)) // it was checked when it was set
		paused = set.Paused
	}
	return members, paused
}

func upstreamsNamed(v *state.VHost, matches func(string) bool) (members []linkdef.Member) {
	for each := range v.Parameters {
		if each.Component == linkdef.ComponentUpstream && matches(each.Name) {
			members = append(members, linkdef.Member{Upstream: each.Name})
		}
	}
	return members
}
