package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	defs "github.com/cloakroom-mq/cloakroom/internal/definitions"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

type limits struct {
	List  listUsage  `cmd:"" default:"withargs" help:"Show what virtual hosts use, against their limits."`
	Users userUsage  `cmd:"" help:"Show what the users who have limits use."`
	Set   setLimits  `cmd:"" help:"Set limits of the virtual host, or of a user. Its others stay."`
	Clear clearLimit `cmd:"" aliases:"delete" help:"Remove a limit of the virtual host, or of a user."`
}

// limitVerbs are rabbitmqctl's. As there, set_vhost_limits replaces all that the virtual host had.
type limitVerbs struct {
	SetVHostLimits   setVHostLimits   `cmd:"" hidden:"" name:"set_vhost_limits"`
	ClearVHostLimits clearVHostLimits `cmd:"" hidden:"" name:"clear_vhost_limits"`
	ListVHostLimits  listVHostLimits  `cmd:"" hidden:"" name:"list_vhost_limits"`
	SetUserLimits    setUserLimits    `cmd:"" hidden:"" name:"set_user_limits"`
	ClearUserLimits  clearUserLimits  `cmd:"" hidden:"" name:"clear_user_limits"`
	ListUserLimits   listUserLimits   `cmd:"" hidden:"" name:"list_user_limits"`

	SetOperatorPolicy    setOperatorPolicy    `cmd:"" hidden:"" name:"set_operator_policy"`
	ClearOperatorPolicy  deleteOperatorPolicy `cmd:"" hidden:"" name:"clear_operator_policy"`
	ListOperatorPolicies columnList           `cmd:"" hidden:"" name:"list_operator_policies"`
}

func showGauge(g view.Gauge, format func(int64) string) string {
	switch {
	case g.Limit == nil:
		return format(g.Used)
	case g.Near:
		return format(g.Used) + " of " + format(*g.Limit) + " (!)"
	}
	return format(g.Used) + " of " + format(*g.Limit)
}

func showCount(g view.Gauge) string {
	return showGauge(g, func(n int64) string { return strconv.FormatInt(n, 10) })
}

type listUsage struct{}

func (listUsage) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return list(ctx, env, b, rest.Path("vhost-usage"), "VHOST STORED QUEUES CONNECTIONS PUBLISHES/S", func(u view.Usage) []any {
		stored := showGauge(u.Bytes, func(n int64) string { return cli.Size(n).String() })
		return []any{u.VHost, stored, showCount(u.Queues), showCount(u.Connections), showCount(u.PublishRate)}
	})
}

type userUsage struct{}

func (userUsage) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return list(ctx, env, b, rest.Path("user-usage"), "USER CONNECTIONS CHANNELS", func(u view.UserUsage) []any {
		return []any{u.User, showCount(u.Connections), showCount(u.Channels)}
	})
}

// An owner is a virtual host or a user, as the routes of limits name it.
type owner struct {
	route, noun, name string
	of                state.Limit
}

func vhostOwner(b *remote.Broker) owner {
	return owner{"vhost-limits", "virtual host", b.VHost, state.Limit{VHost: b.VHost}}
}

func userOwner(user name) owner {
	return owner{"user-limits", "user", string(user), state.Limit{User: string(user)}}
}

func (o owner) String() string { return fmt.Sprintf("%s %q", o.noun, o.name) }

func (o owner) read(ctx context.Context, b *remote.Broker) (view.Limits, error) {
	var found []view.VHostLimits // a user's have their Value under the same key
	if err := b.Get(ctx, rest.Path(o.route, o.name), &found); err != nil || len(found) == 0 {
		return view.Limits{}, err
	}
	return found[0].Value, nil
}

// set checks them all first, since each takes a request of its own, and a mistake in one is to change no other.
func (o owner) set(ctx context.Context, b *remote.Broker, given field.Table) error {
	if _, err := defs.CheckLimits(o.of, field.Nested(given)); err != nil {
		return cli.Exit(cli.Rejected, err)
	}
	for limit, value := range given.All() {
		if err := b.Put(ctx, rest.Path(o.route, o.name, string(limit)), map[string]field.Value{"value": value}); err != nil {
			return err
		}
	}
	return nil
}

