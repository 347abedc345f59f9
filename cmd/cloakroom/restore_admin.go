package main

import (
	"errors"
	"io/fs"

	"github.com/cloakroom-mq/cloakroom/cluster"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/definitions"
)

type restoreAdminCommand struct {
	admin.Login
	Data string `env:"CLOAKROOM_DATA" default:"./cloakroom-data" placeholder:"DIR" help:"The stopped node's data directory. In a cluster, any one member's."`
}

func (c *restoreAdminCommand) Run(env *cli.Env) error {
	// No one should type a password in vain, nor keep the node from starting while they do.
	if err := c.hold(func() error { return nil }); err != nil {
		return err
	}
	password, err := c.ReadPassword(env)
	if err != nil {
		return err
	}
	request, err := definitions.NewRestoration(string(c.User), *password)
	if err != nil {
		return cli.Exit(cli.Usage, err)
	}
	if err := c.hold(func() error { return definitions.LeaveRestoration(c.Data, request) }); err != nil {
		return err
	}
	if request.User == access.Guest {
		env.Warn("user %q can log in only from the broker's own machine", request.User)
	}
	env.Done("start the node in %s: once it is ready, user %q is an administrator with that password", c.Data, request.User)
	return nil
}

func (c *restoreAdminCommand) hold(work func() error) error {
	err := cluster.Hold(c.Data, work)
	switch {
	case errors.Is(err, cluster.ErrLocked):
		return cli.Exitf(cli.Rejected, "the node in %s is running: stop it first", c.Data)
	case errors.Is(err, fs.ErrNotExist):
		return cli.Exit(cli.Usage, err)
	}
	return err
}
