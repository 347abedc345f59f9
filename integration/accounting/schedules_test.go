package accounting

import (
	"fmt"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// The one schedule publishes to the fanout exchange. Its messages have no correlation id, and go by their own ids.
const (
	scheduleName = "tick"
	tickPrefix   = scheduleName + "@"
)

var tickBody = strings.Repeat("t", inlineThreshold)

func (r *run) anySchedule() state.ScheduleDef {
	envelope := message.Envelope{Exchange: []byte(fanout), Properties: new(message.Properties).Append(nil), Size: int64(len(tickBody)), Body: []byte(tickBody)}
	return state.ScheduleDef{VHost: vhost, Name: scheduleName, Cron: pick(r, "@every 1s", "@every 7s", "* * * * *"), User: access.Guest, Envelope: envelope.Append(nil)}
}

func setSchedule(r *run, c *connection) {
	def, paused := r.anySchedule(), r.chance(4)
	if r.chance(2) {
		r.do(c, fmt.Sprint("pause the schedule: ", paused), func() error { return c.session.PauseSchedule(scheduleName, paused) })
		return
	}
	r.do(c, "set the schedule to "+def.Cron, func() error {
		_, err := c.session.SetSchedule(def, false)
		return err
	})
}

// endSchedule lets the broker come to rest.
func (r *run) endSchedule() error {
	if s, err := r.admin.Connect(administrator, vhost, session.Peer{}, &connection{}); err == nil { // else the virtual host is gone
		_ = s.DeleteSchedule(scheduleName) // which may be gone too
		s.Close(false)
	}
	return nil
}

func pauseQueue(r *run, c *connection) {
	name, paused := r.anyQueue(), r.chance(4)
	r.do(c, fmt.Sprint("pause ", name, ": ", paused), func() error { return c.session.Pause(name, paused) })
}

// readSchedule makes the message of a tick known, in the same command that has moved the schedule on. A copy
// that any other command stores is then one that no one sent, or is stored twice.
func (l *ledger) readSchedule(v *state.VHost, before page) {
	s := v.Schedules[scheduleName]
	if s == nil {
		return
	}
	l.readClaims(v, s.Envelope)
	l.page.progress = s.Progress
	if s.Progress.Ticks == before.progress.Ticks {
		return
	}
	if s.Progress.LastAt <= before.progress.LastAt || s.Progress.LastAt < before.progress.NextAt || before.progress.NextAt == 0 {
		l.run.fail("the schedule goes from %+v to %+v", before.progress, s.Progress)
	}
	m := &sent{name: fmt.Sprint(tickPrefix, s.Progress.LastAt), exchange: fanout, reached: map[uint64]bool{}, overflows: map[overflow]int{}}
	m.properties.MessageID = []byte(m.name)
	l.run.note("  the schedule publishes %v", m)
	l.total["scheduled"]++
	l.messages[m.name], l.page.tick = m, m
}

// requireTickStored finds a tick in the stream, which is never full, if that has been bound since before the last tick.
func (l *ledger) requireTickStored() {
	id, m := l.page.ids[streamName], l.page.tick
	if !l.route(&sent{exchange: fanout})[id] {
		l.tickedStream = 0
		return
	}
	if m == nil {
		return
	}
	if l.tickedStream == id && !m.reached[id] {
		l.run.fail("%v is lost: the schedule has moved on, and the stream never had it", m)
	}
	l.tickedStream = id
}
