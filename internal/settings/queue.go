package settings

import (
	"cmp"
	"math"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// The values of x-queue-type. The first two differ only in the default delivery limit.
const (
	Classic = "classic"
	Quorum  = "quorum"
	Stream  = state.StreamType
)

const quorumDeliveryLimit = 20

func readLimit(r *queue.Retry, v field.Value) (want string) {
	if n, ok := message.Number(v); ok && n < 0 {
		r.Limit = queue.NoLimit
		return ""
	}
	return readNumber(&r.Limit, v, -1, "retries")
}

// Queue is the settings in effect for a queue and its journal.
type Queue struct {
	queue.Settings
	Type      string
	Journal   bool
	Retention journal.Retention
	// MaxAgeMillis is for a stream, whose Retention it becomes.
	MaxAgeMillis int64
}

// limits are the settings for which the smaller of an argument and a policy wins.
func (q *Queue) limits() [10]*int64 {
	return [...]*int64{
		&q.MessageTTL, &q.Expires, &q.MaxLength, &q.MaxBytes, &q.ConsumerTimeout, &q.Retry.Limit,
		&q.Retention.MaxAgeMillis, &q.Retention.MaxBytes, &q.Retention.MaxBlobBytes, &q.MaxAgeMillis,
	}
}

// queueKeys reads each setting by its policy key. Its argument has "x-" in front.
var queueKeys = map[string]func(*Queue, field.Value) (want string){
	"message-ttl":      func(q *Queue, v field.Value) string { return readNumber(&q.MessageTTL, v, 0, "milliseconds") },
	"expires":          func(q *Queue, v field.Value) string { return readNumber(&q.Expires, v, 1, "milliseconds") },
	"max-length":       func(q *Queue, v field.Value) string { return readNumber(&q.MaxLength, v, 0, "messages") },
	"max-length-bytes": func(q *Queue, v field.Value) string { return readNumber(&q.MaxBytes, v, 0, "bytes") },
	"max-age":          func(q *Queue, v field.Value) string { return readInterval(&q.MaxAgeMillis, v, 1) },
	"overflow": func(q *Queue, v field.Value) string {
		return readChoice(&q.Overflow, v, queue.DropHead, queue.RejectPublish, queue.RejectPublishDLX)
	},
	"max-priority": func(q *Queue, v field.Value) string {
		if readNumber(&q.MaxPriority, v, 0, "") != "" || q.MaxPriority > math.MaxUint8 {
			return "a whole number from 0 to 255"
		}
		q.Prioritised = true
		return ""
	},
	"single-active-consumer":  func(q *Queue, v field.Value) string { return readFlag(&q.SingleActive, v) },
	"group-by":                readGroupBy,
	"consumer-timeout":        func(q *Queue, v field.Value) string { return readNumber(&q.ConsumerTimeout, v, 1, "milliseconds") },
	"dedup-window":            func(q *Queue, v field.Value) string { return readNumber(&q.DedupWindow, v, 0, "milliseconds") },
	"dead-letter-exchange":    func(q *Queue, v field.Value) string { return readName(&q.DeadLetterExchange, v) },
	"dead-letter-routing-key": func(q *Queue, v field.Value) string { return readName(&q.DeadLetterKey, v) },
	"delivery-limit":          func(q *Queue, v field.Value) string { return readLimit(&q.Retry, v) },
	"retry-delays":            func(q *Queue, v field.Value) string { return readDelays(&q.Retry.DelaysMillis, v) },
	"journal":                 func(q *Queue, v field.Value) string { return readFlag(&q.Journal, v) },
	"journal-max-age": func(q *Queue, v field.Value) string {
		return readNumber(&q.Retention.MaxAgeMillis, v, 1, "milliseconds")
	},
	"journal-max-bytes":      func(q *Queue, v field.Value) string { return readNumber(&q.Retention.MaxBytes, v, 1, "bytes") },
	"journal-max-blob-bytes": func(q *Queue, v field.Value) string { return readNumber(&q.Retention.MaxBlobBytes, v, 0, "bytes") },
}

func readGroupBy(q *Queue, v field.Value) (want string) {
	text, _ := v.Text()
	if !queue.GroupBy(text).IsValid() {
		return `"routing-key", "correlation-id" or "header:NAME"`
	}
	q.GroupBy = queue.GroupBy(text)
	return ""
}

const typeArgument = state.TypeArgument

// PolicyTarget returns the apply-to that selects only queues of a type.
func PolicyTarget(queueType string) string {
	if queueType == Stream {
		return "streams"
	}
	return queueType + "_queues"
}

// QueueType returns the type that the arguments name, else the virtual host's default, else Classic.
func QueueType(arguments field.Table, vhostDefault string) string {
	v, _ := arguments.Get(typeArgument)
	switch named, _ := v.Text(); {
	case named == Stream:
		return Stream
	case cmp.Or(named, vhostDefault) == Quorum:
		return Quorum
	}
	return Classic
}

// CheckQueue refuses malformed arguments. As in RabbitMQ, unknown ones are kept and ignored.
func CheckQueue(arguments field.Table) error {
	var q Queue
	for raw, v := range arguments.All() {
		name, want := string(raw), ""
		if key, ok := strings.CutPrefix(name, "x-"); ok && queueKeys[key] != nil {
			want = queueKeys[key](&q, v)
		} else if name == typeArgument {
			want = readChoice(&q.Type, v, Classic, Quorum, Stream)
		}
		if want != "" {
			return invalid("arg", name, v, want)
		}
	}
	if q.DeadLetterKey != nil && q.DeadLetterExchange == nil {
		return refusal.Errorf(refusal.Invalid, "invalid arg 'x-dead-letter-routing-key': it needs x-dead-letter-exchange too")
	}
	return nil
}

// ForQueue combines arguments with a policy's definition. Both have been checked. A parking queue
// takes nothing from a policy that would discard its messages.
func ForQueue(queueType string, arguments, policy field.Table, parking bool) Queue {
	q := Queue{Type: queueType, Settings: queue.Settings{Overflow: queue.DropHead, MaxPriority: math.MaxUint8, DefaultLimit: None}}
	if queueType == Quorum {
		q.DefaultLimit = quorumDeliveryLimit
	}
	for _, limit := range q.limits() {
		*limit = None
	}
	for key, v := range policy.All() {
		if read := queueKeys[string(key)]; read != nil {
			read(&q, v)
		}
	}
	if parking {
		q.MessageTTL, q.Expires, q.MaxLength, q.MaxBytes, q.MaxAgeMillis = None, None, None, None, None
		q.GroupBy = "" // or a tool that takes several of them would see only the first of each group
	}
	byPolicy := q
	for name, v := range arguments.All() {
		if key, ok := strings.CutPrefix(string(name), "x-"); ok && queueKeys[key] != nil {
			queueKeys[key](&q, v)
		}
	}
	for i, limit := range byPolicy.limits() {
		if *limit != None {
			*q.limits()[i] = min(*q.limits()[i], *limit)
		}
	}
	if queueType == Stream {
		return q.asStream()
	}
	q.Retention.AgeIsSet = q.Retention.MaxAgeMillis != None
	orDefault(&q.Retention.MaxAgeMillis, journal.DefaultMaxAgeMillis)
	orDefault(&q.Retention.MaxBytes, 1<<30)
	orDefault(&q.Retention.MaxBlobBytes, 10<<30)
	return q
}

func orDefault(n *int64, value int64) {
	if *n == None {
		*n = value
	}
}

// A Difference is a property in which a declaration differs from the object that exists.
type Difference struct{ Name, Received, Current string }

// QueueDifference returns the first argument that has a meaning here, and differs.
func QueueDifference(received, current field.Table, vhostDefault string) *Difference {
	if a, b := QueueType(received, vhostDefault), QueueType(current, vhostDefault); a != b {
		return &Difference{typeArgument, "'" + a + "'", "'" + b + "'"}
	}
	return difference(received, current, func(name string) bool {
		key, ok := strings.CutPrefix(name, "x-")
		// RabbitMQ does not compare a consumer timeout, so applications add one to queues that exist.
		return ok && queueKeys[key] != nil && key != "consumer-timeout"
	})
}

func difference(received, current field.Table, matters func(name string) bool) *Difference {
	for _, table := range [...]field.Table{received, current} {
		for raw := range table.All() {
			if name := string(raw); matters(name) {
				if a, b := describe(received, name), describe(current, name); a != b {
					return &Difference{name, a, b}
				}
			}
		}
	}
	return nil
}

// describe gives the same text for the ways of writing one value.
func describe(arguments field.Table, name string) string {
	v, ok := arguments.Get(name)
	if !ok {
		return "none"
	}
	if n, ok := message.Number(v); ok && v.Type != field.TypeString {
		v = field.Int64(n)
	}
	return "'" + v.String() + "'"
}
