package admin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/timetable"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// A schedule is a standing publish, so whoever may publish its message may read, replace, pause and delete it.

// Payloads are the large bodies of the schedules in an answer. The caller must release them.
type Payloads = leader.Payloads

func (s *Session) findSchedule(name string) (*state.Schedule, error) {
	found := s.VHost().Schedules[name]
	if found == nil {
		return nil, state.NotFound(view.KindSchedule, name, s.VHost().Name)
	}
	return found, s.VHost().PermitSchedule(s.Identity(), &found.ScheduleDef)
}

// SetSchedule creates or replaces one, whose user has come from access.Identity.StandIn. With keepPause, one that is paused stays so.
func (s *Session) SetSchedule(def state.ScheduleDef, keepPause bool) (created bool, err error) {
	return leader.Ask(s.Do, func() (bool, error) {
		v := s.VHost()
		if err := cmp.Or(v.PermitSchedule(s.Identity(), &def), v.ScheduleObstacle(&def), s.l.CheckMemory("schedules", refusal.Exhausted)); err != nil {
			return false, err
		}
		old, err := s.findSchedule(def.Name)
		if old != nil && err != nil {
			return false, err
		}
		if err := s.l.State.CheckRoom(s.VHost().VHost, growthBy(&def, old)); err != nil {
			return false, err
		}
		def.Paused = def.Paused || keepPause && old != nil && old.IsPaused()
		return old == nil, v.AwaitDefining(newWeight(&def, old), func() error {
			_, err := s.AwaitChange(&state.Define{Schedules: []state.ScheduleDef{def}}, "schedule set",
				"schedule", def.Name, "cron", def.Cron, "timezone", def.Timezone, "exchange", def.Exchange())
			return err
		})
	})
}

// newWeight returns what a schedule adds to the definitions, unless it replaces one.
func newWeight(def *state.ScheduleDef, old *state.Schedule) int64 {
	if old != nil {
		return 0
	}
	return def.Weight()
}

// growthBy returns the bytes that setting a schedule adds, given the one that it replaces, if any.
func growthBy(def *state.ScheduleDef, old *state.Schedule) int64 {
	if old == nil {
		return def.Weight() + state.Weight(def.Envelope)
	}
	growth := def.Weight() - old.Weight() + int64(len(def.Envelope)-len(old.Envelope))
	if envelope := message.Decode(old.Envelope); envelope.Claimed {
		growth -= envelope.Size
	}
	return growth
}

// PauseSchedule stops its ticks, or lets them go on from now. Those in between are never published.
func (s *Session) PauseSchedule(name string, paused bool) error {
	return s.Do(func() error {
		for {
			found, err := s.findSchedule(name)
			if err != nil || found.IsPaused() == paused {
				return err
			}
			what, nextAt := "schedule paused", int64(0)
			if !paused {
				what = "schedule resumed"
				if nextAt, err = s.l.FirstTick(&found.ScheduleDef); err != nil {
					return err
				}
			}
			if _, err = s.AwaitChange(found.MoveTo(nextAt), what, "schedule", name); !errors.Is(err, state.ErrScheduleChanged) {
				return err
			}
		}
	})
}

// DeleteSchedule leaves the messages that it has published.
func (s *Session) DeleteSchedule(name string) error {
	return s.Do(func() error {
		found, err := s.findSchedule(name)
		if err == nil {
			_, err = s.AwaitChange(&state.Remove{Schedules: []state.Name{found.Progress.Schedule}}, "schedule deleted", "schedule", name)
		}
		return err
	})
}

// Schedule returns how one stands, and its definition. A large body is added to large.
func (s *Session) Schedule(name string, large *Payloads) (shown view.Schedule, def state.ScheduleDef, err error) {
	err = s.Do(func() error {
		found, err := s.findSchedule(name)
		if err == nil {
			shown = showSchedule(s.VHost(), found, s.l.Now())
			def, err = large.Add(s.VHost(), found)
		}
		return err
	})
	return shown, def, err
}

