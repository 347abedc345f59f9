//go:build browser

package browser

import (
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
)

func TestAQueueIsPausedAndShowsItsGroups(t *testing.T) {
	s := newScene(t, client.Queue{Name: "work", GroupBy: "header:customer"}, client.Queue{Name: "log", Type: client.StreamQueue})
	for _, customer := range []string{"ada", "ada", markup} {
		s.send("work", "", client.WithHeader("customer", customer))
		s.send("log", "")
	}
	s.visit("queue", "name", "work", "tab", "groups")
	s.sees("2 of 2 groups")
	equal(t, "the keys", s.texts("tbody code"), []string{"ada", markup})
	s.click("Pause")
	s.sees("Its consumers stay connected")
	s.click("Pause")
	s.sees("Resume")
	s.visit("queue", "name", "log")
	s.sees("This stream holds 3 messages")
}

func TestAScheduleIsMadeAndPaused(t *testing.T) {
	s := newScene(t, client.Queue{Name: "reports"})
	s.visit("schedules")
	s.click("New schedule")
	s.fill("Name", "hourly")
	s.fill("Times", "@every 1h")
	s.fill("Routing key or queue", "reports")
	s.click("Create")
	s.sees("The schedule was created.", "hourly")
	s.broker.Advance(time.Hour)
	s.broker.Receive("reports")
	s.click("Pause")
	s.sees("Ticks that come while it is paused")
	s.click("Pause")
	s.sees("Resume")
}

func TestAShovelIsMadeSeenOnTheMapAndPaused(t *testing.T) {
	s := newScene(t, client.Queue{Name: "in"}, client.Queue{Name: "out"})
	s.send("in", "x")
	s.visit("links")
	s.click("New shovel")
	s.fill("Name", "across")
	s.fill("Source name", "in")
	s.fill("Destination name", "out")
	s.click("Create")
	s.sees("The shovel was created.", "running")
	s.broker.Receive("out")
	s.click("Pause")
	s.sees("Messages wait at its source.")
	s.click("Pause")
	s.sees("Resume")
	s.visit("map")
	s.sees("Link paused")
}
