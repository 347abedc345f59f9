package settings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// streamKeys are the settings that a stream has. Any other is refused as its argument, and passed over in its policy.
var streamKeys = []string{"max-age", "max-length-bytes", "dedup-window"}

// intervalMillis has the units of RabbitMQ's intervals.
var intervalMillis = map[byte]int64{'s': 1000, 'm': 60_000, 'h': 3_600_000, 'D': 86_400_000, 'M': 30 * 86_400_000, 'Y': 365 * 86_400_000}

const wantInterval = `a whole number with one of the units Y, M, D, h, m and s, such as "7D"`

func readInterval(into *int64, v field.Value, least uint64) (want string) {
	text, _ := v.Text()
	if text == "" {
		return wantInterval
	}
	unit := intervalMillis[text[len(text)-1]]
	n, err := strconv.ParseUint(text[:len(text)-1], 10, 63)
	if err != nil || unit == 0 || n < least {
		return wantInterval
	}
	*into = min(int64(n), message.MaxMillis/unit) * unit
	return ""
}

// CheckStream refuses the definition of a stream that has what only other queues can.
func CheckStream(def *state.QueueDef) error {
	if !def.IsStream() {
		return nil
	}
	if !def.Durable || def.AutoDelete || def.Owner != 0 {
		return refusal.Errorf(refusal.Invalid, "invalid property for stream '%s': it must be durable, and neither exclusive nor auto-delete", def.Name)
	}
	for name := range def.Arguments.All() {
		if key, ok := strings.CutPrefix(string(name), "x-"); ok && queueKeys[key] != nil && !slices.Contains(streamKeys, key) {
			return refusal.Errorf(refusal.Invalid, "invalid arg '%s' for stream '%s': a stream takes x-%s", name, def.Name, strings.Join(streamKeys, ", x-"))
		}
	}
	return nil
}

// asStream keeps of q's settings those that a stream has.
func (q *Queue) asStream() Queue {
	s := ForQueue(Classic, nil, nil, false)
	s.Type, s.DedupWindow, s.MaxAgeMillis, s.Retention = Stream, q.DedupWindow, q.MaxAgeMillis, journal.KeepAll
	if q.MaxAgeMillis != queue.None {
		s.Retention.MaxAgeMillis = q.MaxAgeMillis
	}
	if q.MaxBytes != queue.None {
		s.Retention.MaxBytes = q.MaxBytes
	}
	return s
}

// ForStreamReader reads the arguments of basic.consume that only a stream heeds.
func ForStreamReader(arguments field.Table, cursor string) (journal.StreamReading, error) {
	r := journal.StreamReading{Cursor: cursor}
	for name, v := range arguments.All() {
		var want string
		switch string(name) {
		case message.HeaderStreamOffset:
			want = readStart(&r, v)
		case "x-stream-filter":
			want = readFilter(&r.Filter, v)
		case "x-stream-match-unfiltered":
			want = readFlag(&r.Unfiltered, v)
		}
		if want != "" {
			return r, invalid("consumer arg", string(name), v, want)
		}
	}
	return r, nil
}

var namedStarts = map[string]journal.Start{"first": journal.AtFirst, "last": journal.AtLast, "next": journal.AtNext}

func readStart(r *journal.StreamReading, v field.Value) (want string) {
	text, _ := v.Text()
	start, isNamed := namedStarts[text]
	at, isTime := v.Time()
	offset, isNumber := message.Number(v)
	switch {
	case isNamed:
		r.Start = start
	case isTime:
		r.Start, r.Number = journal.AtTime, min(max(at.Unix(), 0), message.MaxMillis/1000)*1000
	case isNumber:
		r.Start, r.Number = journal.AtOffset, max(offset, 0)
	case readInterval(&r.Number, v, 0) == "":
		r.Start = journal.AtAge
	default:
		return `"first", "last", "next", an offset, a timestamp, or an interval such as "2h"`
	}
	return ""
}

func readFilter(into *[]string, v field.Value) (want string) {
	values, isArray := v.Array()
	if !isArray {
		values = []field.Value{v}
	}
	*into = nil
	for _, value := range values {
		if text, ok := value.Text(); ok {
			*into = append(*into, text)
		}
	}
	if len(*into) != len(values) || len(values) == 0 || len(values) > MaxTags {
		return fmt.Sprintf("a string, or an array of 1 to %d of them", MaxTags)
	}
	return ""
}
