package client_test

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

type Report struct{ Kind string }

func TestAScheduleTicksByTheKitsClock(t *testing.T) {
	ctx, b, c := start(t, brokertest.OnDisk())
	check(t, c.Declare(ctx, client.Queue{Name: "reports"}))
	hourly := client.Schedule{Name: "hourly", Cron: "@every 1h", To: client.ToQueue("reports"), Body: Report{"sales"}}
	status := func() client.ScheduleStatus {
		all, err := c.Schedules(ctx)
		check(t, err)
		return all[0]
	}
	expectTick := func(at time.Time) *client.Message {
		t.Helper()
		m := b.Receive("reports")
		equal(t, "the tick", m.Headers["x-scheduled-at"], any(at.UnixMilli()))
		b.ExpectNone("reports")
		return m
	}
	check(t, c.SetSchedule(ctx, hourly))
	first := status().Next

	b.Advance(30 * time.Minute)
	check(t, c.SetSchedule(ctx, hourly)) // which does not put the tick off
	b.ExpectNone("reports")
	b.Advance(30 * time.Minute)
	var report Report
	m := expectTick(first)
	check(t, m.Decode(ctx, &report))
	equal(t, "the body", report.Kind, "sales")

	b.Stop()
	b.Advance(5 * time.Hour)
	b.Restart()
	if expectTick(first.Add(5*time.Hour)).ID == m.ID {
		t.Error("two ticks have one id")
	}

	check(t, c.PauseSchedule(ctx, "hourly"))
	check(t, c.SetSchedule(ctx, hourly))
	equal(t, "paused", status().Paused, true)
	b.Advance(3 * time.Hour)
	check(t, c.ResumeSchedule(ctx, "hourly"))
	b.ExpectNone("reports")
	next := status().Next
	b.Advance(time.Hour)
	expectTick(next)

	check(t, c.DeleteSchedule(ctx, "hourly"))
	check(t, c.DeleteSchedule(ctx, "hourly"))
	b.Advance(time.Hour)
	b.ExpectNone("reports")
	wantError(t, c.PauseSchedule(ctx, "hourly"), client.ErrNotFound)
}

func TestAScheduleTakesAnyBodyAndRefusesWhatCannotRepeat(t *testing.T) {
	ctx, b, c := start(t)
	check(t, c.Declare(ctx, client.Queue{Name: "q"}))
	s := client.Schedule{Name: "s", Cron: "@every 1h", To: client.ToQueue("q")}
	for _, body := range [][]byte{noise(300_000), {}} {
		s.Body = body
		check(t, c.SetSchedule(ctx, s))
		b.Advance(time.Hour)
		equal(t, "the same body", bytes.Equal(content(t, b.Receive("q").Body), body), true)
	}
	blob, err := c.Put(ctx, bytes.NewReader(noise(10)), time.Minute)
	check(t, err)
	naming := []byte(`{"Content":{"data-ref":"` + blob.Claim() + `"}}`)
	for _, s.Body = range []any{naming, json.RawMessage(naming), bytes.NewReader(naming), map[string]any{"data-ref": blob.Claim()}} {
		wantError(t, c.SetSchedule(ctx, s), client.ErrInvalid)
	}
	s.Body = nil
	check(t, c.SetSchedule(ctx, s))
	s.Options = []client.SendOption{client.WithDelay(time.Minute)}
	wantError(t, c.SetSchedule(ctx, s), client.ErrInvalid)
	wantError(t, c.SetSchedule(ctx, client.Schedule{Name: "s", Cron: "daily"}), client.ErrInvalid)
}
