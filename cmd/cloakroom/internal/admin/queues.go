package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/drain"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

type queues struct {
	List       listQueues   `cmd:"" default:"withargs" help:"List queues with their depths."`
	Show       showQueue    `cmd:"" help:"Show one queue, with its effective policy."`
	Declare    declareQueue `cmd:"" help:"Create a queue, unless it exists."`
	Browse     browse       `cmd:"" help:"Look at messages, and change nothing."`
	Groups     listGroups   `cmd:"" help:"List the largest message groups, or those that are held back."`
	Redrive    redrive      `cmd:"" help:"Send parked or dead-lettered messages back."`
	Cancel     cancel       `cmd:"" help:"Delete deferred messages before they are due."`
	Reschedule reschedule   `cmd:"" help:"Change when deferred messages are due."`
	Pause      pauseQueue   `cmd:"" help:"Stop deliveries. Consumers stay connected, and publishes are taken."`
	Resume     resumeQueue  `cmd:"" help:"Let the deliveries of a paused queue go on."`
	Purge      purgeQueue   `cmd:"" help:"Delete all ready and deferred messages."`
	Delete     deleteQueue  `cmd:"" help:"Delete a queue with its messages."`
}

type listQueues struct{ scope }

func (c *listQueues) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return list(ctx, env, b, c.route(b, "queues"), c.heading("NAME READY UNACKED DEFERRED SIZE CONSUMERS POLICY STATE"), func(q view.Queue) []any {
		return c.cells(q.VHost, q.Name, q.MessagesReady, q.MessagesUnacknowledged, q.MessagesDeferred, cli.Size(q.MessageBytes), q.Consumers, q.Policy, q.State)
	})
}

type showQueue struct {
	Queue name `arg:""`
}

func (c *showQueue) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	var q view.Queue
	if err := b.Get(ctx, route(b, "queues", c.Queue), &q); err != nil {
		return err
	}
	var t cli.Table
	t.Add("Name", q.Name)
	t.Add("Type", q.Type)
	t.Add("Flags", flags(map[string]bool{"auto-delete": q.AutoDelete, "exclusive": q.Exclusive, "parking": q.Parking, "paused": q.Paused}))
	t.Add("Arguments", showTable(q.Arguments))
	t.Add("Policy", showPolicy(q.EffectivePolicy))
	t.Add("Messages", showDepth(q.Depth))
	t.Add("Size", cli.Size(q.MessageBytes))
	t.Add("Oldest", moment(q.OldestMessageAt))
	t.Add("Consumers", q.Consumers)
	if g := q.Groups; g != nil {
		t.Add("Groups", fmt.Sprintf("%d by %s, %d failing", g.Count, g.GroupBy, g.Failing))
	}
	t.Add("Discards", showCounts(q.Discards))
	if s := q.Stream; s != nil {
		t.Add("Offsets", fmt.Sprintf("first %d, next %d", s.FirstOffset, s.NextOffset))
	} else if j := q.Journal; j != nil {
		t.Add("Journal", fmt.Sprintf("%s, %s", counted(j.Entries, "entry"), cli.Size(j.Bytes+j.BlobBytes)))
	}
	return env.Print(q, t)
}

type declareQueue struct {
	Queue          name          `arg:""`
	Journal        bool          `help:"Journal every consumed message."`
	MessageTTL     *cli.Duration `name:"message-ttl" placeholder:"DURATION" help:"Expire messages after this long."`
	MaxLengthBytes *cli.Size     `placeholder:"SIZE" help:"Hold no more than this."`
	AutoDelete     bool          `help:"Delete the queue when its last consumer goes."`
	Arg            []pair        `short:"a" sep:"none" placeholder:"NAME=VALUE" help:"Any argument, such as x-max-length=1000. Repeat it for more."`
}

func (c *declareQueue) Validate() error { return checkSpelling(c.Arg, settings.QueueArguments()) }

func (c *declareQueue) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	arguments := table(c.Arg)
	if c.Journal {
		arguments = arguments.With("x-journal", field.Bool(true))
	}
	if c.MessageTTL != nil {
		arguments = arguments.With("x-message-ttl", field.Int64(c.MessageTTL.Std().Milliseconds()))
	}
	if c.MaxLengthBytes != nil {
		arguments = arguments.With("x-max-length-bytes", field.Int64(int64(*c.MaxLengthBytes)))
	}
	err := b.Put(ctx, route(b, "queues", c.Queue), view.QueueSettings{Durable: true, AutoDelete: c.AutoDelete, Arguments: arguments})
	return done(env, err, "Declared queue %q.", c.Queue)
}

type purgeQueue struct {
	Queue name `arg:""`
}

func (c *purgeQueue) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	n, err := c.purge(ctx, b)
	if err != nil {
		return err
	}
	return report(env, n, "Purged %s.", counted(n, "message"))
}

// purge prefers AMQP, which needs no tag. A broker that is low on memory answers only over HTTP.
func (c *purgeQueue) purge(ctx context.Context, b *remote.Broker) (int64, error) {
	conn, err := drain.Dial(ctx, b)
	if errors.Is(err, drain.ErrTurnedAway) {
		return c.purgeOverHTTP(ctx, b)
	}
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	return conn.Purge(ctx, string(c.Queue))
}

func (c *purgeQueue) purgeOverHTTP(ctx context.Context, b *remote.Broker) (int64, error) {
	response, err := b.Stream(ctx, http.MethodDelete, route(b, "queues", c.Queue)+"/contents", rest.Content{})
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	n, err := strconv.ParseInt(response.Header.Get(view.PurgedHeader), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the queue is purged, but %s did not say of how many messages", b.Address)
	}
	return n, nil
}

type deleteQueue struct {
	Queue    name `arg:""`
	IfEmpty  bool `help:"Refuse if it holds messages."`
	IfUnused bool `help:"Refuse if it has consumers."`
}

func (c *deleteQueue) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	query := fmt.Sprintf("?if-empty=%t&if-unused=%t", c.IfEmpty, c.IfUnused)
	return done(env, b.Delete(ctx, route(b, "queues", c.Queue)+query), "Deleted queue %q.", c.Queue)
}
