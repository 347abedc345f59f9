package leader

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// alarmReserveBytes is what may still be published in all during one alarm: by bodies that had
// begun, and by connections that must be read for the sake of their acks.
const alarmReserveBytes = 8 << 20

// ErrBlocked refuses a publish or an upload during an alarm.
var ErrBlocked = refusal.Errorf(refusal.Exhausted, "publishing is blocked until disk space or memory is freed")

// An Alarm is a spell in which publishers are blocked.
type Alarm struct {
	Reason string
	// Lasting ends when the alarm does, or the term.
	Lasting context.Context //nolint:containedctx // it is the alarm's lifetime
	end     context.CancelFunc
	drawn   atomic.Int64
}

// Shortages says why there is an alarm. A reason is empty if there is enough.
type Shortages struct{ Disk, Memory string }

// alarms is safe for concurrent use, so nothing in this file needs the leader's lock.
type alarms struct {
	present atomic.Pointer[Alarm]

	mu        sync.Mutex
	shortages Shortages
}

// SetAlarm blocks publishers for want of disk space, or lets them go on if the reason is empty.
func (l *Leader) SetAlarm(reason string) { l.alarms.set(l.ctx, &l.alarms.shortages.Disk, reason) }

// SetMemoryAlarm is SetAlarm for memory, which also refuses new connections, declarations and consumers.
func (l *Leader) SetMemoryAlarm(reason string) {
	l.alarms.set(l.ctx, &l.alarms.shortages.Memory, reason)
}

// set keeps one alarm, with its first reason, for as long as anything is short.
func (a *alarms) set(term context.Context, which *string, reason string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	*which = reason
	reason = cmp.Or(a.shortages.Disk, a.shortages.Memory)
	switch alarm := a.present.Load(); {
	case reason == "" && alarm != nil:
		a.present.Store(nil)
		alarm.end()
	case reason != "" && alarm == nil:
		alarm = &Alarm{Reason: reason}
		alarm.Lasting, alarm.end = context.WithCancel(term)
		a.present.Store(alarm)
	}
}

// Shortages returns the present reasons for an alarm.
func (l *Leader) Shortages() Shortages {
	l.alarms.mu.Lock()
	defer l.alarms.mu.Unlock()
	return l.alarms.shortages
}

// CheckMemory refuses new things of some sort, with the given kind of refusal, during a memory alarm.
func (l *Leader) CheckMemory(things string, kind refusal.Kind) error {
	if reason := l.Shortages().Memory; reason != "" {
		return refusal.Errorf(kind, "new %s are refused for now: %s", things, reason)
	}
	return nil
}

// Alarm returns the present alarm, or nil.
func (l *Leader) Alarm() *Alarm { return l.alarms.present.Load() }

// DrawOnReserve fails if there is an alarm, and it has no room left for this many bytes.
func (l *Leader) DrawOnReserve(bytes int) error {
	if alarm := l.alarms.present.Load(); alarm != nil && alarm.drawn.Add(int64(bytes)) > alarmReserveBytes {
		return ErrBlocked
	}
	return nil
}
