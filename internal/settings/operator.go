package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// operatorKeys are those of an operator policy. All but overflow are upper bounds.
var operatorKeys = []string{
	"consumer-timeout", "dedup-window", "delivery-limit", "expires", "journal-max-age", "journal-max-blob-bytes", "journal-max-bytes",
	"max-age", "max-length", "max-length-bytes", "message-ttl", "overflow",
}

// ReadOperatorPolicy is ReadPolicy for one that only caps.
func ReadOperatorPolicy(given field.Table) (definition field.Table, warnings []string, err error) {
	for raw := range given.All() {
		if key := string(raw); !slices.Contains(operatorKeys, key) && idleKeys[key] == "" {
			return nil, nil, fmt.Errorf("%q is not a key of an operator policy: want one of %s", key, strings.Join(operatorKeys, ", "))
		}
	}
	return ReadPolicy(given)
}

func readCaps(operator field.Table) Queue {
	caps := Queue{Settings: queue.Settings{DedupWindow: None}}
	for _, limit := range caps.limits() {
		*limit = None
	}
	for key, v := range operator.All() {
		if read := queueKeys[string(key)]; read != nil {
			read(&caps, v)
		}
	}
	return caps
}

// lower reports whether the cap has made a difference.
func lower(limit *int64, most int64) bool {
	if most == None || *limit != None && *limit <= most {
		return false
	}
	*limit = most
	return true
}

// Capped returns q within the definition of an operator policy, which may be nil. A parking queue still
// discards nothing: at the cap on its length it refuses publishers, and takes what the broker parks.
func (q Queue) Capped(operator field.Table, parking bool) Queue {
	if len(operator) == 0 {
		return q
	}
	caps := readCaps(operator)
	lower(&q.DedupWindow, caps.DedupWindow)
	if q.Type == Stream {
		lower(&q.MaxAgeMillis, caps.MaxAgeMillis)
		lower(&q.Retention.MaxAgeMillis, caps.MaxAgeMillis)
		lower(&q.Retention.MaxBytes, caps.MaxBytes)
		return q
	}
	if parking {
		byCount, byBytes := lower(&q.MaxLength, caps.MaxLength), lower(&q.MaxBytes, caps.MaxBytes)
		caps.MessageTTL, caps.Expires, caps.Overflow = None, None, ""
		if byCount || byBytes {
			caps.Overflow = queue.RejectPublish
		}
	}
	for i, most := range caps.limits() {
		lower(q.limits()[i], *most)
	}
	q.Retention.AgeIsSet = q.Retention.AgeIsSet || caps.Retention.MaxAgeMillis == q.Retention.MaxAgeMillis
	if caps.Overflow != "" {
		q.Overflow = caps.Overflow
	}
	return q
}

// Merge returns what a policy and an operator policy come to together, as RabbitMQ shows it.
func Merge(policy, operator field.Table) field.Table {
	merged := policy
	for raw, v := range operator.All() {
		if own, set := policy.Get(string(raw)); !set || !isLower(string(raw), own, v) {
			merged = merged.With(string(raw), v)
		}
	}
	return merged
}

// isLower knows that a negative delivery-limit is none.
func isLower(key string, a, b field.Value) bool {
	if key == "max-age" {
		return readCaps(field.Table(nil).Append(key, a)).MaxAgeMillis < readCaps(field.Table(nil).Append(key, b)).MaxAgeMillis
	}
	x, isNumber := message.Number(a)
	y, _ := message.Number(b)
	return isNumber && x >= 0 && (x < y || y < 0)
}
