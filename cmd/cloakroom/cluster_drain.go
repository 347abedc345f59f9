package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

const drainPoll = 200 * time.Millisecond

type clusterDrain struct {
	NoWait bool `help:"Return once the drain has begun."`
}

func (c *clusterDrain) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	var progress view.Drain
	if err := b.Call(ctx, http.MethodPut, rest.Path("cluster", "drain"), nil, &progress); err != nil {
		return err
	}
	if !c.NoWait {
		var err error
		if progress, err = awaitDrained(ctx, env, b, progress); err != nil {
			return err
		}
	}
	if progress.Leader {
		env.Warn("%s still leads, as no other voter can take over", b.Address)
	}
	if env.JSON {
		return env.PrintJSON(progress)
	}
	env.Done("%s %s", b.Address, describeDrain(progress))
	return nil
}

// awaitDrained writes a line each time that the count changes.
func awaitDrained(ctx context.Context, env *cli.Env, b *remote.Broker, progress view.Drain) (view.Drain, error) {
	for said := ""; !progress.Drained; {
		if !progress.Draining {
			return progress, cli.Exitf(cli.Rejected, "%s was resumed or restarted before it had drained", b.Address)
		}
		if now := describeDrain(progress); now != said {
			said = now
			env.Done("%s %s", b.Address, now)
		}
		if !wakeup.Sleep(ctx, drainPoll) {
			return progress, fmt.Errorf("%w: %s goes on draining until `cloakroom cluster resume`", ctx.Err(), b.Address)
		}
		progress = view.Drain{}
		if err := b.Get(ctx, rest.Path("cluster", "drain"), &progress); err != nil {
			return progress, err
		}
	}
	return progress, nil
}

func describeDrain(progress view.Drain) string {
	switch {
	case progress.Drained:
		return "is drained: stop it, or run `cloakroom cluster resume`"
	case progress.Held == nil:
		return "is draining"
	case *progress.Held == 1:
		return "is draining: 1 message is still held"
	}
	return fmt.Sprintf("is draining: %d messages are still held", *progress.Held)
}

type clusterResume struct{}

func (clusterResume) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	if err := b.Delete(ctx, rest.Path("cluster", "drain")); err != nil {
		return err
	}
	env.Done("%s takes clients again", b.Address)
	return nil
}
