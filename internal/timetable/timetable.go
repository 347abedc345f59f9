// Package timetable says when a schedule ticks, from its cron expression and its time zone. It is pure.
// Times are Unix milliseconds.
//
// When a zone's clocks change, it does as the classic cron does. An expression that names hours ticks once
// for each time that it names: at the moment of the change for one that is skipped, and at the first of two
// that read alike. One for every hour follows the time that passes, and so has neither gaps nor pauses.
package timetable

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for systems that have no zones of their own, such as an empty container

	cron "github.com/netresearch/go-cron"
	"github.com/xhit/go-str2duration/v2"
)

// Never is the time of the tick after the last.
const Never = 1<<63 - 1

const (
	maxExpressionBytes = 255
	leastPeriod        = time.Second
	everyHour          = 1<<24 - 1
	// searchYears spans the longest wait for a 29th of February.
	searchYears = 9
)

// As in the classic cron, a day need only match one of the two fields for days.
var parser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom).WithMaxSearchYears(searchYears)

// A Timetable has either a period, or times of day in a zone.
type Timetable struct {
	periodMillis int64
	// wall is given the readings of the zone's clocks as if they were UTC, which never changes.
	wall *cron.SpecSchedule
	zone *time.Location
}

// Parse takes an empty zone for UTC. Its error begins with the key that is at fault.
func Parse(expression, zone string) (t Timetable, err error) {
	if t.zone, err = loadZone(zone); err != nil {
		return t, CheckZone(zone)
	}
	if err := t.read(strings.TrimSpace(expression)); err != nil {
		return t, fmt.Errorf(`cron: %.60q is refused: %.200s. Want five fields such as "30 2 * * mon-fri", or such as @daily or "@every 90s"`, expression, err.Error())
	}
	return t, nil
}

func (t *Timetable) read(expression string) error {
	if len(expression) > maxExpressionBytes {
		return fmt.Errorf("it is longer than %d bytes", maxExpressionBytes)
	}
	if strings.Contains(expression, "=") {
		return errors.New("a zone belongs in timezone")
	}
	if text, ok := strings.CutPrefix(expression, "@every"); ok {
		period, err := str2duration.ParseDuration(strings.TrimSpace(text))
		if err != nil || period < leastPeriod {
			return fmt.Errorf("its period must be a duration of %v or more", leastPeriod)
		}
		t.periodMillis = period.Milliseconds()
		return nil
	}
	parsed, err := parser.Parse(expression)
	if err != nil {
		return err
	}
	wall, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return errors.New("it names no times")
	}
	wall.Location, wall.MaxSearchYears, t.wall = time.UTC, searchYears, wall
	if wall.Next(time.Unix(0, 0).UTC()).IsZero() {
		return errors.New("no date ever matches it")
	}
	return nil
}

// CheckZone refuses one that this machine does not know.
func CheckZone(name string) error {
	if _, err := loadZone(name); err != nil {
		return fmt.Errorf("timezone: %.60q is unknown: want a name such as Europe/Berlin or UTC", name)
	}
	return nil
}

// zones keeps those that have been loaded, since each takes a file to read.
var zones sync.Map

func loadZone(name string) (*time.Location, error) {
	if known, ok := zones.Load(name); ok {
		return known.(*time.Location), nil
	}
	// The first would differ from node to node. The others are endless ways to spell one zone.
	if name == "Local" || name == "localtime" || strings.Contains(name, ".") || strings.Contains(name, "//") {
		return nil, errors.New("it names no place")
	}
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}

// After returns the first tick after a time. A period counts from that time.
func (t Timetable) After(millis int64) int64 {
	if t.periodMillis != 0 {
		return millis + t.periodMillis
	}
	// Each round looks at one span in which the zone keeps its offset.
	from := time.UnixMilli(millis)
	for within := from; ; {
		s := spanAt(within.In(t.zone))
		namesHours := t.wall.Hour&everyHour != everyHour
		if repeatsUntil := s.start.Add(s.setBack - time.Second); namesHours && s.setBack > 0 && from.Before(repeatsUntil) {
			from = repeatsUntil
		}
		reading := t.wall.Next(from.UTC().Add(s.offset))
		switch tick := reading.Add(-s.offset); {
		case reading.IsZero():
			return Never
		case s.end.IsZero() || tick.Before(s.end):
			return tick.UnixMilli()
		case namesHours && tick.Before(s.end.Add(s.setForward)):
			return s.end.UnixMilli()
		}
		from, within = s.end.Add(-time.Second), s.end
	}
}

// A span is a stretch of time in which a zone keeps its offset. Its ends are zero if it has none.
type span struct {
	start, end time.Time
	offset     time.Duration
	// setBack is by how much the clocks were at its start, and setForward by how much they will be at its end.
	setBack, setForward time.Duration
}

func spanAt(at time.Time) span {
	s := span{offset: offsetAt(at)}
	s.start, s.end = at.ZoneBounds()
	if !s.start.IsZero() {
		s.setBack = offsetAt(s.start.Add(-time.Second)) - s.offset
	}
	if !s.end.IsZero() {
		if !s.end.After(at) { // ZoneBounds can end a leap year a day early
			s.end = at.Truncate(time.Second).Add(24 * time.Hour)
		}
		s.setForward = offsetAt(s.end) - s.offset
	}
	return s
}

func offsetAt(at time.Time) time.Duration {
	_, seconds := at.Zone()
	return time.Duration(seconds) * time.Second
}

// Latest returns the last tick up to now, given one that is no later. Its work hardly grows with the ticks between.
func (t Timetable) Latest(tick, now int64) int64 {
	if t.periodMillis != 0 {
		return now - (now-tick)%t.periodMillis
	}
	for none := now; t.After(tick) <= now; { // there is no tick after none, up to now
		middle := tick + (none-tick)/2
		if next := t.After(middle); next <= now {
			tick = next
		} else {
			none = middle
		}
	}
	return tick
}
