package api

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/linkdef"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func linkRoutes() []Route {
	restart := operating(func(c *Call, o admin.Operator) error { return c.done(o.RestartLink(c.path("vhost"), c.path("name"))) })
	return slices.Concat(
		perVHost("links", management, listing(admin.Operator.Links)),
		perVHost("shovels", management, listing(admin.Operator.Shovels)),
		perVHost("federation-links", management, listing(admin.Operator.FederationLinks)),
		[]Route{
			{"POST /api/links/{vhost}/{name}/restart", administrator, restart},
			{"GET /api/shovels/vhost/{vhost}/{name}", management, operating(showShovel)},
			{"DELETE /api/shovels/vhost/{vhost}/{name}", administrator, operating(deleteShovel)},
			{"DELETE /api/shovels/vhost/{vhost}/{name}/restart", administrator, restart},
			{"GET /api/federation-links/state/down", management, listing(linksThatAreDown)},
			{"GET /api/federation-links/{vhost}/state/down", management, listing(linksThatAreDown)},
			{"DELETE /api/federation-links/vhost/{vhost}/{name}/{node}/restart", administrator, restart},
		})
}

func showShovel(c *Call, o admin.Operator) error {
	all, err := o.Shovels(c.path("vhost"))
	found, err := first(all, err, func(s view.Shovel) bool { return s.Name == c.path("name") }, state.NotFound(view.LinkShovel, c.path("name"), c.path("vhost")))
	return sendOne(c, found, err)
}

func deleteShovel(c *Call, o admin.Operator) error {
	ref := c.parameter()
	ref.Component = linkdef.ComponentShovel
	return c.done(o.DeleteParameter(ref))
}

func linksThatAreDown(o admin.Operator, vhost string) ([]view.FederationLink, error) {
	all, err := o.FederationLinks(vhost)
	return slices.DeleteFunc(all, func(l view.FederationLink) bool { return l.Status == view.LinkRunning || l.Status == view.LinkStarting }), err
}

func (p *scrape) measureLinks(o admin.Operator) error {
	all, err := o.Links(admin.Everywhere)
	labels := []string{"vhost", "kind", "name", "upstream", "id"}
	up := p.series("link_up", "Whether a shovel or a federation link is running. One that is paused has no such series.", labels...)
	moved := p.series("link_messages_total", "Messages that a link has moved since it started.", labels...)
	failures := p.series("link_failures_total", "Attempts of a link that have failed.", labels...)
	refused := p.series("link_refused_messages", "Messages that stay at a link's source, because the destination refuses them.", labels...)
	counts := map[string]int{view.LinkStarting: 0, view.LinkRunning: 0, view.LinkBlocked: 0, view.LinkFailed: 0, view.LinkPaused: 0}
	for _, l := range all {
		counts[l.State]++
		if l.State == view.LinkPaused {
			continue
		}
		values := []string{l.VHost, l.Kind, l.Name, l.Upstream, l.ID}
		up(float64(oneIf(l.State == view.LinkRunning)), values...)
		moved(float64(l.Moved), values...)
		failures(float64(l.Failures), values...)
		refused(float64(l.Refused), values...)
	}
	add := p.series("links", "Shovels and federation links by their states.", "state")
	for standing, count := range counts {
		add(float64(count), standing)
	}
	return err
}
