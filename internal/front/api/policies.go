package api

import (
	"net/http"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/definitions"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// A policyKind has the handlers for policies, or for operator policies.
type policyKind struct{ operator bool }

var policies, operatorPolicies = policyKind{}, policyKind{operator: true}

func (k policyKind) named(c *Call, o admin.Operator) versioned[view.Policy] {
	return versioned[view.Policy]{c, func() (view.Policy, error) {
		vhost, name := c.path("vhost"), c.path("name")
		all, err := o.PoliciesOfKind(vhost, k.operator)
		return first(all, err, func(p view.Policy) bool { return p.Name == name }, admin.NoPolicy(vhost, name, k.operator))
	}}
}

func (k policyKind) show(c *Call, o admin.Operator) error { return k.named(c, o).show() }

func (k policyKind) read(c *Call) (given definitions.Policy, err error) {
	err = Read(c, &given)
	given.VHost, given.Name, given.Operator = c.path("vhost"), c.path("name"), k.operator
	return given, err
}

func (k policyKind) put(c *Call, o admin.Operator) error {
	given, err := k.read(c)
	if err != nil {
		return err
	}
	return k.store(c, o, given)
}

func (k policyKind) store(c *Call, o admin.Operator, given definitions.Policy) error {
	checked, warnings, err := given.Check()
	if err != nil {
		return invalid(err)
	}
	created, err := k.named(c, o).inTurn(func() (bool, error) { return o.PutPolicy(checked) })
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		c.Writer.Header().Add(view.WarningHeader, warning)
		c.server.config.Logger.Warn(warning, "user", c.User.Name, "vhost", given.VHost, "policy", given.Name)
	}
	return c.put(created, nil)
}

func (k policyKind) delete(c *Call, o admin.Operator) error {
	return k.named(c, o).alter(func() error { return o.DeletePolicy(c.path("vhost"), c.path("name"), k.operator) })
}

// preview takes a policy that has no definition yet.
func (k policyKind) preview(c *Call, o admin.Operator) error {
	given, err := k.read(c)
	if err != nil {
		return err
	}
	var warnings []string
	checked, err := given.CheckScope()
	if len(given.Definition) > 0 {
		checked, warnings, err = given.Check()
	}
	if err != nil {
		return invalid(err)
	}
	preview, err := o.PreviewPolicy(c.Request.Context(), checked)
	if err != nil {
		return err
	}
	preview.Warnings = orEmpty(warnings)
	return Send(c, http.StatusOK, preview)
}

func (k policyKind) previewDeletion(c *Call, o admin.Operator) error {
	losses, err := o.LossesByDeleting(c.Request.Context(), c.path("vhost"), c.path("name"), k.operator)
	return sendOne(c, losses, err)
}