// Schedules lists those whose messages the user may publish, or all for a user who monitors. It needs no tag.
func (o Operator) Schedules(vhostName string) ([]view.Schedule, error) {
	var all []view.Schedule
	err := o.eachSchedule(vhostName, func(v *leader.VHost, s *state.Schedule) { all = append(all, showSchedule(v, s, o.l.Now())) })
	slices.SortFunc(all, func(a, b view.Schedule) int {
		return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name))
	})
	return all, err
}

func (o Operator) eachSchedule(vhostName string, visit func(*leader.VHost, *state.Schedule)) error {
	return o.do(access.AnyUser, func() error {
		vhosts, err := o.scope(vhostName)
		if err != nil {
			return err
		}
		for _, v := range vhosts {
			for s := range leader.Paced(o.l, maps.Values(v.Schedules)) {
				if o.seesSchedule(v, s) {
					visit(v, s)
				}
			}
		}
		return nil
	})
}

func (o Operator) seesSchedule(v *leader.VHost, s *state.Schedule) bool {
	return o.id.Is(access.Monitoring) || v.PermitSchedule(o.id, &s.ScheduleDef) == nil
}

func showSchedule(v *leader.VHost, s *state.Schedule, now int64) view.Schedule {
	envelope := message.Decode(s.Envelope)
	shown := view.Schedule{
		Name: s.Name, VHost: s.VHost, Cron: s.Cron, Timezone: s.Timezone, Exchange: string(envelope.Exchange), RoutingKey: string(envelope.RoutingKey),
		User: s.User, PayloadBytes: envelope.Size, Paused: s.IsPaused(), LastAt: s.Progress.LastAt, Ticks: s.Progress.Ticks,
	}
	shown.State, shown.Reason = standingOf(v, s)
	if shown.State != view.ScheduleRunning {
		return shown
	}
	shown.NextAt = s.Progress.NextAt
	if shown.NextAt <= now { // it has been stopped, or its message is on its way
		if table, err := timetable.Parse(s.Cron, s.Timezone); err == nil {
			shown.NextAt = table.After(table.Latest(shown.NextAt, now))
		}
	}
	return shown
}

func standingOf(v *leader.VHost, s *state.Schedule) (standing, reason string) {
	if s.IsPaused() {
		return view.SchedulePaused, ""
	}
	if err := cmp.Or(v.ScheduleObstacle(&s.ScheduleDef), v.RoomForTick(&s.ScheduleDef)); err != nil {
		return view.ScheduleStopped, refusal.From(err).Text
	}
	return view.ScheduleRunning, ""
}

// CountSchedules counts all of them by their states.
func (o Operator) CountSchedules() (map[string]int64, error) {
	counts := map[string]int64{view.ScheduleRunning: 0, view.SchedulePaused: 0, view.ScheduleStopped: 0}
	err := o.eachSchedule(Everywhere, func(v *leader.VHost, s *state.Schedule) {
		standing, _ := standingOf(v, s)
		counts[standing]++
	})
	return counts, err
}

// stoppedSchedules returns a problem for each, up to a number that a person can read.
func (o Operator) stoppedSchedules(vhostName string) (problems []view.Problem, err error) {
	const most = 200
	err = o.eachSchedule(vhostName, func(v *leader.VHost, s *state.Schedule) {
		if standing, reason := standingOf(v, s); standing == view.ScheduleStopped && len(problems) < most {
			problems = append(problems, view.Problem{
				Problem: view.ProblemScheduleStopped, VHost: v.Name, Kind: view.KindSchedule, Name: s.Name,
				Text: fmt.Sprintf("Schedule '%s' publishes nothing: %s.", s.Name, reason),
			})
		}
	})
	return problems, err
}

func (o Operator) awaitExportOfSchedules(v *leader.VHost, d *state.Define, large *Payloads) error {
	for s := range leader.Paced(o.l, maps.Values(v.Schedules)) {
		def, err := large.Add(v, s)
		if err != nil {
			return err
		}
		d.Schedules = append(d.Schedules, def)
	}
	return nil
}
