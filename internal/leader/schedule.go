package leader

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/timetable"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/queue"
)

const (
	// outageMillis is how late a tick must be for one message to stand for it and those after it.
	// A leader that is merely busy publishes each.
	outageMillis = 10_000
	// alarmRetryMillis is how soon a schedule looks again whether publishers are still blocked, or a limit still holds it back.
	alarmRetryMillis = 1000
)

// A schedule publishes the ticks of a stored one. Between ticks it is only a timer.
type schedule struct {
	agenda
	l    *Leader
	name state.Name
	// ticking means that a Tick is under way, and lapsed that ticks have been passed over since the last.
	ticking, lapsed bool
	// refusedAt is when max-bytes last refused its message.
	refusedAt int64
}

// schedules are those of all virtual hosts.
type schedules struct {
	byName  map[state.Name]*schedule
	ticking int
}

// A tickLine has the due schedules of one virtual host. However many they are, they take one place in the
// leader's line, so other heavy work waits for one slice of ticks and not for all.
type tickLine struct {
	due    []*schedule
	placed bool
	// account has the dead letters of ticks that full queues refuse.
	account Account
}

func (t *tickLine) wait(s *schedule) {
	if !s.inLine {
		s.inLine, t.due = true, append(t.due, s)
		t.takePlace(s.l)
	}
}

func (t *tickLine) takePlace(l *Leader) {
	if !t.placed && len(t.due) > 0 {
		t.placed = true
		l.joinLine(func() { t.serve(l) })
	}
}

// serve lets no schedule tick while dead letters wait: each tick can cause thousands, which would pile up.
func (t *tickLine) serve(l *Leader) {
	for len(t.due) > 0 && l.HasTurn() && len(t.account.turnedAway) == 0 {
		s := t.due[0]
		t.due[0], t.due = nil, t.due[1:]
		s.inLine = false
		s.tend()
	}
	t.placed = false
	t.takePlace(l)
}

func (l *Leader) adoptSchedules() {
	for _, v := range l.State.VHosts {
		for _, stored := range v.Schedules {
			l.absorbSchedule(stored.Progress.Schedule)
		}
	}
}

func (l *Leader) absorbSchedule(name state.Name) {
	s, stored := l.schedules.byName[name], l.State.Schedule(name)
	if l.schedules.byName == nil {
		l.schedules.byName = map[state.Name]*schedule{}
	}
	if s == nil {
		s = &schedule{l: l, name: name}
		l.schedules.byName[name] = s
	}
	l.cancelTimer(s)
	switch {
	case stored == nil:
		delete(l.schedules.byName, name)
	case !stored.IsPaused():
		l.wakeAt(s, stored.Progress.NextAt)
	}
}

func (s *schedule) tend() {
	l, stored, now := s.l, s.l.State.Schedule(s.name), s.l.Now()
	switch {
	case l.schedules.byName[s.name] != s || stored == nil || stored.IsPaused() || s.ticking:
	case stored.Progress.NextAt > now:
		l.wakeAt(s, stored.Progress.NextAt)
	case l.Alarm() != nil || now-s.refusedAt < alarmRetryMillis || s.host().RoomForTick(&stored.ScheduleDef) != nil:
		s.lapsed = true
		l.wakeAt(s, now+alarmRetryMillis)
	case !l.HasTurn():
		s.host().ticks.wait(s)
	case !s.host().throttle.takeForSchedule():
		l.wakeAt(s, now+alarmRetryMillis)
	default:
		s.tick(stored, now)
	}
}

func (s *schedule) host() *VHost { return s.l.VHost(s.l.State.VHosts[s.name.VHost]) }

// RoomForTick fails while max-bytes keeps a schedule from publishing. As after an alarm, its latest tick comes once there is room.
func (v *VHost) RoomForTick(def *state.ScheduleDef) error {
	return v.l.State.CheckRoom(v.VHost, state.Weight(def.Envelope))
}

func (s *schedule) tick(stored *state.Schedule, now int64) {
	l, v := s.l, s.host()
	table, err := timetable.Parse(stored.Cron, stored.Timezone)
	if err != nil { // this node lacks the zone
		s.noteStop(stored, err)
		return
	}
	at := stored.Progress.NextAt
	if err := v.checkSchedule(&stored.ScheduleDef); err != nil {
		// That is stored too, or the next leader would take these ticks for missed ones, and publish them.
		s.noteStop(stored, err)
		s.propose(stored.MoveTo(table.After(table.Latest(at, now))), func(*state.Result) {})
		return
	}
	if s.lapsed || at < l.timers.began || now-at >= outageMillis {
		at = table.Latest(at, now)
	}
	command, stores := stored.MoveTo(table.After(at)), func(*state.Result) {}
	if at > stored.Progress.LastAt { // else it was set anew just as that tick was published
		command.At = at
		stores = v.addMessage(command, tickEnvelope(stored, at))
	}
	s.propose(command, func(r *state.Result) {
		s.lapsed = false
		stores(r)
	})
}

