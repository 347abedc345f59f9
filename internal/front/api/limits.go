package api

import (
	"net/http"
	"slices"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/definitions"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

func limitRoutes() []Route {
	return slices.Concat(
		perVHost("vhost-limits", management, listing(admin.Operator.VHostLimits)),
		perVHost("operator-policies", management, listing(admin.Operator.OperatorPolicies)),
		[]Route{
			{"PUT /api/vhost-limits/{vhost}/{name}", administrator, operating(putLimit)},
			{"DELETE /api/vhost-limits/{vhost}/{name}", administrator, operating(deleteLimit)},

			{"GET /api/user-limits", management, operating(listUserLimits)},
			{"GET /api/user-limits/{user}", management, operating(listUserLimits)},
			{"PUT /api/user-limits/{user}/{name}", administrator, operating(putLimit)},
			{"DELETE /api/user-limits/{user}/{name}", administrator, operating(deleteLimit)},

			{"GET /api/vhost-usage", management, listing(admin.Operator.Usage)},
			{"GET /api/vhost-usage/{vhost}", management, operating(showUsage)},
			{"GET /api/user-usage", management, operating(listUserUsage)},

			{"GET /api/vhosts/{vhost}/uploads", administrator, operating(listUploads)},
			{"DELETE /api/vhosts/{vhost}/uploads", administrator, operating(deleteUploads)},
			{"DELETE /api/vhosts/{vhost}/uploads/{claim}", administrator, operating(deleteUpload)},

			{"GET /api/operator-policies/{vhost}/{name}", management, operating(operatorPolicies.show)},
			{"PUT /api/operator-policies/{vhost}/{name}", administrator, operating(operatorPolicies.put)},
			{"DELETE /api/operator-policies/{vhost}/{name}", administrator, operating(operatorPolicies.delete)},
			{"POST /api/operator-policies/{vhost}/{name}/preview", administrator, operating(operatorPolicies.preview)},
			{"POST /api/operator-policies/{vhost}/{name}/preview-delete", administrator, operating(operatorPolicies.previewDeletion)},
		})
}

// namedLimit returns the one that the path names, with no value.
func (c *Call) namedLimit() state.Limit {
	return state.Limit{VHost: c.path("vhost"), User: c.path("user"), Name: c.path("name")}
}

func putLimit(c *Call, o admin.Operator) error {
	var given struct {
		Value field.Value `json:"value" form:"required"`
	}
	if err := Read(c, &given); err != nil {
		return err
	}
	l, err := definitions.CheckLimit(c.namedLimit(), given.Value)
	if err != nil {
		return invalid(err)
	}
	err = o.SetLimits(l)
	if l.VHost == "" && refusal.Is(err, refusal.NotFound) { // RabbitMQ's status
		return invalid(err)
	}
	return c.done(err)
}

// readLimits checks those in the body of the user or the virtual host that the path names.
func (c *Call) readLimits(given field.Value) ([]state.Limit, error) {
	limits, err := definitions.CheckLimits(c.namedLimit(), given)
	if err != nil {
		return nil, badRequest("limits: %v", err)
	}
	return limits, nil
}

// setLimitsAfter sets them, once that is stored.
func setLimitsAfter(o admin.Operator, limits []state.Limit, stored error) error {
	if stored != nil || len(limits) == 0 {
		return stored
	}
	return o.SetLimits(limits...)
}

func deleteLimit(c *Call, o admin.Operator) error { return c.done(o.ClearLimits(c.namedLimit())) }

func listUserLimits(c *Call, o admin.Operator) error {
	limits, err := o.UserLimits(c.path("user"))
	return sendList(c, limits, err)
}

func showUsage(c *Call, o admin.Operator) error {
	usage, err := o.Usage(c.path("vhost"))
	if err != nil {
		return err
	}
	return sendOne(c, usage[0], nil)
}

func listUserUsage(c *Call, o admin.Operator) error {
	usage, err := o.UserUsage()
	return sendList(c, usage, err)
}

func listUploads(c *Call, o admin.Operator) error {
	const usual, most = 1000, 10_000
	limit := c.number("limit", usual, 1, most)
	var after claim.ID
	if text := c.query().Get("after"); text != "" {
		var err error
		if after, err = claim.Parse(text); err != nil {
			c.invalid("after", text, "the last claim of the page before")
		}
	}
	if c.malformed != nil {
		return c.malformed
	}
	uploads, err := o.Uploads(c.Request.Context(), c.path("vhost"), after, limit)
	if err != nil {
		return err
	}
	return Send(c, http.StatusOK, orEmpty(uploads))
}

func deleteUpload(c *Call, o admin.Operator) error {
	id, err := claim.Parse(c.path("claim"))
	if err != nil {
		return notFound("%v", err)
	}
	return c.done(o.DeleteUpload(c.path("vhost"), id))
}

func deleteUploads(c *Call, o admin.Operator) error {
	freed, err := o.DeleteUploads(c.Request.Context(), c.path("vhost"))
	return sendOne(c, freed, err)
}

func (p *scrape) measureUsage(o admin.Operator) error {
	vhosts, err := o.Usage(admin.Everywhere)
	if err != nil {
		return err
	}
	add := p.gauges("vhost", "a virtual host")
	for i := range vhosts {
		add(vhosts[i].VHost, vhosts[i].Gauges())
	}
	users, err := o.UserUsage()
	add = p.gauges("user", "a user")
	for i := range users {
		add(users[i].User, users[i].Gauges())
	}
	return err
}

// gauges gives the two series the same labels, so that one can be divided by the other.
func (p *scrape) gauges(label, whose string) func(name string, gauges []view.NamedGauge) {
	used := p.series(label+"_usage", "What "+whose+" uses of what the limit counts.", label, "limit")
	limit := p.series(label+"_limit", "The limits that "+whose+" has.", label, "limit")
	return func(name string, gauges []view.NamedGauge) {
		for _, g := range gauges {
			used(float64(g.Used), name, g.Name)
			if g.Limit != nil {
				limit(float64(*g.Limit), name, g.Name)
			}
		}
	}
}
