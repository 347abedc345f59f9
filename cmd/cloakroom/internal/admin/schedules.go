package admin

import (
	"context"
	"encoding/base64"
	"errors"
	"io"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

type schedules struct {
	List   listSchedules  `cmd:"" default:"withargs" help:"List schedules with their next ticks."`
	Show   showSchedule   `cmd:"" help:"Show one schedule. With --json it has its message too."`
	Set    setSchedule    `cmd:"" help:"Create or replace a schedule."`
	Pause  pauseSchedule  `cmd:"" help:"Stop its ticks."`
	Resume resumeSchedule `cmd:"" help:"Let its ticks go on from now."`
	Delete deleteSchedule `cmd:"" help:"Delete a schedule."`
}

type listSchedules struct{ scope }

func (c *listSchedules) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return list(ctx, env, b, c.route(b, "schedules"), c.heading("NAME CRON ZONE EXCHANGE KEY STATE NEXT"), func(s view.Schedule) []any {
		return c.cells(s.VHost, s.Name, s.Cron, s.Timezone, exchangeName(s.Exchange), s.RoutingKey, s.State, moment(s.NextAt))
	})
}

type showSchedule struct {
	Name name `arg:""`
}

func (c *showSchedule) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	var s view.WholeSchedule
	if err := b.Get(ctx, route(b, "schedules", c.Name), &s); err != nil {
		return err
	}
	var t cli.Table
	t.Add("Name", s.Name)
	t.Add("Cron", s.Cron)
	t.Add("Zone", s.Timezone)
	t.Add("Exchange", exchangeName(s.Exchange))
	t.Add("Key", s.RoutingKey)
	t.Add("Size", cli.Size(s.PayloadBytes))
	t.Add("User", s.User)
	t.Add("State", s.State)
	t.Add("Reason", s.Reason)
	t.Add("Next", moment(s.NextAt))
	t.Add("Last", moment(s.LastAt))
	t.Add("Ticks", s.Ticks)
	return env.Print(s, t)
}

type setSchedule struct {
	Name     name    `arg:""`
	Cron     string  `arg:"" help:"Five fields such as '30 2 * * mon-fri', or such as @daily or '@every 90s'."`
	Key      string  `arg:"" help:"The routing key, which on the default exchange is the queue."`
	Body     *string `arg:"" optional:"" help:"The body."`
	Exchange string  `short:"e" help:"The exchange, in place of the default one."`
	Timezone string  `placeholder:"ZONE" help:"Such as Europe/Berlin, in place of UTC."`
	File     string  `short:"f" placeholder:"FILE" help:"Take the body from a file."`
	User     string  `placeholder:"NAME" help:"For a login by token: the user of the broker's with whose permission it publishes."`

	Header      []pair `group:"Envelope" short:"H" sep:"none" placeholder:"NAME=VALUE" help:"A header. Repeat it for more."`
	Type        string `group:"Envelope" placeholder:"NAME" help:"The message type."`
	ContentType string `group:"Envelope" placeholder:"MIME" help:"The body's media type."`
	Priority    uint8  `group:"Envelope" placeholder:"0-255" help:"Higher goes first."`
}

func (c *setSchedule) Validate() error {
	if c.Body != nil && c.File != "" {
		return errors.New("give one body: an argument or --file")
	}
	return nil
}

func (c *setSchedule) body(env *cli.Env) ([]byte, error) {
	switch {
	case c.Body != nil:
		return []byte(*c.Body), nil
	case c.File == "":
		return nil, nil
	}
	file, _, err := env.Open(c.File)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func (c *setSchedule) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	body, err := c.body(env)
	if err != nil {
		return err
	}
	type settings struct {
		User string `json:"user,omitempty"`
		view.ScheduleSettings
	}
	return done(env, b.Put(ctx, route(b, "schedules", c.Name), settings{c.User, view.ScheduleSettings{
		Cron: c.Cron, Timezone: c.Timezone, Exchange: c.Exchange, RoutingKey: c.Key,
		Properties: view.Properties{Headers: table(c.Header), Type: c.Type, ContentType: c.ContentType, Priority: c.Priority},
		Payload:    base64.StdEncoding.EncodeToString(body), PayloadEncoding: view.EncodingBase64,
	}}), "Set schedule %q.", c.Name)
}

type pauseSchedule struct {
	Name name `arg:""`
}

func (c *pauseSchedule) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, b.Post(ctx, route(b, "schedules", c.Name, "pause"), nil, nil), "Paused schedule %q.", c.Name)
}

type resumeSchedule struct {
	Name name `arg:""`
}

func (c *resumeSchedule) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, b.Post(ctx, route(b, "schedules", c.Name, "resume"), nil, nil), "Resumed schedule %q.", c.Name)
}

type deleteSchedule struct {
	Name name `arg:""`
}

func (c *deleteSchedule) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	return done(env, b.Delete(ctx, route(b, "schedules", c.Name)), "Deleted schedule %q.", c.Name)
}
