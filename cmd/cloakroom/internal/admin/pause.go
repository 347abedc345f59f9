package admin

import (
	"context"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
)

type pauseQueue struct {
	Queue name `arg:""`
}

func (c *pauseQueue) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, b.Post(ctx, route(b, "queues", c.Queue, "pause"), nil, nil), "Paused queue %q.", c.Queue)
}

type resumeQueue struct {
	Queue name `arg:""`
}

func (c *resumeQueue) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, b.Post(ctx, route(b, "queues", c.Queue, "resume"), nil, nil), "Resumed queue %q.", c.Queue)
}
