package engine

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
	// Lasting ends when the alarm does.
	Lasting context.Context //nolint:containedctx // it is the alarm's lifetime
	end     context.CancelFunc
	drawn   atomic.Int64
}

// Shortages says why there is an alarm. A reason is empty if there is enough.
type Shortages struct{ Disk, Memory string }

// shortages is safe for concurrent use, and needs no lock of the engine's.
type shortages struct {
	mu sync.Mutex
	Shortages
}

// SetAlarm blocks publishers for want of disk space, or lets them go on if the reason is empty.
func (e *Engine) SetAlarm(reason string) { e.setShortage(&e.shortages.Disk, reason) }

// SetMemoryAlarm is SetAlarm for memory, which also refuses new connections, declarations and consumers.
func (e *Engine) SetMemoryAlarm(reason string) { e.setShortage(&e.shortages.Memory, reason) }

// setShortage keeps one alarm, with its first reason, for as long as anything is short.
func (e *Engine) setShortage(which *string, reason string) {
	e.shortages.mu.Lock()
	defer e.shortages.mu.Unlock()
	*which = reason
	reason = cmp.Or(e.shortages.Disk, e.shortages.Memory)
	switch alarm := e.alarm.Load(); {
	case reason == "" && alarm != nil:
		e.alarm.Store(nil)
		alarm.end()
	case reason != "" && alarm == nil:
		alarm = &Alarm{Reason: reason}
		alarm.Lasting, alarm.end = context.WithCancel(context.Background())
		e.alarm.Store(alarm)
	}
}

// Shortages returns the present reasons for an alarm.
func (e *Engine) Shortages() Shortages {
	e.shortages.mu.Lock()
	defer e.shortages.mu.Unlock()
	return e.shortages.Shortages
}

// CheckMemory refuses new things of some kind, with the given code, during a memory alarm.
func (e *Engine) CheckMemory(things string, kind refusal.Kind) error {
	if reason := e.Shortages().Memory; reason != "" {
		return refusal.Errorf(kind, "new %s are refused for now: %s", things, reason)
	}
	return nil
}

// checkMemory ends only the channel of a connection, whose other deliveries and acks must go on.
func (s *Session) checkMemory(things string) error {
	if s.link == nil {
		return s.e.CheckMemory(things, refusal.Exhausted)
	}
	return s.e.CheckMemory(things, refusal.Invalid)
}

// Alarm returns the present alarm, or nil.
func (e *Engine) Alarm() *Alarm { return e.alarm.Load() }

// Alarm is asked before each publish. A front end that is told to wait reads no more until the alarm
// is over. It is not told so if that would also hold up acks, which are what frees the disk,
// or if memory is short and would stay tied up in its unfinished publishes.
func (s *Session) Alarm() (alarm *Alarm, wait bool) {
	alarm = s.e.alarm.Load()
	if alarm == nil {
		return nil, false
	}
	s.e.m.Lock()
	defer s.e.leave()
	s.blockedBy, wait = alarm, s.unacked == 0
	if s.unfinishedBytes > freeUnfinishedBytes && s.e.Shortages().Memory != "" {
		return alarm, false
	}
	for ch := range s.channels {
		for _, c := range ch.consumers {
			wait = wait && c.noAck
		}
		wait = wait && ch.finishing == nil
	}
	return alarm, wait
}

// drawOnReserve fails if there is an alarm, and it has no room left for this many bytes.
func (e *Engine) drawOnReserve(bytes int) error {
	if alarm := e.alarm.Load(); alarm != nil && alarm.drawn.Add(int64(bytes)) > alarmReserveBytes {
		return ErrBlocked
	}
	return nil
}

// admit refuses a new body of an HTTP request during an alarm, and charges any other to the reserve.
func (s *Session) admit(bytes int) error {
	if s.link == nil && s.e.alarm.Load() != nil {
		return ErrBlocked
	}
	return s.e.drawOnReserve(bytes)
}
