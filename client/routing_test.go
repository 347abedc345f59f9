package client_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

type Audited struct {
	By string `json:"by"`
}

type Created struct {
	Audited
	AmountCents int `json:"amount_cents"`
}

type Sparse struct {
	Note string `json:",omitempty"`
}

func TestAStrangerIsParkedAndACopyIsHandled(t *testing.T) {
	ctx, b, c := start(t)
	var handled atomic.Int64
	b.Consume(c, jobs,
		client.Handle(func(context.Context, *client.Message, *Created) error { handled.Add(1); return nil }),
		client.Handle(func(context.Context, *client.Message, Sparse) error { handled.Add(1); return nil }))
	send := func(name, text string) {
		check(t, c.Send(ctx, toJobs, []byte(text), client.WithEnvelope(client.Envelope{Type: name, QualifiedType: "example.com/v2." + name})))
	}
	for _, stranger := range [][2]string{{"Created", `{"UserName":"ann"}`}, {"Created", `{}`}, {"Created", `{"AmountCents":1}`}, {"Sparse", `{"Other":0}`}} {
		send(stranger[0], stranger[1])
		wantFailure(t, b.Receive("jobs.error"), 1, "shares no field")
	}
	for _, text := range []string{`{"amount_cents":5}`, `{"AMOUNT_CENTS":0,"Added":1}`, `{"by":""}`} {
		send("Created", text)
	}
	send("Sparse", `{}`)
	b.WaitIdle("jobs")
	b.ExpectNone("jobs.error")
	equal(t, "handled", handled.Load(), 4)
}

func TestJSONWithNoTypeReachesOnlyAnOnlyRoute(t *testing.T) {
	ctx, b, c := start(t)
	echo := client.Handle(func(ctx context.Context, _ *client.Message, job Job) error { return c.Send(ctx, toResults, job) })
	stop := b.Consume(c, jobs, echo)
	check(t, c.Send(ctx, toJobs, map[string]int{"n": 7}))
	equal(t, "handled", brokertest.Expect[Job](b, "results"), Job{7})
	for text, why := range map[string]string{`{"other":1}`: "shares no field", `plain`: "decode"} {
		check(t, c.Send(ctx, toJobs, []byte(text)))
		wantFailure(t, b.Receive("jobs.error"), 1, why)
	}
	stop()

	b.Consume(c, jobs, echo, client.HandleType("Other", ignore))
	check(t, c.Send(ctx, toJobs, map[string]int{"n": 7}))
	wantFailure(t, b.Receive("jobs.error"), 1, "no handler")
}

func TestNoHeaderIsPassedOnUnlessItIsListed(t *testing.T) {
	ctx, b, c := start(t)
	b.Consume(c, jobs, client.HandleAny(func(ctx context.Context, m *client.Message) error {
		_ = c.Send(ctx, toResults, nil)
		_ = c.Forward(ctx, toResults, m)
		return m.Reply(ctx, nil)
	}))
	check(t, c.Send(ctx, toJobs, nil, client.WithReplyTo("results"), client.WithHeader("Authorization", "secret")))
	for range 3 {
		equal(t, "headers", len(b.Receive("results").Headers), 0)
	}
}
