package client_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
)

func TestWhatFollowsAFailedItemOfABatchIsDropped(t *testing.T) {
	for name, follow := range map[string]func(context.Context, *client.Client, *client.Item[Job]) error{
		"forward": func(ctx context.Context, c *client.Client, item *client.Item[Job]) error {
			return c.Forward(ctx, toResults, item.Message)
		},
		"reply": func(ctx context.Context, _ *client.Client, item *client.Item[Job]) error {
			return item.Reply(ctx, item.Value)
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, b, c := start(t)
			for _, n := range []int{0, -1, 1, 2} {
				check(t, c.Send(ctx, toJobs, Job{n}, client.WithReplyTo("results")))
			}
			b.Consume(c, jobs, client.HandleBatch(4, time.Hour, func(ctx context.Context, batch []*client.Item[Job]) (err error) {
				for _, item := range batch {
					if item.Value.N == 1 { // a plain send keeps its place among the others
						err = errors.Join(err, c.Send(ctx, toResults, item.Value))
					} else {
						err = errors.Join(err, follow(ctx, c, item))
					}
					if item.Value.N < 0 {
						item.Err = client.Permanent(errors.New("bad"))
					}
				}
				return err
			}))
			wantFailure(t, b.Receive("jobs.error"), 1, "bad")
			b.WaitIdle("jobs")
			wantSequence(t, b, "results", 3)
		})
	}
}
