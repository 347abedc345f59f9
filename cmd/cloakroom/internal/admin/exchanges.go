package admin

import (
	"context"
	"fmt"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

type exchanges struct {
	List    listExchanges   `cmd:"" default:"withargs" help:"List exchanges with their alternates."`
	Show    showExchange    `cmd:"" help:"Show one exchange, with its effective policy."`
	Declare declareExchange `cmd:"" help:"Create an exchange, unless it exists."`
	Explain explain         `cmd:"" help:"Show where a message would go."`
	Delete  deleteExchange  `cmd:"" help:"Delete an exchange with its bindings."`
}

func alternate(x view.Exchange) name {
	if x.AlternateExchange == nil {
		return ""
	}
	return exchangeName(*x.AlternateExchange)
}

type listExchanges struct{ scope }

func (c *listExchanges) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return list(ctx, env, b, c.route(b, "exchanges"), c.heading("NAME TYPE ALTERNATE POLICY PUBLISHED UNROUTABLE"), func(x view.Exchange) []any {
		return c.cells(x.VHost, exchangeName(x.Name), x.Type, alternate(x), x.Policy, x.MessageStats.PublishIn, x.Unroutable)
	})
}

type showExchange struct {
	Exchange string `arg:""`
}

func (c *showExchange) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	var x view.Exchange
	if err := b.Get(ctx, route(b, "exchanges", exchangeName(c.Exchange)), &x); err != nil {
		return err
	}
	var t cli.Table
	t.Add("Name", exchangeName(x.Name))
	t.Add("Type", x.Type)
	t.Add("Flags", flags(map[string]bool{"auto-delete": x.AutoDelete, "internal": x.Internal}))
	t.Add("Arguments", showTable(x.Arguments))
	t.Add("Policy", showPolicy(x.EffectivePolicy))
	t.Add("Alternate", alternate(x))
	t.Add("Published", x.MessageStats.PublishIn)
	t.Add("Faults", showFaults(x.Faults))
	return env.Print(x, t)
}

func showFaults(f view.Faults) string {
	return showCounts(map[string]int64{"unroutable": f.Unroutable, "met a loop": f.Loops, "met a missing alternate": f.MissingAlternates})
}

type declareExchange struct {
	Exchange   name   `arg:""`
	Type       string `short:"t" default:"direct" help:"One of direct, fanout, topic, headers, x-consistent-hash and x-delayed-message."`
	Alternate  name   `placeholder:"EXCHANGE" help:"The exchange that gets what this one cannot route."`
	Internal   bool   `help:"Let only other exchanges send to it."`
	AutoDelete bool   `help:"Delete it when its last binding goes."`
	Arg        []pair `short:"a" sep:"none" placeholder:"NAME=VALUE" help:"Any argument. Repeat it for more."`
}

func (c *declareExchange) Validate() error {
	return checkSpelling(c.Arg, []string{"alternate-exchange", "x-delayed-type", "hash-header", "hash-property"})
}

func (c *declareExchange) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	settings := view.ExchangeSettings{Type: c.Type, Durable: true, AutoDelete: c.AutoDelete, Internal: c.Internal, Arguments: table(c.Arg)}
	if c.Alternate != "" {
		settings.Arguments = settings.Arguments.With("alternate-exchange", field.String(string(c.Alternate)))
	}
	return done(env, b.Put(ctx, route(b, "exchanges", c.Exchange), settings), "Declared exchange %q.", c.Exchange)
}

type deleteExchange struct {
	Exchange name `arg:""`
	IfUnused bool `help:"Refuse if bindings lead from it."`
}

func (c *deleteExchange) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	path := fmt.Sprintf("%s?if-unused=%t", route(b, "exchanges", c.Exchange), c.IfUnused)
	return done(env, b.Delete(ctx, path), "Deleted exchange %q.", c.Exchange)
}
