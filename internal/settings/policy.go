package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/linkdef"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// idleKeys are RabbitMQ's policy keys that have no meaning here, each with the reason.
var idleKeys = func() map[string]string {
	reasons := map[string]string{}
	for reason, keys := range map[string]string{
		"every queue is replicated to every node": "ha-mode ha-params ha-sync-mode ha-sync-batch-size ha-promote-on-shutdown ha-promote-on-failure " +
			"initial-cluster-size target-group-size",
		"one node leads all queues":                           "queue-leader-locator queue-master-locator",
		"every queue keeps its backlog on disk":               "queue-mode queue-version max-in-memory-length max-in-memory-bytes",
		"dead-lettering never loses a message":                "dead-letter-strategy",
		"a stream has no segments, and its filters are exact": "stream-max-segment-size-bytes stream-filter-size-bytes",
		"there is no sharding":                                "shards-per-node routing-key",
	} {
		for key := range strings.FieldsSeq(keys) {
			reasons[key] = reason
		}
	}
	return reasons
}()

// ReadPolicy checks a policy's definition. It returns it with durations and sizes such as "90s" and
// "4 KiB" turned into numbers, and a warning for each key that will have no effect.
func ReadPolicy(given field.Table) (definition field.Table, warnings []string, err error) {
	for raw, v := range given.All() {
		key, want := string(raw), ""
		if _, twice := definition.Get(key); twice {
			return nil, nil, fmt.Errorf("the key %q is given twice", key)
		}
		switch read := queueKeys[key]; {
		case key == alternateKey:
			want = readName(new(*string), v)
		case slices.Contains(linkdef.PolicyKeys(), key):
			if err := checkFederation(definition, key, v); err != nil {
				return nil, nil, err
			}
			want = readName(new(*string), v)
		case read != nil:
			var typed string
			v, typed = withoutUnit(key, v)
			if n, ok := message.Number(v); ok && n == 0 && key == "consumer-timeout" { // which ForQueue passes over
				warnings = append(warnings, "the policy key consumer-timeout has no effect: 0 would leave a consumer no time at all")
			} else if want = read(&Queue{}, v); want != "" {
				want += typed
			}
		case idleKeys[key] != "":
			warnings = append(warnings, fmt.Sprintf("the policy key %s has no effect: %s", key, idleKeys[key]))
		case queueKeys[strings.TrimPrefix(key, "x-")] != nil:
			return nil, nil, fmt.Errorf("%q is an argument's name: in a policy, write %s", key, strings.TrimPrefix(key, "x-"))
		default:
			return nil, nil, fmt.Errorf("%q is an unknown policy key: want one of %s, %s, %s",
				key, alternateKey, strings.Join(linkdef.PolicyKeys(), ", "), strings.Join(slices.Sorted(maps.Keys(queueKeys)), ", "))
		}
		if want != "" {
			return nil, nil, fmt.Errorf("%s: want %s, not the %s '%.40s'", key, want, v.TypeName(), v)
		}
		definition = definition.Append(key, v)
	}
	if len(definition) == 0 {
		return nil, nil, errors.New("it is empty: want at least one key, such as max-length")
	}
	return definition, warnings, nil
}

func checkFederation(definition field.Table, key string, v field.Value) (err error) {
	if other, _ := linkdef.Named(definition); other != "" {
		return fmt.Errorf("give %s or %s, and not both", other, key)
	}
	if pattern, _ := v.Text(); key == linkdef.UpstreamPatternKey && len(pattern) <= maxName {
		_, err = linkdef.Matching(pattern)
	}
	return err
}

// withoutUnit turns a duration or a size into the key's own unit, and describes that other form.
func withoutUnit(key string, v field.Value) (_ field.Value, form string) {
	text, _ := v.Text()
	if n, plain := message.Number(v); plain && text != "" && key != "retry-delays" && !strings.HasPrefix(key, "dead-letter") {
		return field.Int64(n), ""
	}
	switch key {
	case "message-ttl", "expires", "consumer-timeout", "dedup-window", "journal-max-age":
		if d, err := ParseDuration(text); err == nil {
			v = field.Int64(d.Milliseconds())
		}
		form = `, or a duration such as "90s"`
	case "max-length-bytes", "journal-max-bytes", "journal-max-blob-bytes":
		if n, err := ParseSize(text); err == nil {
			v = field.Int64(n)
		}
		form = `, or a size such as "4 KiB"`
	}
	return v, form
}
