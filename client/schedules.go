package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"time"

	"github.com/cloakroom-mq/cloakroom/client/internal/refs"
	"github.com/cloakroom-mq/cloakroom/internal/message"
)

// A Schedule has the broker send a message at each tick, once, whether or not any client is running.
type Schedule struct {
	Name string
	// Cron has five fields, such as "30 2 * * mon-fri", or is such as "@daily" or "@every 90s".
	Cron string
	// Timezone is a name such as "Europe/Berlin", and UTC by default.
	Timezone string
	To       Address
	// Body and Options are as for [Client.Send], and Body may be nil. They cannot name a time or an attachment.
	// Unless an option gives one ID to all, each tick has its own. The header x-scheduled-at has the tick.
	Body    any
	Options []SendOption
}

// A ScheduleStatus is how a schedule stands.
type ScheduleStatus struct {
	Name, Cron, Timezone string
	To                   Address
	Paused               bool
	// Stopped says why it cannot send, such as for lack of a permission. It is empty if it can.
	Stopped string
	// Next is zero while it is paused or stopped, and Last until it has ticked.
	Next, Last time.Time
}

// SetSchedule creates or replaces a schedule, which then sends with this client's permission. Setting it again
// with the same times loses no tick and ends no pause, so a program can do that at each start.
func (c *Client) SetSchedule(ctx context.Context, s Schedule) error {
	properties, payload, err := c.composeScheduled(ctx, s)
	if err == nil {
		err = c.callSchedule(ctx, http.MethodPut, map[string]any{
			"cron": s.Cron, "timezone": s.Timezone, "exchange": s.To.Exchange, "routing_key": s.To.Key,
			"properties_base64": properties, "payload": payload, "payload_encoding": "base64",
		}, s.Name)
	}
	return failed(fmt.Sprintf("set schedule %q", s.Name), err)
}

// composeScheduled leaves out what belongs to one send: the id, the time and the trace.
func (c *Client) composeScheduled(ctx context.Context, s Schedule) (properties, payload []byte, err error) {
	d := newDraft(c, s.To)
	defer d.release()
	content, raw := rawBody(s.Body)
	var codec Codec
	if !raw && s.Body != nil {
		codec = d.describe(c, s.Body)
	}
	for _, option := range s.Options {
		if option.apply != nil {
			option.apply(d)
		}
	}
	if d.ttl != nil || !d.IgnoreUntil.IsZero() || !d.ExpiresAt.IsZero() || len(d.attachments) > 0 {
		return nil, nil, invalid("a Schedule's message takes no delay, expiry or attachment")
	}
	if err := errors.Join(d.mistake, d.checkNames()); err != nil {
		return nil, nil, err
	}
	if !raw && s.Body != nil {
		if content, err = d.marshal(ctx, c, codec, s.Body); err != nil {
			return nil, nil, err
		}
		if len(d.attachments) > 0 {
			return nil, nil, invalid("a Schedule's %v has a Data field that is too large to travel within it", reflect.TypeOf(s.Body))
		}
	}
	payload = []byte{}
	if content.HasValue() {
		if payload, err = content.Bytes(ctx); err != nil {
			return nil, nil, err
		}
	}
	if len(content.names.claims) > 0 || len(refs.In(payload)) > 0 {
		return nil, nil, invalid("a Schedule's body names an attachment, which a schedule cannot keep")
	}
	d.SentAt = time.Unix(0, 0)
	headers, err := d.appendHeaders(nil)
	return d.appendProperties(nil, headers.Without(message.HeaderSentAt)), payload, err
}

// Schedules lists those whose exchanges the client may write to, in order of their names.
func (c *Client) Schedules(ctx context.Context) ([]ScheduleStatus, error) {
	var listed []struct {
		Name, Cron, Timezone, Exchange, Reason string
		Paused                                 bool
		Key                                    string `json:"routing_key"`
		NextAt                                 int64  `json:"next_at"`
		LastAt                                 int64  `json:"last_at"`
	}
	err := needsCloakroom("a schedule")
	if c.publisher.Extended {
		err = c.http.Get(ctx, c.http.Path("schedules"), &listed)
	}
	moment := func(millis int64) time.Time {
		if millis == 0 {
			return time.Time{}
		}
		return time.UnixMilli(millis)
	}
	var all []ScheduleStatus
	for _, s := range listed {
		all = append(all, ScheduleStatus{s.Name, s.Cron, s.Timezone, Address{Exchange: s.Exchange, Key: s.Key}, s.Paused, s.Reason, moment(s.NextAt), moment(s.LastAt)})
	}
	return all, failed("list schedules", err)
}

// PauseSchedule stops a schedule's ticks until [Client.ResumeSchedule]. Those in between are never sent.
func (c *Client) PauseSchedule(ctx context.Context, name string) error {
	return failed(fmt.Sprintf("pause schedule %q", name), c.callSchedule(ctx, http.MethodPost, nil, name, "pause"))
}

// ResumeSchedule lets a paused schedule tick again, from now.
func (c *Client) ResumeSchedule(ctx context.Context, name string) error {
	return failed(fmt.Sprintf("resume schedule %q", name), c.callSchedule(ctx, http.MethodPost, nil, name, "resume"))
}

// DeleteSchedule ends a schedule. One that is missing already is no error.
func (c *Client) DeleteSchedule(ctx context.Context, name string) error {
	err := failed(fmt.Sprintf("delete schedule %q", name), c.callSchedule(ctx, http.MethodDelete, nil, name))
	if errors.Is(err, ErrNotFound) { // perhaps by an attempt whose answer was lost
		return nil
	}
	return err
}

// callSchedule makes a request of the schedule that the path starts with.
func (c *Client) callSchedule(ctx context.Context, method string, request any, path ...string) error {
	switch {
	case !c.publisher.Extended:
		return needsCloakroom("a schedule")
	case path[0] == "":
		return invalid("the schedule's name is empty")
	}
	return c.http.Tell(ctx, method, c.http.Path("schedules", path...), request)
}
