package access

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/journal"
)

// maxScopeBytes bounds a scope, also once claims have been put in.
const maxScopeBytes = 1 << 10

// A Scope is one permission in a token, such as read:VHOST/NAME or write:VHOST/EXCHANGE/KEY.
type Scope struct {
	_           struct{} `cbor:",toarray"`
	Use         Use
	VHost, Name wildcard
	// Key is nil unless the scope has a part for routing keys.
	Key *wildcard
}

// parseScope takes a scope without the audience. claim returns "" for one that the token lacks.
func parseScope(text string, claim func(name string) string) (s Scope, ok bool) {
	if len(text) > maxScopeBytes {
		return s, false
	}
	verb, rest, _ := strings.Cut(text, ":")
	use := slices.Index([]string{Configure: "configure", Write: "write", Read: "read"}, verb)
	rest = fillIn(rest, claim)
	parts := strings.Split(rest, "/")
	_, badEscape := url.PathUnescape(rest)
	if use < 0 || len(parts) < 2 || len(parts) > 3 || len(rest) > maxScopeBytes || badEscape != nil {
		return s, false
	}
	s = Scope{Use: Use(use), VHost: wildcard(parts[0]), Name: wildcard(parts[1])}
	if len(parts) == 3 {
		s.Key = new(wildcard(parts[2]))
	}
	return s, true
}

const vhostVariable = "{vhost}"

var scopeVariable = regexp.MustCompile(`\{[^{}/*]+\}`)

// fillIn replaces each {claim}. The value is escaped, so that a user who is called * gains nothing by it.
// An empty one is not put in, since {team}* would then match every name.
func fillIn(text string, claim func(name string) string) string {
	return scopeVariable.ReplaceAllStringFunc(text, func(variable string) string {
		value := claim(strings.Trim(variable, "{}"))
		if value == "" || variable == vhostVariable {
			return variable
		}
		return url.PathEscape(value)
	})
}

// covers is patternGrants for a scope, whose virtual host has matched.
func (s Scope) covers(vhost, noun, name string) bool {
	if !s.Name.matches(name, vhost) {
		return false
	}
	queueName, isJournal := journal.QueueOf(name)
	if !isJournal || noun != "queue" {
		return true
	}
	// A journal has its queue's bodies, so a scope must not reach it by an accident of the longer name.
	spelt, _ := url.PathUnescape(string(s.Name))
	return s.Name.matches(queueName, vhost) || strings.HasSuffix(spelt, journal.Suffix)
}

// A wildcard matches whole names. In it * is any text, {vhost} is the virtual host, and the rest is percent-encoded.
type wildcard string

func (w wildcard) matches(name, vhost string) bool {
	part, rest, more := strings.Cut(string(w), "*")
	name, found := strings.CutPrefix(name, literal(part, vhost))
	if !found || !more {
		return found && name == ""
	}
	for {
		part, rest, more = strings.Cut(rest, "*")
		if !more {
			return strings.HasSuffix(name, literal(part, vhost))
		}
		_, name, found = strings.Cut(name, literal(part, vhost))
		if !found {
			return false
		}
	}
}

func literal(part, vhost string) string {
	if strings.Contains(part, vhostVariable) {
		part = strings.ReplaceAll(part, vhostVariable, url.PathEscape(vhost))
	}
	text, _ := url.PathUnescape(part) // parseScope has checked the escapes
	return text
}
