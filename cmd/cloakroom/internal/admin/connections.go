package admin

import (
	"context"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

type connections struct {
	List      listConnections `cmd:"" default:"withargs" help:"List AMQP connections."`
	Consumers listConsumers   `cmd:"" help:"List consumers and spies."`
	Close     closeConnection `cmd:"" help:"End a connection."`
}

type listConnections struct{ scope }

func (c *listConnections) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return list(ctx, env, b, c.nested(b, "connections"), c.heading("NAME USER STATE CHANNELS TLS SINCE LABEL"), func(x view.Connection) []any {
		return c.cells(x.VHost, x.Name, x.User, x.State, x.Channels, x.SSL, moment(x.ConnectedAt), x.UserProvidedName)
	})
}

type listConsumers struct{ scope }

func (c *listConsumers) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return list(ctx, env, b, c.route(b, "consumers"), c.heading("QUEUE TAG USER PREFETCH UNACKED ACTIVE CONNECTION"), func(x view.Consumer) []any {
		on := x.ChannelDetails
		return c.cells(x.Queue.VHost, x.Queue.Name, x.ConsumerTag, on.User, x.PrefetchCount, x.MessagesUnacknowledged, x.Active, on.ConnectionName)
	})
}

type closeConnection struct {
	Name   name   `arg:"" help:"The name that 'connections list' shows."`
	Reason string `arg:"" optional:"" help:"What the client is told."`
}

func (c *closeConnection) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, b.DeleteBecause(ctx, rest.Path("connections", string(c.Name)), c.Reason), "Closed connection %q.", c.Name)
}
