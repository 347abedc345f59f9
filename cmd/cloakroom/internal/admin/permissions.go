package admin

import (
	"context"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

type permissions struct {
	List   listPermissions   `cmd:"" default:"withargs" help:"List who may do what."`
	Set    setPermissions    `cmd:"" help:"Set a user's three patterns in the virtual host."`
	Delete deletePermissions `cmd:"" aliases:"clear" help:"Shut a user out of the virtual host."`
}

type listPermissions struct{ scope }

func (c *listPermissions) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return list(ctx, env, b, c.nested(b, "permissions"), c.heading("USER CONFIGURE WRITE READ"), func(p view.Permission) []any {
		return c.cells(p.VHost, p.User, p.Configure, p.Write, p.Read)
	})
}

type setPermissions struct {
	User      name   `arg:""`
	Configure string `arg:"" help:"A regular expression for the names that the user may declare and delete."`
	Write     string `arg:"" help:"The same, to publish to."`
	Read      string `arg:"" help:"The same, to consume from."`
}

func (c *setPermissions) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	permission := view.Permission{User: string(c.User), VHost: b.VHost, Configure: c.Configure, Write: c.Write, Read: c.Read}
	return done(env, b.Put(ctx, route(b, "permissions", c.User), permission), "Set the permissions of user %q in virtual host %q.", c.User, b.VHost)
}

type deletePermissions struct {
	User name `arg:""`
}

func (c *deletePermissions) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, b.Delete(ctx, route(b, "permissions", c.User)), "Shut user %q out of virtual host %q.", c.User, b.VHost)
}
