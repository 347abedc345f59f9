package admin

import (
	"context"
	"fmt"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

type listGroups struct {
	Queue    name  `arg:""`
	HeldBack bool  `help:"List only those that a failing message holds back."`
	Limit    count `short:"n" default:"20" placeholder:"N" help:"List up to this many, and at most 1000."`
}

func (c *listGroups) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	var groups view.Groups
	if err := b.Get(ctx, fmt.Sprint(route(b, "queues", c.Queue, "groups"), "?limit=", c.Limit), &groups); err != nil {
		return err
	}
	listed := groups.Largest
	if c.HeldBack {
		listed = groups.HeldBack
	}
	return printList(env, listed, "KEY MESSAGES FIRST STATE ATTEMPTS DUE", func(g view.Group) []any {
		return []any{g.Key, g.Messages, g.Ref, g.State, g.Attempts, moment(g.DueAt)}
	})
}
