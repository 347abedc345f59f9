package timetable_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/timetable"
)

const layout = "2006-01-02T15:04Z07:00"

func millis(t *testing.T, text string) int64 {
	at, err := time.Parse(layout, text)
	if err != nil {
		t.Fatal(err)
	}
	return at.UnixMilli()
}

func TestTicks(t *testing.T) {
	const berlin = "Europe/Berlin"
	// The first of the times is where to start, and the others are the ticks that follow.
	for name, c := range map[string]struct{ cron, zone, times string }{
		"UTC by default":    {"@daily", "", "2030-01-01T00:00Z 2030-01-02T00:00Z 2030-01-03T00:00Z"},
		"a period":          {"@every 1d1h", berlin, "2030-03-30T12:00Z 2030-03-31T13:00Z 2030-04-01T14:00Z"},
		"Sunday as 7":       {"0 9 * * 7", "", "2030-01-01T00:00Z 2030-01-06T09:00Z 2030-01-13T09:00Z"},
		"either day":        {"0 0 2 * fri", "", "2030-01-01T00:00Z 2030-01-02T00:00Z 2030-01-04T00:00Z"},
		"leap days":         {"0 0 29 2 *", berlin, "2095-01-01T00:00Z 2096-02-29T00:00+01:00 2104-02-29T00:00+01:00"},
		"a leap year's end": {"0 12 * * *", berlin, "2040-12-30T13:00Z 2040-12-31T12:00+01:00 2041-01-01T12:00+01:00"},

		"a skipped time ticks at the change": {"30 2 * * *", berlin, "2030-03-30T12:00Z 2030-03-31T03:00+02:00 2030-04-01T02:30+02:00"},
		"skipped times tick once together":   {"0,30 2,3 * * *", berlin, "2030-03-30T12:00Z 2030-03-31T03:00+02:00 2030-03-31T03:30+02:00"},
		"a repeated time ticks once":         {"30 2 * * *", berlin, "2030-10-26T12:00Z 2030-10-27T02:30+02:00 2030-10-28T02:30+01:00"},
		"a skipped midnight":                 {"@daily", "America/Havana", "2030-03-09T12:00Z 2030-03-10T01:00-04:00 2030-03-11T00:00-04:00"},
		"a change of half an hour":           {"15 2 * * *", "Australia/Lord_Howe", "2030-10-05T00:00Z 2030-10-06T02:30+11:00 2030-10-07T02:15+11:00"},
		"every hour in spring":               {"30 * * * *", berlin, "2030-03-31T01:00+01:00 2030-03-31T01:30+01:00 2030-03-31T03:30+02:00"},
		"every hour in autumn":               {"@hourly", berlin, "2030-10-27T01:30+02:00 2030-10-27T02:00+02:00 2030-10-27T02:00+01:00 2030-10-27T03:00+01:00"},
	} {
		t.Run(name, func(t *testing.T) {
			table, err := timetable.Parse(c.cron, c.zone)
			if err != nil {
				t.Fatal(err)
			}
			times := strings.Fields(c.times)
			for i, want := range times[1:] {
				if got := table.After(millis(t, times[i])); got != millis(t, want) {
					t.Fatalf("after %s comes %s, want %s", times[i], time.UnixMilli(got).UTC().Format(layout), want)
				}
				if got := table.Latest(millis(t, times[1]), millis(t, want)+59_999); got != millis(t, want) {
					t.Fatalf("the latest just after %s is %s", want, time.UnixMilli(got).UTC().Format(layout))
				}
			}
		})
	}
}

func TestTheLatestOfYearsOfMissedTicksIsFound(t *testing.T) {
	table, err := timetable.Parse("* 9-17 * * mon-fri", "America/New_York")
	if got := table.Latest(millis(t, "2030-01-02T09:00-05:00"), millis(t, "2050-07-03T12:00Z")); err != nil || got != millis(t, "2050-07-01T17:59-04:00") {
		t.Errorf("got %v, %v", time.UnixMilli(got).UTC(), err)
	}
}

func TestABadExpressionIsRefusedWithItsReason(t *testing.T) {
	for expression, want := range map[string]string{
		"": "empty", "* * * *": "5 fields", "0 * * * * *": "5 fields", "61 * * * *": "61", "*/0 * * * *": "step", "0 0 30 2 *": "no date", ", * * * *": "refused",
		"@every": "1s or more", "@every 10ms": "1s or more", "@every -1h": "1s or more", "@sometimes": "descriptor", "@manual": "refused", "TZ=UTC": "timezone",
	} {
		if _, err := timetable.Parse(expression, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q in it", expression, err, want)
		}
	}
	for _, zone := range []string{"Mars/Olympus", "Local", "Europe/./Berlin", "+02:00"} {
		if _, err := timetable.Parse("@daily", zone); err == nil || !strings.HasPrefix(err.Error(), "timezone: ") {
			t.Errorf("%q: got %v", zone, err)
		}
	}
}
