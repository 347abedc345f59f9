package client_test

import (
	"bytes"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/client"
)

func TestALostConnectionIsNotBlamedOnAnAttachment(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx, client.Queue{Name: "scans", MaxAttempts: 1}))
	check(t, c.Send(ctx, client.ToQueue("scans"), Scan{Front: client.Stream(bytes.NewReader(make([]byte, 64<<20)))}))
	p := startProxy(t, b.URL)
	conn, err := amqp.Dial(p.url)
	check(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	check(t, err)
	deliveries, err := ch.Consume("scans", "", false, false, false, false, nil)
	check(t, err)
	equal(t, "the body is only the JSON", len(await(t, deliveries).Body) < 200, true)
	p.setDown(true)
	for parked := 0; parked == 0 && ctx.Err() == nil; {
		parked, _ = c.Count(ctx, "scans.error")
	}
	if failure := b.Receive("scans.error").Failures[0].Text; strings.Contains(failure, "body") {
		t.Error(failure)
	}
}
