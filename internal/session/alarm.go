package session

import (
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// checkMemory ends only the channel of a connection, whose other deliveries and acks must go on.
func (s *Session) checkMemory(things string) error {
	if s.link == nil {
		return s.l.CheckMemory(things, refusal.Exhausted)
	}
	return s.l.CheckMemory(things, refusal.Invalid)
}

// Alarm is asked before each publish. A front end that is told to wait reads no more until the alarm
// is over. It is not told so if that would also hold up acks, which are what frees the disk,
// or if memory is short and would stay tied up in its unfinished publishes.
func (s *Session) Alarm() (alarm *leader.Alarm, wait bool) {
	alarm = s.l.Alarm()
	if alarm == nil {
		return nil, false
	}
	s.l.Always(func() {
		s.blockedBy = alarm
		wait = s.connection.Unacked() == 0 && (s.unfinishedBytes <= freeUnfinishedBytes || s.l.Shortages().Memory == "")
		for ch := range s.channels {
			for _, c := range ch.consumers {
				wait = wait && c.NoAck
			}
			wait = wait && ch.finishing == nil
		}
	})
	return alarm, wait
}

// admit refuses a new body of an HTTP request during an alarm, and charges any other to the reserve.
func (s *Session) admit(bytes int) error {
	if s.link == nil && s.l.Alarm() != nil {
		return leader.ErrBlocked
	}
	return s.l.DrawOnReserve(bytes)
}
