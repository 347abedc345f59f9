package access

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// maxCostlyKeys bounds the keys of one message that a costly pattern is asked about.
const maxCostlyKeys = 16

// Topics are the routing keys that one user may write or read on one exchange. A nil *Topics allows them all.
// It is out of date once permissions change, or the exchange is declared anew.
type Topics struct {
	patterns              *Patterns
	pattern               *Pattern
	use                   Use
	vhost, user, exchange string
	// keys stand in for pattern in a login by token. It may have none.
	keys []wildcard
}

// Topics returns what the user's topic permission leaves of a use, which is Write or Read. The permission counts
// for an exchange that routes by topic, and for one that does not exist, since it may come to.
func (ps *Patterns) Topics(v *state.VHost, id Identity, u Use, exchangeName string) *Topics {
	if id.Token != nil {
		return id.tokenTopics(v, u, exchangeName)
	}
	user := id.Name
	p := v.Topics[user][exchangeName]
	if p == nil {
		return nil
	}
	source := p.Write
	if u == Read {
		source = p.Read
	}
	if x := v.Exchanges[exchangeName]; x != nil && x.Kind() != exchange.Topic || allowsAll(source) {
		return nil
	}
	return &Topics{patterns: ps, pattern: ps.Stored(ExpandTopic(source, user, v.Name)), use: u, vhost: v.Name, user: user, exchange: exchangeName}
}

// allowsAll knows the usual ways to write a pattern that allows everything.
func allowsAll(source string) bool {
	return slices.Contains([]string{".*", "^.*", ".*$", "^.*$"}, source)
}

// ExpandTopic returns the pattern that a topic permission's source stands for. A name that it fills in matches only itself.
func ExpandTopic(source, user, vhost string) string {
	if source == "" { // RabbitMQ's reading
		return "^$"
	}
	return strings.NewReplacer("{username}", quoted(user), "{vhost}", quoted(vhost)).Replace(source)
}

// quoted escapes more than regexp.QuoteMeta, which leaves what has a meaning in a character class or after (?x).
func quoted(name string) string {
	var escaped strings.Builder
	for _, c := range name {
		if c > '~' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' {
			escaped.WriteRune(c)
		} else {
			fmt.Fprintf(&escaped, `\x%02x`, c)
		}
	}
	return escaped.String()
}

// Permit refuses unless all the keys are allowed.
func (t *Topics) Permit(keys ...string) error {
	if t == nil {
		return nil
	}
	if t.pattern == nil {
		return t.permitByScopes(keys)
	}
	if len(keys) > maxCostlyKeys && t.pattern.Costly() {
		return refusal.Errorf(refusal.Forbidden, "the topic pattern of user '%s' is slow to match, so a message may have %d routing keys and not %d: simplify it",
			t.user, maxCostlyKeys, len(keys))
	}
	for _, key := range keys {
		switch matched, undecided := t.patterns.Selects(t.pattern, key); {
		case undecided != nil:
			return refusal.Errorf(refusal.Forbidden, "the %s topic pattern of user '%s' cannot be decided, as %v: simplify it, or use another key than '%.255s'",
				t.use, t.user, undecided, key)
		case !matched:
			return refusal.Errorf(refusal.Forbidden, "%s access to topic '%.255s' in exchange '%s' in vhost '%s' refused for user '%s'",
				t.use, key, t.exchange, t.vhost, t.user)
		}
	}
	return nil
}

// PermitAny refuses unless every key is allowed. It is for a way that messages take with whatever keys they have.
func (t *Topics) PermitAny(way string) error {
	if t == nil {
		return nil
	}
	return refusal.Errorf(refusal.Forbidden, "%s would pass on any routing key, and user '%s' may %s only some topics in exchange '%s' in vhost '%s'",
		way, t.user, t.use, t.exchange, t.vhost)
}