// replace removes nothing until all that is given has been accepted.
func (o owner) replace(ctx context.Context, b *remote.Broker, given field.Table) error {
	old, err := o.read(ctx, b)
	if err == nil {
		err = o.set(ctx, b, given)
	}
	for limit := range old {
		if _, kept := given.Get(limit); !kept && err == nil {
			err = b.Delete(ctx, rest.Path(o.route, o.name, limit))
		}
	}
	return err
}

// clear refuses one that is not set, which the route would pass over: it may be misspelt.
func (o owner) clear(ctx context.Context, b *remote.Broker, limit name) error {
	old, err := o.read(ctx, b)
	if _, set := old[string(limit)]; err == nil && !set {
		return cli.Exitf(cli.NotFound, "%s has no limit %q", o, limit)
	}
	if err != nil {
		return err
	}
	return b.Delete(ctx, rest.Path(o.route, o.name, string(limit)))
}

// print writes them as rabbitmqctl does.
func (o owner) print(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	found, err := o.read(ctx, b)
	if err != nil {
		return err
	}
	text, _ := json.Marshal(found) // a map of numbers always encodes
	return env.Println("%s", text)
}

type whose struct {
	User name `placeholder:"NAME" help:"Act on this user's limits, and not on those of the virtual host."`
}

func (w whose) owner(b *remote.Broker) owner {
	if w.User != "" {
		return userOwner(w.User)
	}
	return vhostOwner(b)
}

type setLimits struct {
	Limits []pair `arg:"" name:"limit=value" help:"For a virtual host: max-bytes, max-publish-rate, max-queues and max-connections. For a user: max-connections and max-channels."`
	whose
}

func (c *setLimits) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, c.owner(b).set(ctx, b, table(c.Limits)), "Set %s of %s.", counted(len(c.Limits), "limit"), c.owner(b))
}

type clearLimit struct {
	Limit name `arg:""`
	whose
}

func (c *clearLimit) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, c.owner(b).clear(ctx, b, c.Limit), "Cleared %s of %s.", c.Limit, c.owner(b))
}

type setVHostLimits struct {
	Definition definition `arg:""`
}

func (c *setVHostLimits) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, vhostOwner(b).replace(ctx, b, c.Definition.table), "Set the limits of %s.", vhostOwner(b))
}

type clearVHostLimits struct{}

func (clearVHostLimits) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, vhostOwner(b).replace(ctx, b, nil), "Cleared the limits of %s.", vhostOwner(b))
}

type listVHostLimits struct {
	Global bool
	formatter
}

func (c *listVHostLimits) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	if !c.Global {
		return vhostOwner(b).print(ctx, env, b)
	}
	l := listing{"vhost-limits", reflect.TypeFor[view.VHostLimits](), "vhost limits", map[string]string{"limits": "value"}}
	return l.print(ctx, env, b, "", nil, c.formatter)
}

// setUserLimits merges, as rabbitmqctl's does.
type setUserLimits struct {
	User       name       `arg:""`
	Definition definition `arg:""`
}

func (c *setUserLimits) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, userOwner(c.User).set(ctx, b, c.Definition.table), "Set the limits of %s.", userOwner(c.User))
}

type clearUserLimits struct {
	User  name   `arg:""`
	Limit string `arg:"" enum:"max-connections,max-channels,all"`
}

func (c *clearUserLimits) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	o := userOwner(c.User)
	if c.Limit == "all" {
		return done(env, o.replace(ctx, b, nil), "Cleared the limits of %s.", o)
	}
	return done(env, b.Delete(ctx, rest.Path(o.route, o.name, c.Limit)), "Cleared %s of %s.", c.Limit, o)
}

type listUserLimits struct {
	User   name
	Global bool
	formatter
}

func (c *listUserLimits) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	if c.User != "" {
		return userOwner(c.User).print(ctx, env, b)
	}
	l := listing{"user-limits", reflect.TypeFor[view.UserLimits](), "user limits", map[string]string{"limits": "value"}}
	return l.print(ctx, env, b, "", nil, c.formatter)
}
