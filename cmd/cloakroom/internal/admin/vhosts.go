package admin

import (
	"cmp"
	"context"
	"strings"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

type vhosts struct {
	List   listVHosts  `cmd:"" default:"1" help:"List virtual hosts."`
	Add    addVHost    `cmd:"" help:"Create a virtual host."`
	Delete deleteVHost `cmd:"" help:"Delete a virtual host with all that is in it."`
}

type listVHosts struct{}

func (listVHosts) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return list(ctx, env, b, rest.Path("vhosts"), "NAME MESSAGES TAGS DESCRIPTION", func(v view.VHost) []any {
		return []any{v.Name, v.Stored(), strings.Join(v.Tags, ","), v.Description}
	})
}

type addVHost struct {
	Name             name     `arg:""`
	Description      string   `placeholder:"TEXT" help:"What it is for."`
	Tags             []string `placeholder:"TAG" help:"Labels of your own."`
	DefaultQueueType string   `placeholder:"TYPE" help:"The type of queues that name none: classic or quorum."`
}

func (c *addVHost) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	// The route would replace the settings of one that exists, so what is not given is carried over.
	path := rest.Path("vhosts", string(c.Name))
	var current view.VHost
	if err := b.Get(ctx, path, &current); err != nil && cli.CodeOf(err) != cli.NotFound {
		return err
	}
	settings := view.VHostSettings{
		Description: cmp.Or(c.Description, current.Description), DefaultQueueType: cmp.Or(c.DefaultQueueType, current.DefaultQueueType), Tags: c.Tags,
	}
	if c.Tags == nil {
		settings.Tags = current.Tags
	}
	return done(env, b.Put(ctx, path, settings), "Added virtual host %q.", c.Name)
}

type deleteVHost struct {
	Name name `arg:""`
}

func (c *deleteVHost) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, b.Delete(ctx, rest.Path("vhosts", string(c.Name))), "Deleted virtual host %q.", c.Name)
}
