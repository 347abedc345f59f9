package session

import (
	"errors"
	"fmt"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// timeout returns how long a consumer may hold the delivery, or settings.None.
func (d *delivery) timeout() int64 {
	if d.consumer.settings.Timeout == settings.None && d.queue != nil && d.consumer.settings.Link == "" {
		return d.queue.Settings.ConsumerTimeout
	}
	return d.consumer.settings.Timeout
}

// watchTimeout has the channel's deliveries checked at the given time.
func (ch *Channel) watchTimeout(at int64) {
	if at < ch.timeoutAt && ch.err == nil {
		ch.timeoutAt = at
		ch.r.timed[ch] = struct{}{}
	}
}

// ErrHeldTooLong marks the end of a channel by its consumer timeout.
var ErrHeldTooLong = errors.New("held too long")

// checkTimeouts ends the channel if it has held a message too long, as RabbitMQ does. That is a
// failed attempt only at the oldest such message, since the others may just have been waiting behind it.
func (ch *Channel) checkTimeouts(now int64) {
	if ch.timeoutAt > now {
		return
	}
	ch.timeoutAt = queue.Never
	delete(ch.r.timed, ch)
	ch.raisePrefetchIfDue(now)
	for _, d := range ch.unacked.deliveries {
		if d.consumer == nil || d.timeout() == settings.None {
			continue
		}
		if at := d.at + d.timeout(); at > now {
			ch.watchTimeout(at)
			continue
		}
		ch.unacked.take(d.tag, false, nil)
		ch.freeSlot(d)
		ch.carryOut(d, Outcome{Verb: Failed, Failure: failedByTimeout(d.timeout())})
		ch.fail(errors.Join(refusal.Errorf(refusal.Invalid,
			"delivery acknowledgement on channel %d timed out. Timeout value used: %d ms (x-consumer-timeout)", ch.number, d.timeout()), ErrHeldTooLong))
		return
	}
}

func failedByTimeout(millis int64) queue.Failure {
	return queue.Failure{Text: fmt.Sprintf("the consumer held the message past its timeout of %d ms (x-consumer-timeout)", millis)}
}
