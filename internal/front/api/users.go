package api

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/definitions"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

func whoami(c *Call) error {
	return Send(c, http.StatusOK, view.Whoami{Name: c.User.Name, Tags: c.User.Tags, ByToken: c.User.Token != nil})
}

func listUsers(c *Call, o admin.Operator) error {
	users, err := o.Users()
	return sendList(c, users, err)
}

func listUsersWithoutPermissions(c *Call, o admin.Operator) error {
	if u, err := o.User("without-permissions"); err == nil { // who has no other route
		return sendOne(c, u, nil)
	}
	users, err := o.Users()
	permissions, also := o.Permissions(admin.Everywhere, "")
	permitted := map[string]bool{}
	for _, p := range permissions {
		permitted[p.User] = true
	}
	return sendList(c, slices.DeleteFunc(users, func(u view.User) bool { return permitted[u.Name] }), cmp.Or(err, also))
}

func showRights(c *Call, o admin.Operator) error {
	var names view.Names
	if err := Read(c, &names); err != nil {
		return err
	}
	rights, err := o.Rights(c.path("vhost"), names)
	return sendOne(c, rights, err)
}

func (c *Call) user(o admin.Operator) versioned[view.User] {
	return versioned[view.User]{c, func() (view.User, error) { return o.User(c.path("user")) }}
}

func showUser(c *Call, o admin.Operator) error { return c.user(o).show() }

func (c *Call) readUser() (given definitions.User, checked state.User, err error) {
	if err = Read(c, &given); err != nil {
		return given, checked, err
	}
	given.Name = c.path("user")
	checked, err = given.Check()
	return given, checked, invalid(err)
}

func putUser(c *Call, o admin.Operator) error {
	given, checked, err := c.readUser()
	if err != nil {
		return err
	}
	if given.Tags == nil {
		return badRequest(`tags is missing: want a list, which may be empty. PATCH changes only what it names`)
	}
	limits, err := c.readLimits(field.Nested(given.Limits))
	if err != nil {
		return err
	}
	return c.user(o).change(func() (bool, error) {
		created, err := o.PutUser(checked)
		return created, setLimitsAfter(o, limits, err)
	})
}

func patchUser(c *Call, o admin.Operator) error {
	given, checked, err := c.readUser()
	if err != nil {
		return err
	}
	edit := func(u *state.User) {
		if given.Tags != nil {
			u.Tags = checked.Tags
		}
		if given.Password != nil || given.PasswordHash != nil {
			u.PasswordHash, u.Algorithm = checked.PasswordHash, checked.Algorithm
		}
	}
	limits, err := c.readLimits(field.Nested(given.Limits))
	if err != nil {
		return err
	}
	return c.user(o).alter(func() error { return setLimitsAfter(o, limits, o.EditUser(checked.Name, edit)) })
}

func deleteUser(c *Call, o admin.Operator) error {
	return c.user(o).alter(func() error {
		count, err := o.DeleteUsers(c.path("user"))
		if err == nil && count == 0 {
			return notFound("no user '%s'", c.path("user"))
		}
		return err
	})
}

func deleteUsers(c *Call, o admin.Operator) error {
	var given struct {
		Users view.Tags `json:"users" form:"required"`
	}
	if err := Read(c, &given); err != nil {
		return err
	}
	_, err := o.DeleteUsers(given.Users...)
	return c.done(err)
}

func showVHost(c *Call, o admin.Operator) error {
	vhosts, err := o.VHosts(c.path("vhost"))
	if err != nil {
		return err
	}
	return sendOne(c, vhosts[0], nil)
}

func putVHost(c *Call, o admin.Operator) error {
	var given definitions.VHost
	if err := Read(c, &given); err != nil {
		return err
	}
	given.Name = c.path("vhost")
	if features := given.Unsupported(); len(features) > 0 {
		return badRequest("unsupported: %s of a virtual host", strings.Join(features, " and "))
	}
	checked, err := given.Check()
	if err != nil {
		return invalid(err)
	}
	limits, err := c.readLimits(given.Limits)
	if err != nil {
		return err
	}
	created, err := o.PutVHost(checked)
	return c.put(created, setLimitsAfter(o, limits, err))
}

func deleteVHost(c *Call, o admin.Operator) error { return c.done(o.DeleteVHost(c.path("vhost"))) }

func listPermissions(c *Call, o admin.Operator) error {
	permissions, err := o.Permissions(c.path("vhost"), c.path("user"))
	return sendList(c, permissions, err)
}

func (c *Call) permission(o admin.Operator) versioned[view.Permission] {
	return versioned[view.Permission]{c, func() (view.Permission, error) {
		vhost, user := c.path("vhost"), c.path("user")
		permissions, err := o.Permissions(vhost, user)
		return first(permissions, err, func(p view.Permission) bool { return p.User == user }, admin.NoPermission(vhost, user))
	}}
}

func showPermission(c *Call, o admin.Operator) error { return c.permission(o).show() }

func putPermission(c *Call, o admin.Operator) error {
	var given definitions.Permission
	if err := Read(c, &given); err != nil {
		return err
	}
	given.VHost, given.User = c.path("vhost"), c.path("user")
	checked, err := given.Check()
	if err != nil {
		return invalid(err)
	}
	return c.granted(c.permission(o).inTurn(func() (bool, error) { return o.PutPermission(checked) }))
}

// granted answers the PUT of a permission. As in RabbitMQ, an unknown user or virtual host gets 400.
func (c *Call) granted(created bool, err error) error {
	if err != nil && refusal.From(err).Kind == refusal.NotFound {
		return badRequest("%s", refusal.From(err).Text)
	}
	return c.put(created, err)
}

func deletePermission(c *Call, o admin.Operator) error {
	return c.permission(o).alter(func() error { return o.DeletePermission(c.path("vhost"), c.path("user")) })
}
