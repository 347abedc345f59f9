package admin

import (
	"context"
	"net/http"
	"strings"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

type users struct {
	List     listUsers   `cmd:"" default:"1" help:"List users with their tags."`
	Add      addUser     `cmd:"" help:"Create a user, who has no permissions yet."`
	Password setPassword `cmd:"" help:"Change a user's password."`
	Tags     setTags     `cmd:"" help:"Replace a user's tags."`
	Delete   deleteUser  `cmd:"" help:"Delete a user, and end their connections."`
}

type listUsers struct{}

func (listUsers) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return list(ctx, env, b, rest.Path("users"), "NAME TAGS", func(u view.User) []any { return []any{u.Name, strings.Join(u.Tags, ",")} })
}

// A Login is a user's name and password.
type Login struct {
	User     name    `arg:""`
	Password *string `arg:"" optional:"" help:"Without it, the password is asked for, or read from standard input."`
}

const maxPassword = 4 << 10

// ReadPassword returns the password that was given, or else asks for one.
func (l *Login) ReadPassword(env *cli.Env) (*string, error) {
	if l.Password == nil {
		text, err := env.ReadSecret("Password: ", maxPassword)
		if err != nil {
			return nil, err
		}
		l.Password = &text
	}
	if *l.Password == "" {
		return nil, cli.Exitf(cli.Usage, "the password is empty")
	}
	password, err := cli.ParseSecret(*l.Password)
	if err != nil {
		return nil, cli.Exitf(cli.Usage, "the password: %w", err)
	}
	return &password, nil
}

type addUser struct {
	Login
	Tags []string `placeholder:"TAG" help:"Any of administrator, monitoring, policymaker, management and impersonator."`
}

func (c *addUser) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	// The route would replace the password of a user who exists.
	path := rest.Path("users", string(c.User))
	if err := b.Get(ctx, path, nil); err == nil {
		return cli.Exitf(cli.Rejected, "user %q exists already", c.User)
	} else if cli.CodeOf(err) != cli.NotFound {
		return err
	}
	password, err := c.ReadPassword(env)
	if err != nil {
		return err
	}
	return done(env, b.Put(ctx, path, view.UserSettings{Password: password, Tags: new(view.Tags(c.Tags))}), "Added user %q.", c.User)
}

func changeUser(ctx context.Context, env *cli.Env, b *remote.Broker, user name, change view.UserSettings) error {
	return done(env, b.Call(ctx, http.MethodPatch, rest.Path("users", string(user)), change, nil), "Changed user %q.", user)
}

type setPassword struct{ Login }

func (c *setPassword) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	password, err := c.ReadPassword(env)
	if err != nil {
		return err
	}
	return changeUser(ctx, env, b, c.User, view.UserSettings{Password: password})
}

type clearPassword struct {
	User name `arg:""`
}

func (c *clearPassword) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return changeUser(ctx, env, b, c.User, view.UserSettings{PasswordHash: new("")})
}

type setTags struct {
	User name     `arg:""`
	Tags []string `arg:"" optional:"" help:"Any of administrator, monitoring, policymaker, management and impersonator."`
}

func (c *setTags) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	tags := view.Tags(strings.Split(strings.Join(c.Tags, ","), ",")) // The broker drops the empty ones.
	return changeUser(ctx, env, b, c.User, view.UserSettings{Tags: &tags})
}

type deleteUser struct {
	User name `arg:""`
}

func (c *deleteUser) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, b.Delete(ctx, rest.Path("users", string(c.User))), "Deleted user %q.", c.User)
}
