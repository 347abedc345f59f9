package client_test

import (
	"testing"

	"github.com/cloakroom-mq/cloakroom/client"
)

func TestASendWhoseRefusalIsCutOffIsStoredOnceInEachQueue(t *testing.T) {
	ctx, b, direct := start(t)
	check(t, direct.Declare(ctx,
		client.Queue{Name: "full", Arguments: map[string]any{"x-max-length": 1, "x-overflow": "reject-publish"}},
		client.Binding{Exchange: "amq.fanout", Queue: "jobs"}, client.Binding{Exchange: "amq.fanout", Queue: "full"}))
	check(t, direct.Send(ctx, client.ToQueue("full"), Job{-1}))
	p := startProxy(t, b.URL)
	c := dial(t, b.Dialer(), p.url)
	check(t, c.Send(ctx, toResults, Result{}))

	p.cutAfter(toClient, 0)
	p.refuseNew()
	confirm, err := c.SendAsync(ctx, client.ToExchange("amq.fanout", ""), Job{0})
	check(t, err)
	for p.cuts.Load() == 0 { // the refusal is on its way once the broker has applied the send
		_, err = direct.Count(ctx, "jobs")
		check(t, err)
	}
	_, err = direct.Purge(ctx, "full")
	check(t, err)
	p.setDown(false)
	check(t, confirm.Wait(ctx))
	wantSequence(t, b, "jobs", 1)
	wantSequence(t, b, "full", 1)
}

// refuseNew is setDown for new connections only.
func (p *proxy) refuseNew() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = true
}