func (s *schedule) propose(command *state.Tick, stored func(*state.Result)) {
	l := s.l
	s.ticking = true
	l.schedules.ticking++
	l.Propose(command, Op{Bulk: true, Done: func(r *state.Result) {
		s.ticking = false
		l.schedules.ticking--
		if r.Err == nil {
			stored(r)
		} else if errors.Is(r.Err, state.ErrOverQuota) {
			s.refusedAt = l.Now()
		}
		l.touch(s)
	}})
}

func (s *schedule) noteStop(stored *state.Schedule, cause error) {
	if !s.lapsed && s.l.discards.warnings.Allow() {
		s.l.Config.Logger.Warn("a schedule has stopped", "vhost", stored.VHost, "schedule", stored.Name, "cause", refusal.From(cause).Text)
	}
	s.lapsed = true
}

// PermitSchedule refuses a user who could not publish a schedule's message.
func (v *VHost) PermitSchedule(user access.Identity, def *state.ScheduleDef) error {
	name := def.Exchange()
	if err := v.l.Patterns.Permit(v.VHost, user, access.Write, "exchange", name); err != nil {
		return err
	}
	if topics := v.l.Patterns.Topics(v.VHost, user, access.Write, name); topics != nil {
		return topics.Permit(def.RoutingKeys()...)
	}
	return nil
}

// checkSchedule makes the checks of a publish.
func (v *VHost) checkSchedule(def *state.ScheduleDef) error {
	name := def.Exchange()
	if err := v.PermitSchedule(access.Identity{Name: def.User}, def); err != nil {
		return err
	}
	switch x := v.Exchanges[name]; {
	case x == nil:
		return state.NotFound("exchange", name, v.Name)
	case x.Internal:
		return refusal.Errorf(refusal.Forbidden, "cannot publish to internal exchange '%s' in vhost '%s'", name, v.Name)
	}
	return nil
}

// ScheduleObstacle returns what keeps a schedule from publishing, or nil. An alarm is none, since it only delays.
func (v *VHost) ScheduleObstacle(def *state.ScheduleDef) error {
	return cmp.Or(v.checkSchedule(def), timetable.CheckZone(def.Timezone))
}

// tickEnvelope gives each tick an id of its own, unless the schedule has one for all, so that consumers can tell a redelivery.
func tickEnvelope(s *state.Schedule, at int64) message.Envelope {
	envelope := message.Decode(s.Envelope)
	p := envelope.Parsed()
	p.Headers = p.Headers.With(message.HeaderScheduledAt, field.Int64(at))
	p.Timestamp = cmp.Or(p.Timestamp, uint64(at/1000))
	if len(p.MessageID) == 0 {
		suffix := fmt.Sprint("@", at)
		p.MessageID = []byte(strings.ToValidUTF8(s.Name[:min(len(s.Name), queue.MaxName-len(suffix))], "") + suffix)
	}
	envelope.Properties = p.Append(nil)
	return envelope
}

// addMessage routes a tick's message as a publish that is not mandatory. It returns what to do once the tick is stored.
func (v *VHost) addMessage(command *state.Tick, envelope message.Envelope) (stored func(*state.Result)) {
	l, p, from := v.l, envelope.Parsed(), string(envelope.Exchange)
	d, _ := message.ReadDirections(&p) // they were checked when the schedule was set
	keys := slices.Concat([]string{string(envelope.RoutingKey)}, d.CC, d.BCC)
	var delayed map[string]bool
	if d.Delay > 0 {
		delayed = v.DelayedQueues(from, keys, &p)
	}
	routed := v.Route(from, keys, &p)
	names := routed.Queues
	if len(names) == 0 && routed.Outcome != exchange.OverLimit && v.UnroutableQueue() != nil {
		v.CountFate(from, state.FateKept)
		names = []string{UnroutableQueue}
	}
	p.Headers = message.Public(p.Headers)
	envelope.Properties = p.Append(nil)
	envelope.Journal, envelope.NoJournal, envelope.Tag, envelope.Deadline, envelope.BCC = d.Journal, d.NoJournal, d.Tag, d.ExpiresAt != 0, d.BCC
	put, bill := state.Put{Envelope: envelope.Append(nil), Size: envelope.Size, MessageID: p.MessageID}, l.NewBill()
	for _, name := range names {
		q := v.Queue(name)
		put.Targets = append(put.Targets, q.TargetOfPublish(p.Priority, put.Size, &d, l.Now(), delayed[name]))
		q.Counters.Published++
		bill.AddQueue(q)
	}
	l.Totals.Published++
	switch {
	case len(names) == 0:
		return func(*state.Result) { l.Discard(state.Unroutable, v.ExchangeSource(from), &envelope) }
	case bill.Add(&put, false) != nil:
		return func(*state.Result) { l.Discard(state.OverLimit, v.ExchangeSource(from), &envelope) }
	}
	command.Store(put)
	return func(r *state.Result) {
		if len(r.Full) > 0 {
			l.schedules.ticking++                                                           // until its dead letters are committed too
			_ = l.TurnAway(&v.ticks.account, r.Full, nil, func() { l.schedules.ticking-- }) // there is no publisher to refuse
		}
	}
}
