package client

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/settings/spelling"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// A QueueType chooses a queue's default limit on attempts, or makes it a stream. Every queue is replicated.
type QueueType string

// The types of queues.
const (
	Classic QueueType = "classic" // no limit
	Quorum  QueueType = "quorum"  // 21 attempts
	// StreamQueue keeps its messages when they are read; see [Client.FollowStream]. Of a [Queue]'s other
	// fields it takes only MaxAge, MaxLengthBytes and DedupWindow.
	StreamQueue QueueType = "stream"
)

// An Overflow is what a queue does at its length limits.
type Overflow string

// The ways to overflow.
const (
	DropHead         Overflow = "drop-head"          // the oldest messages are dead-lettered
	RejectPublish    Overflow = "reject-publish"     // a send gets [ErrFull]
	RejectPublishDLX Overflow = "reject-publish-dlx" // the same, and its message is dead-lettered
)

// A setting is the argument that a field of a declaration stands for.
type setting struct {
	name  string
	value field.Value
	isSet bool
}

func (q Queue) settings() []setting {
	deadLetters := q.DeadLetter != Address{}
	return []setting{
		textSetting("x-queue-type", string(q.Type)),
		timeSetting("x-message-ttl", q.MessageTTL),
		timeSetting("x-expires", q.Expires),
		numberSetting("x-max-length", q.MaxLength),
		numberSetting("x-max-length-bytes", q.MaxLengthBytes),
		textSetting("x-max-age", intervalText(q.MaxAge)),
		textSetting("x-overflow", string(q.Overflow)),
		numberSetting("x-max-priority", int64(q.MaxPriority)),
		textSetting("x-group-by", q.GroupBy),
		{"x-single-active-consumer", field.Bool(true), q.SingleActiveConsumer},
		timeSetting("x-consumer-timeout", q.ConsumerTimeout),
		timeSetting("x-dedup-window", q.DedupWindow),
		{"x-dead-letter-exchange", field.String(q.DeadLetter.Exchange), deadLetters},
		textSetting("x-dead-letter-routing-key", q.DeadLetter.Key),
		{"x-delivery-limit", deliveryLimit(q.MaxAttempts), q.MaxAttempts != 0},
		textSetting("x-retry-delays", delaysText(q.RetryDelays)),
		{"x-journal", field.Bool(true), q.Journal},
		timeSetting("x-journal-max-age", q.JournalMaxAge),
		numberSetting("x-journal-max-bytes", q.JournalMaxBytes),
		numberSetting("x-journal-max-blob-bytes", q.JournalMaxBlobBytes),
	}
}

func (e Exchange) settings() []setting {
	return []setting{textSetting("alternate-exchange", e.Alternate), {name: "x-delayed-type"}, {name: "hash-header"}, {name: "hash-property"}}
}

func textSetting(name, value string) setting { return setting{name, field.String(value), value != ""} }

func numberSetting(name string, value int64) setting {
	return setting{name, field.Int64(value), value != 0}
}

// timeSetting keeps what is under a millisecond from becoming 0, which has a meaning of its own.
func timeSetting(name string, value time.Duration) setting {
	millis := value.Milliseconds()
	if millis == 0 {
		millis = int64(min(max(value, -1), 1))
	}
	return numberSetting(name, millis)
}

func deliveryLimit(maxAttempts int) field.Value { return field.Int64(int64(max(maxAttempts-1, -1))) }

// delaysText writes each delay in its largest whole unit, as people do: a queue that is declared again
// must have the same text.
func delaysText(delays []time.Duration) string {
	units := []struct {
		millis int64
		name   string
	}{{86_400_000, "d"}, {3_600_000, "h"}, {60_000, "m"}, {1000, "s"}, {1, "ms"}}
	texts := make([]string, len(delays))
	for i, delay := range delays {
		for _, unit := range units {
			if millis := delay.Milliseconds(); millis%unit.millis == 0 && millis != 0 || unit.millis == 1 {
				texts[i] = fmt.Sprint(millis/unit.millis, unit.name)
				break
			}
		}
	}
	return strings.Join(texts, ",")
}

// encodeArguments encodes a declaration's arguments together with its fields.
func encodeArguments(arguments map[string]any, settings []setting) (field.Table, error) {
	t, err := appendMap(nil, arguments, 1)
	for _, s := range settings {
		given, twice := t.Get(s.name)
		switch {
		case !s.isSet:
		case !twice:
			t = t.Append(s.name, s.value)
		case given.String() != s.value.String():
			return nil, invalid("%s is %q in Arguments, and %q by its field", s.name, given, s.value)
		}
	}
	return t, err
}

// checkSpelling refuses an argument that the broker would keep and ignore, if it is close to a known one.
func checkSpelling(arguments map[string]any, settings []setting) error {
	known := make([]string, len(settings))
	for i, s := range settings {
		known[i] = s.name
	}
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		if err := spelling.Check(name, known); err != nil {
			return invalid("%v", err)
		}
	}
	return nil
}
