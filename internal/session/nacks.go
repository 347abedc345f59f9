package session

import (
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// nackInterval is how long the repeats of a cause are summed up for.
const nackInterval = 10 * time.Second

// maxNackCauses is how many causes are counted apart. Any more are counted together.
const maxNackCauses = 1000

// A nackLog says why publishes were nacked, since basic.nack cannot. A cause is logged when it first
// comes, and its repeats are summed up in one line for each nackInterval. It needs the lock.
type nackLog struct {
	logger *slog.Logger
	causes map[nackCause]*nackCount
	// lines bounds the log lines of all causes together. A count that gets none waits for the next.
	lines *rate.Limiter
}

// A nackCause is what repeats have in common. The zero value stands for those that found no room.
type nackCause struct{ vhost, text string }

type nackCount struct {
	count       int64  // since loggedAt
	user, cause string // of the latest
	loggedAt    time.Time
}

func newNackLog(logger *slog.Logger) nackLog {
	return nackLog{logger: logger, causes: map[nackCause]*nackCount{}, lines: rate.NewLimiter(10, 100)}
}

func (ch *Channel) logNack(refused error) {
	ch.r.nacks.add(time.Now(), ch.session.vhost.Name, ch.session.identity.Name, refused)
}

func (l *nackLog) add(now time.Time, vhost, user string, refused error) {
	var text string
	if told, ok := errors.AsType[*refusal.Error](refused); ok {
		text = told.Text
	} else {
		text = refused.Error()
	}
	cause := nackCause{vhost, withoutNumbers(text)}
	if errors.Is(refused, errStore) { // whose text names another pack each time
		cause.text = ""
	}
	if l.causes[cause] == nil && len(l.causes) >= maxNackCauses {
		cause, text = nackCause{}, "too many different ones to list; the latest: "+text
	}
	c := l.causes[cause]
	if c == nil {
		c = &nackCount{}
		l.causes[cause] = c
	}
	c.count++
	c.user, c.cause = user, text
	if now.Sub(c.loggedAt) >= nackInterval {
		l.write(now, cause, c)
	}
}

// withoutNumbers drops the digits that start a word. Refusals that differ only in a size or a publish's
// number are one cause, or those of a single batch would crowd all others out of the log.
func withoutNumbers(text string) string {
	kept := make([]byte, 0, len(text))
	for _, b := range []byte(text) {
		if b < '0' || b > '9' || len(kept) > 0 && kept[len(kept)-1] != ' ' {
			kept = append(kept, b)
		}
	}
	return string(kept)
}

// writeDue logs the repeats that have waited long enough, and forgets the causes that have ceased.
func (l *nackLog) writeDue(now time.Time) {
	for cause, c := range l.causes {
		switch {
		case now.Sub(c.loggedAt) < nackInterval:
		case c.count == 0:
			delete(l.causes, cause)
		default:
			l.write(now, cause, c)
		}
	}
}

func (l *nackLog) write(now time.Time, cause nackCause, c *nackCount) {
	if l.lines.AllowN(now, 1) {
		l.logger.Warn("publishes were nacked", "cause", c.cause, "count", c.count, "vhost", cause.vhost, "user", c.user)
		c.count, c.loggedAt = 0, now
	}
}
