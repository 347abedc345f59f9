package api

import (
	"net/http"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/definitions"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func (c *Call) policy(o admin.Operator) versioned[view.Policy] {
	return versioned[view.Policy]{c, func() (view.Policy, error) {
		vhost, name := c.path("vhost"), c.path("name")
		policies, err := o.Policies(vhost)
		return first(policies, err, func(p view.Policy) bool { return p.Name == name }, admin.NoPolicy(vhost, name))
	}}
}

func showPolicy(c *Call, o admin.Operator) error { return c.policy(o).show() }

func (c *Call) readPolicy() (given definitions.Policy, err error) {
	err = Read(c, &given)
	given.VHost, given.Name = c.path("vhost"), c.path("name")
	return given, err
}

func putPolicy(c *Call, o admin.Operator) error {
	given, err := c.readPolicy()
	if err != nil {
		return err
	}
	checked, warnings, err := given.Check()
	if err != nil {
		return invalid(err)
	}
	created, err := c.policy(o).inTurn(func() (bool, error) { return o.PutPolicy(checked) })
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		c.Writer.Header().Add(view.WarningHeader, warning)
		c.server.config.Logger.Warn(warning, "user", c.User.Name, "vhost", given.VHost, "policy", given.Name)
	}
	return c.put(created, nil)
}

func deletePolicy(c *Call, o admin.Operator) error {
	return c.policy(o).alter(func() error { return o.DeletePolicy(c.path("vhost"), c.path("name")) })
}

// previewPolicy takes a policy that has no definition yet.
func previewPolicy(c *Call, o admin.Operator) error {
	given, err := c.readPolicy()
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

func previewPolicyDeletion(c *Call, o admin.Operator) error {
	losses, err := o.LossesByDeleting(c.Request.Context(), c.path("vhost"), c.path("name"))
	return sendOne(c, losses, err)
}
