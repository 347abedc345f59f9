package admin

import (
	"context"
	"time"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

type reschedule struct {
	Delay *cli.Duration `xor:"when" placeholder:"DURATION" help:"Make them due this long from now. 0s is at once."`
	At    *time.Time    `xor:"when" placeholder:"TIME" help:"Make them due then, such as 2030-01-31T09:00:00Z."`
	waiting
}

func (c *reschedule) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	var due time.Time
	switch {
	case c.At != nil:
		due = *c.At
	case c.Delay != nil:
		due = time.Now().Add(c.Delay.Std())
	default:
		return cli.Exitf(cli.Usage, "say when they are due: give --delay or --at")
	}
	count, err := c.act(ctx, b, route(b, "queues", c.Queue, "reschedule"), view.Choice{DueAt: due.UnixMilli()})
	if err != nil {
		return err
	}
	return report(env, count, "Rescheduled %s.", counted(count, "message"))
}
