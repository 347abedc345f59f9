package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

type links struct {
	List       listLinks       `cmd:"" default:"withargs" help:"List shovels and federation links, and how they stand."`
	Parameters listParameters  `cmd:"" help:"List shovels, upstreams and sets as they were set, without passwords."`
	Set        setParameter    `cmd:"" help:"Create or replace a shovel, an upstream or a set."`
	Pause      pauseParameter  `cmd:"" help:"Stop the links of one."`
	Resume     pauseParameter  `cmd:"" help:"Let them go on."`
	Restart    restartLink     `cmd:"" help:"Have a link connect again, and try again what was refused."`
	Delete     deleteParameter `cmd:"" help:"Delete a shovel, an upstream or a set."`
}

type listLinks struct{ scope }

func (c *listLinks) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return list(ctx, env, b, c.route(b, "links"), c.heading("ID KIND NAME FROM TO STATE MOVED REFUSED REASON"), func(l view.Link) []any {
		return c.cells(l.VHost, l.ID, l.Kind, l.Name, showEnd(l.From), showEnd(l.To), l.State, l.Moved, l.Refused, cmp.Or(l.Reason, l.Refusal))
	})
}

func showEnd(e view.LinkEnd) string {
	return strings.TrimSpace(e.URI + " " + cmp.Or(e.Queue, e.Exchange))
}

type listParameters struct{ formatter }

func (c *listParameters) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	var all []view.Parameter
	if err := b.Get(ctx, rest.Path("parameters"), &all); err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(p view.Parameter) bool { return p.VHost != b.VHost })
	items := make([]item, len(all))
	for i, p := range all {
		value, _ := p.Value.MarshalJSON() // it has come as JSON
		items[i] = item{"component": quoted(p.Component), "name": quoted(p.Name), "value": value}
	}
	return printItems(env, items, []string{"component", "name", "value"}, c.formatter)
}

// A parameterName is a shovel, an upstream or a set.
type parameterName struct {
	Component name `arg:"" help:"shovel, federation-upstream or federation-upstream-set."`
	Name      name `arg:""`
}

func (p parameterName) route(vhost string, more ...string) string {
	return rest.Path(append([]string{"parameters", string(p.Component), vhost, string(p.Name)}, more...)...)
}

type setParameter struct {
	parameterName
	Value string `arg:"" help:"Its value as JSON. With - it is read from standard input, which keeps its passwords out of the list of processes."`
	User  string `placeholder:"NAME" help:"With a token, the user whose permissions the link is to have."`
}

func (c *setParameter) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	text := []byte(c.Value)
	if c.Value == "-" {
		var err error
		text, err = cli.ReadText(env.Stdin, 1<<20)
		if err != nil {
			return cli.Exit(cli.Usage, err)
		}
	}
	value, err := parseLinkValue(text)
	if err != nil {
		return cli.Exit(cli.Usage, err)
	}
	return done(env, b.Put(ctx, c.route(b.VHost), view.ParameterSettings{Value: value, User: c.User}), "Set %s %q.", c.Component, c.Name)
}

// parseLinkValue passes on no error of the decoder's, since that could quote a password.
func parseLinkValue(text []byte) (value field.Value, err error) {
	if !utf8.Valid(text) {
		return value, errors.New("the value is not UTF-8: save it in that encoding")
	}
	err = json.Unmarshal(text, &value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return value, fmt.Errorf("the value is not JSON, at line %d", bytes.Count(text[:max(0, syntax.Offset-1)], []byte("\n"))+1)
	}
	if err != nil {
		return value, errors.New("the value has too long a key, too large a number or too deep a nesting")
	}
	return value, nil
}

type pauseParameter struct {
	Component name `arg:"" optional:"" help:"shovel, federation-upstream or federation-upstream-set."`
	Name      name `arg:"" optional:""`
	All       bool `help:"Every one, in every virtual host."`
}

func (c *pauseParameter) Validate() error {
	if c.All && c.Component != "" || !c.All && c.Name == "" {
		return errors.New("give a component and a name, or --all")
	}
	return nil
}

func (c *pauseParameter) Run(ctx context.Context, env *cli.Env, b *remote.Broker, parsed *kong.Context) error {
	verb := parsed.Selected().Name
	chosen := []view.Parameter{{VHost: b.VHost, Component: string(c.Component), Name: string(c.Name)}}
	if c.All {
		chosen = nil
		if err := b.Get(ctx, rest.Path("parameters"), &chosen); err != nil {
			return err
		}
	}
	for _, p := range chosen {
		err := b.Post(ctx, parameterName{name(p.Component), name(p.Name)}.route(p.VHost, verb), nil, nil)
		if err := done(env, err, "The %s %q is %sd.", p.Component, p.Name, verb); err != nil {
			return err
		}
	}
	return nil
}

type deleteParameter struct{ parameterName }

func (c *deleteParameter) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, b.Delete(ctx, c.route(b.VHost)), "Deleted %s %q.", c.Component, c.Name)
}

type deleteShovel struct {
	Name name `arg:""`
}

func (c *deleteShovel) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return (&deleteParameter{parameterName{view.LinkShovel, c.Name}}).Run(ctx, env, b)
}

type restartLink struct {
	Name name `arg:"" help:"The name of a shovel, or the id of any link."`
}

func (c *restartLink) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, b.Post(ctx, route(b, "links", c.Name, "restart"), nil, nil), "Restarted %q.", c.Name)
}

// linkStatus is shovel_status and federation_status, which span the virtual hosts.
type linkStatus struct{ formatter }

func (c *linkStatus) Run(ctx context.Context, env *cli.Env, b *remote.Broker, parsed *kong.Context) error {
	l := listing{"federation-links", reflect.TypeFor[view.FederationLink](), "vhost type exchange queue upstream uri status id error", nil}
	if parsed.Selected().Name == "shovel_status" {
		l = listing{"shovels", reflect.TypeFor[view.Shovel](), "vhost name state src_uri src_queue src_exchange dest_uri dest_queue dest_exchange forwarded reason", nil}
	}
	return l.print(ctx, env, b, "", nil, c.formatter)
}
