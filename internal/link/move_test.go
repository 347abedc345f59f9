package link_test

import (
	"log/slog"
	"net/url"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/internal/link"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dialerOf(t *testing.T, nodeURL string) *link.Dialer {
	t.Helper()
	u, err := url.Parse(nodeURL)
	check(t, err)
	password, _ := u.User.Password()
	return &link.Dialer{
		Addresses: []string{u.Host}, User: u.User.Username(), Password: password, VirtualHost: "/",
		Timeout: time.Minute, Logger: slog.New(slog.DiscardHandler), Now: time.Now,
	}
}

func TestNothingIsReclaimedFromALiveConsumerOrThroughAnotherQueue(t *testing.T) {
	c := brokertest.NewCluster(t, 3)
	leader := c.Leader()
	follower := (leader + 1) % 3
	app := c.Client()
	check(t, app.Declare(t.Context(), client.Queue{Name: "jobs"}, client.Queue{Name: "other"}))
	check(t, app.Send(t.Context(), client.ToQueue("jobs"), []byte("job")))
	check(t, app.Close())
	feed, err := dialerOf(t, c.URLs[follower]).Hold(t.Context(), link.Source{Queue: "jobs", Prefetch: 1})
	check(t, err)
	defer feed.Close()
	d, _ := feed.Next(t.Context())
	wantRefused := func(queue string) {
		t.Helper()
		got, err := dialerOf(t, c.URLs[leader]).Reclaims(t.Context(), queue, link.PlaceOf(feed, d.Tag))
		if got || err != nil {
			t.Errorf("a consumer of %s: reclaimed is %v, with the error %v", queue, got, err)
		}
	}
	wantRefused("jobs")
	c.Partition(follower) // which puts the message in doubt
	defer c.Heal()
	wantRefused("other")
}
