package state

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// A ScheduleDef is a message to publish at each tick of a timetable, as it was set.
type ScheduleDef struct {
	VHost    string `cbor:"1,keyasint"`
	Name     string `cbor:"2,keyasint"`
	Cron     string `cbor:"3,keyasint"`
	Timezone string `cbor:"4,keyasint"`
	// User is the one with whose permission it publishes.
	User string `cbor:"5,keyasint"`
	// Envelope is the message. Before it is proposed, the leader replaces a large body with a claim.
	Envelope []byte `cbor:"6,keyasint"`
	// Digest is the SHA-256 of the envelope with its whole body, by which an import knows that it is the same.
	Digest []byte `cbor:"7,keyasint"`
	// Paused and FirstAt, which the leader fills in, are how it starts. Its ScheduleProgress has how it stands.
	Paused  bool  `cbor:"8,keyasint,omitempty"`
	FirstAt int64 `cbor:"9,keyasint"`
}

// A Schedule is a definition with its progress.
type Schedule struct {
	ScheduleDef `cbor:"1,keyasint"`
	// ID is new each time that it is set.
	ID       uint64           `cbor:"2,keyasint"`
	Progress ScheduleProgress `cbor:"-"`
}

// ScheduleProgress has a record of its own, so that a tick does not write the message again.
type ScheduleProgress struct {
	Schedule Name `cbor:"1,keyasint"`
	// NextAt is the first tick that is yet to be published. It is 0 while the schedule is paused.
	NextAt int64 `cbor:"2,keyasint"`
	// LastAt is the latest tick that has been, and Ticks counts them.
	LastAt int64 `cbor:"3,keyasint"`
	Ticks  int64 `cbor:"4,keyasint"`
}

// IsPaused reports whether s is now.
func (s *Schedule) IsPaused() bool { return s.Progress.NextAt == 0 }

// Exchange returns the one that it publishes to.
func (d *ScheduleDef) Exchange() string { return string(message.Decode(d.Envelope).Exchange) }

// RoutingKeys returns the key of its messages, and those of their CC and BCC headers.
func (d *ScheduleDef) RoutingKeys() []string {
	envelope := message.Decode(d.Envelope)
	p := envelope.Parsed()
	directions, _ := message.ReadDirections(&p) // they were checked when the schedule was set
	return slices.Concat([]string{string(envelope.RoutingKey)}, directions.CC, directions.BCC)
}

const (
	// progressWeight is a record that has two names in its key, and again in its value.
	progressWeight = 2 * namedWeight
	// scheduleWeight adds the definition, and the blobs of its body and of the one that it replaces.
	scheduleWeight = progressWeight + namedWeight + 2*(claimRecords+1)
)

// Schedule returns nil if there is none of that name.
func (m *Machine) Schedule(name Name) *Schedule {
	if v := m.VHosts[name.VHost]; v != nil {
		return v.Schedules[name.Name]
	}
	return nil
}

func (m *Machine) loadSchedules() {
	loadTable(m, tableSchedule, func(s *Schedule) { m.VHosts[s.VHost].Schedules[s.Name] = s })
	loadTable(m, tableProgress, func(p ScheduleProgress) { m.Schedule(p.Schedule).Progress = p })
}

func (m *Machine) storeProgress(s *Schedule) {
	store(m, nameKey(tableProgress, s.VHost, s.Name), s.Progress)
	m.events.Schedules = append(m.events.Schedules, s.Progress.Schedule)
}

