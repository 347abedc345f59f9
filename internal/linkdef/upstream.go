package linkdef

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// The keys of a policy that federate what it applies to, and the set that every virtual host has.
const (
	UpstreamKey        = "federation-upstream"
	UpstreamSetKey     = "federation-upstream-set"
	UpstreamPatternKey = "federation-upstream-pattern"
	AllUpstreams       = "all"
)

// An Upstream is a broker that federated exchanges and queues draw from.
type Upstream struct {
	URIs []URI
	Pace
	// Exchange and Queue are the names there, or "" for the same as here.
	Exchange, Queue string
	MaxHops         int64
	TrustUserID     bool
	// QueueArguments are those of the queue in which an exchange's messages wait there.
	QueueArguments field.Table
	// KeepQueue means that this queue outlasts the link.
	KeepQueue bool
}

// ReadUpstream also returns a warning for each key that will have no effect.
func ReadUpstream(value field.Value) (Upstream, []string, error) {
	r := newReader(value)
	u := Upstream{
		URIs: r.uris("uri"), Pace: r.pace("prefetch-count"), Exchange: r.text("exchange"), Queue: r.text("queue"),
		MaxHops: r.number(1, 1, "max-hops"), TrustUserID: r.flag("trust-user-id"),
		KeepQueue: r.choice("resource-cleanup-mode", "default", "never") == "never",
	}
	for _, key := range []string{"expires", "message-ttl"} {
		if millis := r.number(0, 0, key); millis > 0 {
			u.QueueArguments = u.QueueArguments.Append("x-"+key, field.Int64(millis))
		}
	}
	if r.choice("queue-type", "classic", "quorum") == "quorum" {
		u.QueueArguments = u.QueueArguments.Append("x-queue-type", field.String("quorum"))
	}
	warnings, err := r.finish("ha-policy", "bind-nowait", "channel-use-mode", "consumer-tag", "upstream")
	return u, warnings, err
}

// A Member is an upstream in a set.
type Member struct {
	Upstream string
	// Overrides replace keys of the upstream.
	Overrides field.Table
}

// ReadSet reads a set of upstreams, which need not exist yet.
func ReadSet(value field.Value) (members []Member, warnings []string, err error) {
	items, ok := value.Array()
	if !ok {
		return nil, nil, errors.New(`want an array such as [{"upstream": "east"}]`)
	}
	for i, item := range items {
		r := newReader(item)
		m := Member{Upstream: r.text("upstream"), Overrides: r.table}
		if m.Upstream == "" {
			r.fail("upstream", "the name of one")
		}
		if _, has := r.table.Get("uri"); has {
			r.fail("uri", "it in the upstream, and not in a set")
		}
		_, more, err := ReadUpstream(m.Apply(field.Nested(field.Table(nil).Append("uri", field.String("amqp://")))))
		if err = errors.Join(r.err, err); err != nil {
			return nil, nil, fmt.Errorf("member %d: %w", i+1, err)
		}
		members, warnings = append(members, m), append(warnings, more...)
	}
	return members, warnings, nil
}

// Apply returns the value of an upstream as the set has it.
func (m Member) Apply(upstream field.Value) field.Value {
	table, _ := upstream.Table()
	for key, v := range m.Overrides.All() {
		table = table.With(string(key), v)
	}
	return field.Nested(table)
}

// PolicyKeys returns those that federate, of which a policy may have one.
func PolicyKeys() []string { return []string{UpstreamKey, UpstreamSetKey, UpstreamPatternKey} }

// Matching returns what tells the names of the upstreams that a pattern picks.
func Matching(pattern string) (func(name string) bool, error) {
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return func(string) bool { return false }, fmt.Errorf("%s: %w", UpstreamPatternKey, err)
	}
	return compiled.MatchString, nil
}

// Named returns that key of a policy's definition, and its value. Both results are "" if it has none.
// The keys of an upstream and of a set are their components too.
func Named(definition field.Table) (key, name string) {
	for _, key := range PolicyKeys() {
		v, _ := definition.Get(key)
		if name, ok := v.Text(); ok {
			return key, name
		}
	}
	return "", ""
}
