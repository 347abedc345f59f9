package client_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/client"
)

func TestHandlersPassMessagesOnInAFullVirtualHost(t *testing.T) {
	ctx, b, c := start(t)
	for _, size := range []int{0, 100, 50_000, 2 << 20} {
		check(t, c.Send(ctx, toJobs, noise(size)))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, b.HTTP+"/api/vhost-limits/%2F/max-bytes", strings.NewReader(`{"value":"2 MiB"}`))
	check(t, err)
	request.SetBasicAuth("guest", "guest")
	answer, err := http.DefaultClient.Do(request)
	check(t, err)
	check(t, answer.Body.Close())
	wantError(t, c.Send(ctx, toJobs, nil), client.ErrFull)

	b.Consume(c, client.Consumer{Queue: "jobs", MaxAttempts: 1}, client.HandleAny(func(ctx context.Context, m *client.Message) error {
		if m.Type == "" {
			return c.Forward(ctx, toJobs, m, client.WithType("passed"))
		}
		if len(content(t, m.Body)) == 100 { // far more than it frees
			return c.Send(ctx, client.ToQueue("results"), noise(50_000))
		}
		return c.Forward(ctx, client.ToQueue("results"), m)
	}))
	b.WaitIdle("jobs")
	for _, size := range []int{0, 50_000, 2 << 20} {
		equal(t, "the size", len(content(t, b.Receive("results").Body)), size)
	}
	equal(t, "the size of the parked one", len(content(t, b.Receive("jobs.error").Body)), 100)
}