// setSchedule keeps the next tick of one whose times stay the same. Applications set theirs at each start,
// which must neither lose a tick nor put a period off for ever.
func (m *Machine) setSchedule(def ScheduleDef, blobs []NewBlob) {
	v := m.VHosts[def.VHost]
	s := &Schedule{ScheduleDef: def, ID: m.newID(), Progress: ScheduleProgress{Schedule: Name{def.VHost, def.Name}, NextAt: def.FirstAt}}
	for id := range message.ClaimsOf(def.Envelope) {
		fresh := blobs[slices.IndexFunc(blobs, func(b NewBlob) bool { return b.ID == id })]
		fresh.VHost = v.ID // which the same command may have made
		m.refer(id, 1, &fresh)
	}
	if old := v.Schedules[def.Name]; old != nil {
		s.Progress.LastAt, s.Progress.Ticks = old.Progress.LastAt, old.Progress.Ticks
		if old.Cron == def.Cron && old.Timezone == def.Timezone && !old.IsPaused() {
			s.Progress.NextAt = old.Progress.NextAt
		}
		m.dropReferences(0, old.Envelope)
		v.countSchedule(&old.ScheduleDef, -1)
	}
	if def.Paused {
		s.Progress.NextAt = 0
	}
	v.Schedules[def.Name] = s
	v.countSchedule(&def, 1)
	store(m, nameKey(tableSchedule, def.VHost, def.Name), s)
	m.storeProgress(s)
}

func (m *Machine) removeSchedule(s *Schedule) {
	m.dropReferences(0, s.Envelope)
	m.VHosts[s.VHost].countSchedule(&s.ScheduleDef, -1)
	delete(m.VHosts[s.VHost].Schedules, s.Name)
	m.db.Delete(nameKey(tableSchedule, s.VHost, s.Name))
	m.db.Delete(nameKey(tableProgress, s.VHost, s.Name))
	m.events.Schedules = append(m.events.Schedules, s.Progress.Schedule)
}

// A Tick moves a schedule on. It publishes the message in the same step, so no crash can lose or double a tick.
type Tick struct {
	// It fails unless the Schedule still has this ID, and From as its next tick.
	Schedule Name   `cbor:"1,keyasint"`
	ID       uint64 `cbor:"2,keyasint"`
	From     int64  `cbor:"3,keyasint"`
	// NextAt is its new next tick, or 0 to pause it.
	NextAt int64 `cbor:"4,keyasint"`
	// At is the tick that is published, or 0 for none. Change stores its message, unless that has no queue.
	At     int64  `cbor:"5,keyasint,omitempty"`
	Change []byte `cbor:"6,keyasint,omitempty"`

	storing Cost // of the Change, which only the leader states
}

// ErrScheduleChanged refuses a Tick that another command has overtaken.
var ErrScheduleChanged = refusal.Errorf(refusal.Invalid, "the schedule has changed meanwhile")

// MoveTo returns the command that gives s another next tick, and publishes nothing.
func (s *Schedule) MoveTo(nextAt int64) *Tick {
	return &Tick{Schedule: s.Progress.Schedule, ID: s.ID, From: s.Progress.NextAt, NextAt: nextAt}
}

// Store has c store a message.
func (c *Tick) Store(put Put) {
	change := Change{Metered: true, Puts: []Put{put}}
	c.Change, c.storing = change.append(nil), change.Cost()
}

// Cost returns the most that applying c can cost.
func (c *Tick) Cost() Cost { return c.storing.Plus(Cost{Records: progressWeight}) }

func (*Tick) kind() kind { return kindTick }

func (c *Tick) apply(m *Machine) error {
	s := m.Schedule(c.Schedule)
	// A pause holds whatever ticks have come before it.
	if s == nil || s.ID != c.ID || s.Progress.NextAt != c.From && c.NextAt != 0 {
		return ErrScheduleChanged
	}
	if c.Change != nil {
		var change Change
		r := varint.NewReader(c.Change)
		if err := change.decode(&r); err != nil {
			m.fail(err)
			return err
		}
		if err := change.apply(m); err != nil {
			return err
		}
	}
	s.Progress.NextAt = c.NextAt
	if c.At != 0 {
		s.Progress.LastAt = c.At
		s.Progress.Ticks++
	}
	m.storeProgress(s)
	return nil
}
