package leader

import (
	"math"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// burstSeconds is how much of its rate a virtual host may save up while it publishes less.
const burstSeconds = 0.1

// A throttle holds a virtual host to its max-publish-rate. It is a bucket of tokens with a line in front, in which
// publishers take turns. A library's limiter would promise each its time in advance, which a new limit could not change.
type throttle struct {
	agenda
	v *VHost
	gate
	tokens   float64
	filledAt int64

	// published counts messages since measuredAt, and rate is what it came to before, for each second.
	published  int64
	measuredAt time.Time
	rate       float64
}

// fill adds the tokens that time has earned, and returns the limit, or 0 if there is none.
func (t *throttle) fill() (perSecond float64) {
	limit, bounded := t.v.Limits.Bound(state.MaxPublishRate)
	if !bounded {
		return 0
	}
	now, perSecond := t.v.l.Now(), float64(limit)
	earned := float64(max(now-t.filledAt, 0)) * perSecond / 1000
	t.tokens, t.filledAt = min(t.tokens+earned, 1+perSecond*burstSeconds), now
	return perSecond
}

// take uses up a token if there is one.
func (t *throttle) take() bool {
	if t.fill() > 0 {
		if t.tokens < 1 {
			return false
		}
		t.tokens--
	}
	t.published++
	return true
}

// nextAt returns when there will be a token.
func (t *throttle) nextAt() int64 {
	perSecond := max(t.fill(), 1)
	return t.filledAt + max(int64(math.Ceil((1-t.tokens)*1000/perSecond)), 1)
}

func (t *throttle) tend() {
	for !t.isEmpty() && t.take() {
		t.callFirst()
	}
	if !t.isEmpty() {
		t.v.l.wakeAt(t, t.nextAt())
	}
}

// Throttle counts one publish. It returns nil if that may go ahead now, and else the ticket to wait for.
func (v *VHost) Throttle() *Ticket {
	t := &v.throttle
	if t.isEmpty() && t.take() {
		return nil
	}
	v.l.touch(t)
	return t.join()
}

// takeForSchedule lets a tick go ahead of the publishers in line, who then pay for it. Once a second's worth is
// owed it reports false, so schedules alone cannot pass the limit.
func (t *throttle) takeForSchedule() bool {
	if perSecond := t.fill(); perSecond > 0 {
		if t.tokens < 1-perSecond {
			return false
		}
		t.tokens--
	}
	t.published++
	return true
}

// PublishRate returns the messages a second that the virtual host has lately published.
func (v *VHost) PublishRate() float64 { return v.throttle.rate }

// MeasureRates brings each PublishRate up to date. It is to be called every second or so.
func (l *Leader) MeasureRates() {
	now := time.Now()
	for _, v := range l.vhosts {
		t := &v.throttle
		t.rate = float64(t.published) / max(now.Sub(t.measuredAt).Seconds(), 1)
		t.published, t.measuredAt = 0, now
	}
}

// limitsChanged has those who wait go by the new limits.
func (l *Leader) limitsChanged() {
	for _, v := range l.vhosts {
		if !v.throttle.isEmpty() {
			l.touch(&v.throttle)
		}
	}
}
