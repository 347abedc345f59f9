//go:build linux && endurance

package faults

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/linker/linktest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

var linkFaults = flag.Int("link-faults", 4, "how many leaders the test of links kills or freezes")

// A parcel is numbered. Some have an attachment, and some a body that goes to the blob store.
type parcel struct {
	Number  int
	File    client.Data
	Padding string
}

func parcelOf(number int) (p parcel, attached string) {
	p.Number = number
	switch number % 200 {
	case 7:
		attached = strings.Repeat(strconv.Itoa(number), 20_000)
		p.File = client.Text(attached)
	case 8:
		p.Padding = strings.Repeat("p", 300_000)
	}
	return p, attached
}

// startSite starts a cluster whose nodes keep their addresses through restarts.
func startSite(t *testing.T) group {
	g := startGroup(t, t.TempDir(), t.TempDir(), t.TempDir())
	for _, d := range g {
		d.Flags = []string{d.Flags[0], "--listen", d.Address}
	}
	return g
}

func (g group) urls(query string) (urls []string) {
	for _, d := range g {
		urls = append(urls, d.URL()+query)
	}
	return urls
}

func (g group) client(t *testing.T) *client.Client {
	c, err := client.Dialer{Logger: slog.New(slog.DiscardHandler)}.Dial(t.Context(), g.urls("")...)
	check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func (g group) site(t *testing.T) linktest.Site { return linktest.Site{T: t, URL: g.leader(t).URL()} }

var linkedQueues = []string{"pushed", "pulled", "federated"}

// linkSites has all that is sent to amq.topic in the east reach three queues in the west, each by another kind of link.
func linkSites(t *testing.T, east, west group) {
	uris := func(g group) []byte {
		text, _ := json.Marshal(g.urls("?heartbeat=1")) // strings cannot fail
		return text
	}
	from, to := east.site(t), west.site(t)
	from.Declare("pushed", nil, "k")
	from.Declare("pulled", nil, "k")
	to.Declare("federated", nil, "k")
	from.Set("shovel", "push", `{"src-uri": "amqp://", "src-queue": "pushed", "dest-uri": %s, "dest-queue": "pushed", "reconnect-delay": 1}`, uris(west))
	to.Set("shovel", "pull", `{"src-uri": %s, "src-queue": "pulled", "dest-uri": "amqp://", "dest-queue": "pulled", "reconnect-delay": 1}`, uris(east))
	to.Set("federation-upstream", "east", `{"uri": %s, "reconnect-delay": 1}`, uris(east))
	to.Federate("exchanges", `^amq\.topic$`)
	from.AwaitLinks(1, view.LinkRunning)
	to.AwaitLinks(2, view.LinkRunning)
}

// sendParcels sends them in bursts until ctx ends, and counts those that are confirmed.
func sendParcels(ctx context.Context, c *client.Client, sent *atomic.Int64) error {
	for number := 0; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		confirms := make([]client.Confirm, 50)
		for i := range confirms {
			p, _ := parcelOf(number)
			confirm, err := c.SendAsync(context.Background(), client.ToExchange("amq.topic", "k"), p)
			if err != nil {
				return err
			}
			confirms[i] = confirm
			number++
		}
		for _, confirm := range confirms {
			if err := confirm.Wait(context.Background()); err != nil {
				return err
			}
		}
		sent.Store(int64(number))
	}
	return nil
}

func TestLinksStoreEachMessageOnceAndInOrderWhileLeadersDieAndFreeze(t *testing.T) {
	t.Parallel()
	east, west := startSite(t), startSite(t)
	linkSites(t, east, west)
	var sent atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	sender, outcome := east.client(t), make(chan error, 1)
	go func() { outcome <- sendParcels(ctx, sender, &sent) }()

	awaitFlow := func() {
		want, to := int(sent.Load())+300, west.site(t)
		for _, queue := range linkedQueues {
			eventually(t, "messages in "+queue, func() bool { return to.Ready(queue) >= want })
		}
	}
	for fault := range *linkFaults {
		awaitFlow()
		g := []group{east, west}[fault%2]
		victim, freeze := g.leader(t), fault%4 >= 2
		if freeze { // to all others a partition, after which it sends what it had been about to
			check(t, victim.Signal(syscall.SIGSTOP))
			g.without(victim).leader(t)
			check(t, victim.Signal(syscall.SIGCONT))
		} else {
			victim.Kill()
			g.without(victim).leader(t)
			victim.Restart(t)
		}
	}
	awaitFlow()
	stop()
	check(t, await(t, "the sender", outcome))
	eventually(t, "the east to be empty", func() bool {
		return east.site(t).Do("GET", "/api/queues?columns=messages", "") == `[{"messages":0},{"messages":0},{"messages":0}]`+"\n"
	})

	receiver, count := west.client(t), int(sent.Load())
	for _, queue := range linkedQueues {
		if got := west.site(t).Ready(queue); got != count {
			t.Errorf("queue %s has %d messages, want %d", queue, got, count)
		}
		for number, d := range west.site(t).Take(queue, count) {
			if err := checkParcel(t.Context(), receiver, number, d.Body); err != nil {
				t.Fatalf("message %d of queue %s: %v", number, queue, err)
			}
		}
	}
	t.Logf("%d messages crossed each link", count)
}

func checkParcel(ctx context.Context, c *client.Client, number int, body []byte) error {
	var got parcel
	if err := json.Unmarshal(body, &got); err != nil {
		return err
	}
	want, attached := parcelOf(number)
	if got.Number != number || got.Padding != want.Padding {
		return fmt.Errorf("it is parcel %d, with %d bytes of padding", got.Number, len(got.Padding))
	}
	if attached == "" {
		return nil
	}
	text, err := c.Blob(got.File.Claim()).Text(ctx)
	if err == nil && text != attached {
		return fmt.Errorf("its attachment is %.20q", text)
	}
	return err
}
