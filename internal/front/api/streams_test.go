package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func TestAStreamsSizeCountsItsBlobsAndOperatorsSeeIt(t *testing.T) {
	c := start(t)
	for _, body := range []string{`"durable":false,"arguments":{`, `"durable":true,"arguments":{"x-message-ttl":1,`, `"durable":true,"arguments":{"x-max-age":"7d",`} {
		c.want(http.StatusBadRequest, "PUT queues/%2F/s", `{`+body+`"x-queue-type":"stream"}}`, "invalid")
	}
	c.create("queues/%2F/s", `{"durable":true,"arguments":{"x-queue-type":"stream"}}`)
	c.create("policies/%2F/p", `{"pattern":"","apply-to":"streams","definition":{"max-length-bytes":25000,"max-length":1}}`)
	for range 5 {
		c.send("amq.default", "s", strings.Repeat("x", 10_000), "")
	}
	c.broker.Advance(0)
	_, ch := c.dial()
	check(t, ch.Qos(1, 0, false))
	deliveries, err := ch.Consume("s", "", false, false, false, false, amqp.Table{"x-stream-offset": "first", "x-cursor": "place"})
	check(t, err)
	d := <-deliveries
	equal(t, []any{d.Headers["x-stream-offset"], len(d.Body)}, []any{int64(3), 10_000})

	q := get[view.Queue](c, "queues/%2F/s")
	equal(t, []any{q.Type, q.Messages, q.Consumers, q.Stream.FirstOffset, q.Stream.NextOffset}, []any{"stream", int64(2), 1, int64(3), int64(5)})
	equal(t, get[view.BlobUsage](c, "blobs").Blobs, 2)
	totals := get[view.Totals](c, "overview")
	equal(t, [3]int64{totals.QueueTotals.Messages, totals.JournalEntries, totals.JournalBytes}, [3]int64{2, 0, 0})
	c.want(http.StatusOK, "GET journals/%2F/s/cursors", "", `"offset":3`)
	c.want(http.StatusOK, "GET journals/%2F/s", "", `"x-stream-offset":4`)
	c.want(http.StatusOK, "POST policies/%2F/tighter/preview", `{"pattern":"","priority":1,"definition":{"max-length-bytes":1}}`, `"discarded":1,"dead_lettered":0,"journal_entries":0`)
	c.want(http.StatusBadRequest, "DELETE queues/%2F/s/contents", "", "not supported")
	c.want(http.StatusBadRequest, "DELETE queues/%2F/s?if-unused=true", "", "in use")
	c.want(http.StatusBadRequest, "DELETE queues/%2F/s?if-empty=true", "", "not empty")

	c.want(http.StatusNoContent, "DELETE queues/%2F/s", "")
	_, open := <-deliveries
	c.broker.Advance(0)
	equal(t, []any{open, get[view.BlobUsage](c, "blobs").Blobs}, []any{false, int64(0)})
}

func TestARedriveSendsNoMoreThanItsStreamCanKeep(t *testing.T) {
	c := start(t)
	for _, size := range []int{2000, 10_000} { // inline, and in the blob store
		c.create("queues/%2F/parked", "")
		c.create("queues/%2F/s", fmt.Sprintf(`{"durable":true,"arguments":{"x-queue-type":"stream","x-max-length-bytes":%d}}`, size*5/2))
		for range 5 {
			c.send("amq.default", "parked", strings.Repeat("x", size), "")
		}
		for _, left := range []string{`"left":3`, `"left":1`} {
			c.want(http.StatusOK, "POST queues/%2F/parked/redrive", `{"all":true,"to":"s"}`, `"count":2`, left, `"full":["s"]`)
			equal(t, get[view.Queue](c, "queues/%2F/s").Messages, 2)
		}
		c.want(http.StatusOK, "POST journals/%2F/s/replay", `{"all":true,"to":"parked"}`, `"count":2`)
		c.want(http.StatusNoContent, "DELETE queues/%2F/s", "")
		c.want(http.StatusNoContent, "DELETE queues/%2F/parked", "")
	}
}
