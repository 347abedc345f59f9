package definitions

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/timetable"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// maxScheduleProperties leaves room in a frame for what each tick adds: an id, a timestamp and a header.
const maxScheduleProperties = 127 << 10

// A Schedule is a schedule in a file, or the body that sets one. RabbitMQ has none, and passes them over.
type Schedule struct {
	_     struct{} `ignore:"payload_bytes,state,reason,next_at,last_at,ticks"`
	VHost string   `json:"vhost,omitempty"`
	Name  string   `json:"name"`
	User  string   `json:"user"`
	view.ScheduleSettings
}

// Check returns the schedule as the state is given it. It is paused only if it says so.
func (s *Schedule) Check() (state.ScheduleDef, error) {
	zone := cmp.Or(s.Timezone, "UTC")
	_, badTimes := timetable.Parse(s.Cron, zone)
	properties, badProperties := s.properties()
	body, badPayload := view.DecodePayload(s.Payload, cmp.Or(s.PayloadEncoding, view.EncodingString))
	err := cmp.Or(checkName("name", s.Name), checkName("user", s.User), checkText("exchange", s.Exchange), checkText("routing_key", s.RoutingKey),
		badTimes, badProperties, badPayload)
	if err != nil {
		return state.ScheduleDef{}, err
	}
	envelope := message.Envelope{Exchange: []byte(s.Exchange), RoutingKey: []byte(s.RoutingKey), Properties: properties, Size: int64(len(body)), Body: body}
	if s.Exchange == "amq.default" {
		envelope.Exchange = nil
	}
	stored := envelope.Append(nil)
	digest := sha256.Sum256(stored)
	return state.ScheduleDef{
		VHost: s.VHost, Name: s.Name, Cron: s.Cron, Timezone: zone, User: s.User, Envelope: stored, Digest: digest[:], Paused: s.Paused != nil && *s.Paused,
	}, nil
}

func (s *Schedule) properties() ([]byte, error) {
	p, err := s.Properties.Parsed()
	if s.PropertiesBase64 != "" {
		raw, undecodable := base64.StdEncoding.DecodeString(s.PropertiesBase64)
		if undecodable != nil || p.Parse(raw) != nil {
			return nil, errors.New("properties_base64: want the base64 of properties as AMQP encodes them")
		}
	}
	if err != nil {
		return nil, err
	}
	d, err := message.ReadDirections(&p)
	encoded := p.Append(nil)
	switch err = cmp.Or(err, d.BadDelay, d.BadTag); {
	case err != nil:
		return nil, fmt.Errorf("properties: %s", refusal.From(err).Text)
	case !d.Claim.IsZero() || len(d.Attachments) > 0:
		return nil, fmt.Errorf("properties: a schedule takes no %s or %s: put the data in its payload", message.HeaderClaim, message.HeaderAttachments)
	case p.UserID != nil && string(p.UserID) != s.User:
		return nil, fmt.Errorf("properties.user_id: want none, or the schedule's own user '%s'", s.User)
	case len(encoded) > maxScheduleProperties:
		return nil, fmt.Errorf("properties: they take %d bytes, and the limit is %d", len(encoded), maxScheduleProperties)
	}
	return encoded, nil
}

// ScheduleOf is the reverse of Check, but leaves the payload empty if that is in the blob store.
func ScheduleOf(def state.ScheduleDef) Schedule {
	envelope := message.Decode(def.Envelope)
	s := Schedule{VHost: def.VHost, Name: def.Name, User: def.User, ScheduleSettings: view.ScheduleSettings{
		Cron: def.Cron, Timezone: def.Timezone, Exchange: string(envelope.Exchange), RoutingKey: string(envelope.RoutingKey),
		Properties: view.PropertiesOf(envelope.Parsed()), Payload: string(envelope.Body), PayloadEncoding: view.EncodingString, Paused: &def.Paused,
	}}
	if !utf8.Valid(envelope.Body) {
		s.Payload, s.PayloadEncoding = base64.StdEncoding.EncodeToString(envelope.Body), view.EncodingBase64
	}
	if !survivesJSON(s.Properties, envelope.Properties) {
		s.PropertiesBase64 = base64.StdEncoding.EncodeToString(envelope.Properties)
	}
	return s
}

func survivesJSON(shown view.Properties, encoded []byte) bool {
	var back view.Properties
	text, err := json.Marshal(shown)
	if err != nil || json.Unmarshal(text, &back) != nil {
		return false
	}
	parsed, err := back.Parsed()
	return err == nil && bytes.Equal(parsed.Append(nil), encoded)
}

func (p *parser) schedule(given *Schedule) error {
	if err := p.place(&given.VHost); err != nil {
		return err
	}
	checked, err := given.Check()
	if err != nil {
		return err
	}
	return add(p, &p.define.Schedules, object{view.KindSchedule, given.VHost, given.Name}, checked)
}

func (p *planner) schedule(given *state.ScheduleDef) comparison {
	old := p.in(given.VHost).Schedules[given.Name]
	return comparison{exists: old != nil, same: old != nil && old.Cron == given.Cron && old.Timezone == given.Timezone &&
		old.User == given.User && bytes.Equal(old.Digest, given.Digest) && old.IsPaused() == given.Paused}
}
