package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/linkdef"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// A Linker runs the shovels and the federation links.
type Linker interface {
	// Links may be called with the leader's lock.
	Links() []view.Link
	// Refresh returns once the links are as the state has them.
	Refresh()
	Restart(id string)
}

// linksIn returns them in order, for a caller that has checked what the user may see.
func (a *Admin) linksIn(covers func(vhost string) bool) []view.Link {
	if a.Links == nil {
		return nil
	}
	found := slices.DeleteFunc(a.Links.Links(), func(l view.Link) bool { return !covers(l.VHost) })
	slices.SortFunc(found, func(a, b view.Link) int {
		return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Title, b.Title), cmp.Compare(a.ID, b.ID))
	})
	return found
}

// Links lists the shovels and the federation links.
func (o Operator) Links(vhostName string) ([]view.Link, error) {
	visible := map[string]bool{}
	err := o.do(access.Management, func() error {
		vhosts, err := o.scope(vhostName)
		if err != nil {
			return err
		}
		for _, v := range vhosts {
			visible[v.Name] = true
		}
		return nil
	})
	return o.a.linksIn(func(vhost string) bool { return visible[vhost] }), err
}

// Shovels lists those among the links.
func (o Operator) Shovels(vhostName string) (shovels []view.Shovel, err error) {
	all, err := o.Links(vhostName)
	for _, l := range all {
		if l.Kind == view.LinkShovel {
			shovels = append(shovels, l.AsShovel(o.node))
		}
	}
	return shovels, err
}

// FederationLinks lists the others.
func (o Operator) FederationLinks(vhostName string) (federated []view.FederationLink, err error) {
	all, err := o.Links(vhostName)
	for _, l := range all {
		if l.Kind != view.LinkShovel {
			federated = append(federated, l.AsFederationLink(o.node))
		}
	}
	return federated, err
}

// RestartLink has a link connect again. name is its id, or a shovel's name.
func (o Operator) RestartLink(vhostName, name string) error {
	if err := o.id.Require(access.Administrator); err != nil {
		return err
	}
	all, err := o.Links(vhostName)
	i := slices.IndexFunc(all, func(l view.Link) bool { return l.ID == name || l.Kind == view.LinkShovel && l.Name == name })
	switch {
	case err != nil:
		return err
	case i < 0:
		return state.NotFound(view.KindLink, name, vhostName)
	case all[i].State == view.LinkPaused:
		return refusal.Errorf(refusal.Invalid, "%s is paused: resume it", all[i].Title)
	}
	o.a.Links.Restart(all[i].ID)
	o.l.Audit(o.id.Name, vhostName, "link restarted", "link", all[i].Title)
	return nil
}

func problemsOfLink(l *view.Link) (problems []view.Problem) {
	add := func(problem string, count int64, format string, args ...any) {
		text := strings.ToUpper(l.Title[:1]) + l.Title[1:] + " " + fmt.Sprintf(format, args...)
		problems = append(problems, view.Problem{Problem: problem, VHost: l.VHost, Kind: view.KindLink, Name: l.Title, Count: count, Text: text})
	}
	switch l.State {
	case view.LinkFailed, view.LinkBlocked:
		add(view.ProblemLinkDown, 0, "moves nothing: %s.", l.Reason)
	case view.LinkPaused:
		add(view.ProblemLinkPaused, 0, "is paused, and moves nothing until it is resumed.")
	}
	if l.Refused > 0 {
		add(view.ProblemLinkRefused, l.Refused, "leaves messages at its source, because they are refused. The latest: %s.", l.Refusal)
	}
	return problems
}

func (o Operator) linkProblems(vhostName string) (problems []view.Problem, err error) {
	all, err := o.Links(vhostName)
	for i := range all {
		problems = append(problems, problemsOfLink(&all[i])...)
	}
	return problems, cmp.Or(err, o.do(access.Management, func() error {
		vhosts, err := o.scope(vhostName)
		if err != nil {
			return err
		}
		for _, v := range vhosts {
			problems = append(problems, missingUpstreams(v)...)
		}
		return nil
	}))
}

func missingUpstreams(v *leader.VHost) (problems []view.Problem) {
	for _, policy := range v.Policies {
		component, name := linkdef.Named(policy.Definition)
		isAll := component == linkdef.ComponentUpstreamSet && name == linkdef.AllUpstreams
		if linkdef.IsComponent(component) && !isAll && v.Parameters[state.ParameterName{Component: component, Name: name}] == nil {
			problems = append(problems, view.Problem{
				Problem: view.ProblemMissingUpstream, VHost: v.Name, Kind: view.KindLink, Name: name,
				Text: fmt.Sprintf("Policy '%s' names the %s '%s', which does not exist.", policy.Name, component, name),
			})
		}
	}
	return problems
}

// linkWays puts each link of a virtual host on its map, with a way from and to those of its ends that are there.
func (o Operator) linkWays(v *leader.VHost) (places []leader.Place, ways []way) {
	placeOf := func(e view.LinkEnd) (leader.Place, bool) {
		p := leader.Place{Kind: view.KindQueue, Name: cmp.Or(e.WaitsIn, e.Queue)}
		if p.Name == "" {
			p = leader.Place{Kind: view.KindExchange, Name: e.Exchange}
		}
		return p, e.Local && e.VHost == v.Name && p.Name != ""
	}
	for _, l := range o.a.linksIn(func(vhost string) bool { return vhost == v.Name }) {
		self := leader.Place{Kind: view.KindLink, Name: l.Title}
		places = append(places, self)
		if from, here := placeOf(l.From); here {
			ways = append(ways, way{kind: view.KindLink, from: from, to: self})
		}
		if to, here := placeOf(l.To); here {
			ways = append(ways, way{kind: view.KindLink, from: self, to: to})
		}
	}
	return slices.Compact(places), ways
}

// describeLinks gives the links on a map their states and their problems.
func (o Operator) describeLinks(v *leader.VHost, m *view.Map) {
	for _, l := range o.a.linksIn(func(vhost string) bool { return vhost == v.Name }) {
		i := slices.IndexFunc(m.Nodes, func(n view.MapNode) bool { return n.Kind == view.KindLink && n.Name == l.Title })
		if i < 0 {
			continue
		}
		n := &m.Nodes[i]
		n.Type, n.Reason, n.Missing = l.State, cmp.Or(l.Reason, l.Refusal), false
		for _, p := range problemsOfLink(&l) {
			n.Holes = append(n.Holes, p.Problem)
		}
	}
}
