package api

import (
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/definitions"
	"github.com/cloakroom-mq/cloakroom/internal/jsonform"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func scheduleRoutes() []Route {
	pause := func(paused bool) func(*Call) error {
		return inVHost(func(c *Call, s *admin.Session) error { return c.done(s.PauseSchedule(c.path("name"), paused)) })
	}
	return append(perVHost("schedules", anyone, listing(admin.Operator.Schedules)), []Route{
		{"GET /api/schedules/{vhost}/{name}", anyone, inVHost(showSchedule)},
		{"PUT /api/schedules/{vhost}/{name}", anyone, inVHost(putSchedule)},
		{"DELETE /api/schedules/{vhost}/{name}", anyone, inVHost(deleteSchedule)},
		{"POST /api/schedules/{vhost}/{name}/pause", anyone, pause(true)},
		{"POST /api/schedules/{vhost}/{name}/resume", anyone, pause(false)},
	}...)
}

func showSchedule(c *Call, s *admin.Session) error {
	var large payloads
	defer large.Release()
	shown, def, err := s.Schedule(c.path("name"), &large.Payloads)
	if err != nil {
		return err
	}
	given := definitions.ScheduleOf(def)
	if err := large.mark(c, state.Name{VHost: def.VHost, Name: def.Name}, &given.ScheduleSettings); err != nil {
		return err
	}
	text, err := project(view.WholeSchedule{
		Schedule: shown, Properties: given.Properties, PropertiesBase64: given.PropertiesBase64, Payload: given.Payload, PayloadEncoding: given.PayloadEncoding,
	}, c.columns())
	if err != nil {
		return err
	}
	return large.send(c, text)
}

func putSchedule(c *Call, s *admin.Session) error {
	text, err := c.body(maxLargeBody)
	if err != nil {
		return err
	}
	var given definitions.Schedule
	if _, err := jsonform.DecodeFile(text, &given); err != nil { // which refuses "time_zone", where Read would go on in UTC
		return invalid(err)
	}
	given.VHost, given.Name = c.path("vhost"), c.path("name")
	given.User, err = c.User.StandIn(view.KindSchedule, given.User)
	if err != nil {
		return err
	}
	checked, err := given.Check()
	if err != nil {
		return invalid(err)
	}
	return c.put(s.SetSchedule(checked, given.Paused == nil))
}

func deleteSchedule(c *Call, s *admin.Session) error { return c.done(s.DeleteSchedule(c.path("name"))) }

func (p *scrape) measureSchedules(o admin.Operator) error {
	counts, err := o.CountSchedules()
	add := p.series("schedules", "Schedules that are running, paused, or stopped for lack of a permission, an exchange or room.", "state")
	for standing, count := range counts {
		add(float64(count), standing)
	}
	return err
}
