package client_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

// records returns the first so many, each as its offset and the start of its body. A cursor passes them all.
func records(ctx context.Context, t *testing.T, c *client.Client, reader client.Reader, count int) string {
	t.Helper()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var seen []string
	for record, err := range c.FollowStream(ctx, "events", reader) {
		check(t, err)
		seen = append(seen, fmt.Sprintf("%d:%.1s", record.Offset, content(t, record.Body)))
		if len(seen) == count {
			stop()
		}
	}
	return strings.Join(seen, " ")
}

func TestAStreamIsReadAgainAndAgainThroughARestart(t *testing.T) {
	ctx, b, c := start(t, brokertest.OnDisk())
	check(t, c.Declare(ctx, client.Queue{Name: "events", Type: client.StreamQueue, MaxAge: 48 * time.Hour, DedupWindow: time.Hour}))
	send := func(body string, options ...client.SendOption) {
		check(t, c.Send(ctx, client.ToQueue("events"), []byte(body), options...))
	}
	send("later", client.WithDelay(time.Hour))
	send("a", client.WithFilterValue("eu"), client.WithEnvelope(client.Envelope{ID: "once"}))
	send("again", client.WithEnvelope(client.Envelope{ID: "once"}))
	send(strings.Repeat("b", 2<<20), client.WithTTL(time.Millisecond))
	equal(t, "from the first", records(ctx, t, c, client.Reader{Cursor: "place"}, 2), "0:a 1:b")
	since := b.Now().Add(time.Minute)
	b.Advance(24 * time.Hour)
	send("c", client.WithFilterValue("us"))
	b.Restart()

	equal(t, "from the cursor", records(ctx, t, c, client.Reader{Cursor: "place"}, 2), "2:l 3:c")
	equal(t, "from an offset", records(ctx, t, c, client.Reader{Offset: 1}, 1), "1:b")
	equal(t, "from a time", records(ctx, t, c, client.Reader{Since: since}, 1), "2:l")
	equal(t, "filtered", records(ctx, t, c, client.Reader{Filter: []string{"us", "eu"}}, 2), "0:a 3:c")
	b.Advance(25 * time.Hour)
	equal(t, "after retention", records(ctx, t, c, client.Reader{}, 1), "2:l")
}

func TestFollowingAStreamOutlastsARestartAndEndsWithTheStream(t *testing.T) {
	ctx, b, c := start(t, brokertest.OnDisk())
	events, other := client.Queue{Name: "events", Type: client.StreamQueue}, b.Client()
	check(t, other.Declare(ctx, events))
	check(t, other.Send(ctx, client.ToQueue("events"), "first"))
	var offsets []int64
	var ended error
	for record, err := range c.FollowStream(ctx, "events", client.Reader{}) {
		if ended = err; err != nil {
			break
		}
		if offsets = append(offsets, record.Offset); record.Offset == 0 {
			b.Restart()
			check(t, other.Send(ctx, client.ToQueue("events"), "second"))
		} else {
			check(t, other.Delete(ctx, events))
			check(t, other.Declare(ctx, events))
		}
	}
	equal(t, "the offsets", fmt.Sprint(offsets), "[0 1]")
	wantError(t, ended, client.ErrNotFound)
}
