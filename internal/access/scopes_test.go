package access

import (
	"encoding/json"
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/oauth"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

func withScope(scope string) Identity {
	claims := oauth.Claims{"team": json.RawMessage(`"red"`), "wild": json.RawMessage(`"*"`), "path": json.RawMessage(`"a/{vhost}"`), "none": json.RawMessage(`""`)}
	return identityOf(&oauth.Token{Name: "ann", Scopes: []string{scope}, Claims: claims})
}

func TestWhichQueuesAScopeLetsALoginRead(t *testing.T) {
	for _, c := range []struct {
		scope, vhost, name string
		want               bool
	}{
		{"read:*/*", "/", "q", true},
		{"write:*/*", "/", "q", false},
		{"read:%2F/q", "/", "q", true},
		{"read:%2f/q", "other", "q", false},
		{"read:*/app.*", "/", "app.jobs", true},
		{"read:*/app.*", "/", "appXjobs", false},
		{"read:*/app.*", "/", "my.app.jobs", false},
		{"read:*/q", "/", "q2", false},
		{"read:*/a*b*b", "/", "abb", true},
		{"read:*/a*b*b", "/", "ab", false},
		{"read:*/ab*ba", "/", "aba", false},
		{"read:*/%2A", "/", "q", false},
		{"read:*/%2A", "/", "*", true},
		{"read:*/q/key", "/", "q", true},
		{"read:*", "/", "q", false},
		{"read:*/*/*/*", "/", "q", false},
		{"read:*/%zz*", "/", "q", false},
		{"read:*/{team}-{vhost}-*", "/", "red-/-1", true},
		{"read:*/{vhost}", "*", "q", false},
		{"read:*/{wild}", "/", "q", false},
		{"read:*/{path}", "/", "a/{vhost}", true},
		{"read:*/{none}*", "/", "q", false},
		{"read:*/{absent}*", "/", "q", false},
		{"read:*/q", "/", "q;journal", false},
		{"read:*/q*", "/", "q;journal", true},
		{"read:*/*al", "/", "q;journal", false},
		{"read:*/q%3Bjournal", "/", "q;journal", true},
	} {
		// The user of the same name may read everything, which must not count.
		v := &state.VHost{VHostDef: state.VHostDef{Name: c.vhost}, Permissions: map[string]*state.Permission{"ann": {Read: ".*"}}}
		if err := NewPatterns().Permit(v, withScope(c.scope), Read, "queue", c.name); (err == nil) != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestOnlyAScopeWithAKeyAllowsARoutingKey(t *testing.T) {
	for scope, want := range map[string]bool{
		"write:*/events/eu.*": true, "write:*/*/*": true, "write:*/events/us.*": false, "write:*/other/*": false,
		"write:other/*/*": false, "read:*/*/*": false, "write:*/*": false,
	} {
		v := &state.VHost{VHostDef: state.VHostDef{Name: "/"}, Exchanges: map[string]*state.Exchange{"events": {Name: "events", Type: "topic"}}}
		if err := NewPatterns().Topics(v, withScope(scope), Write, "events").Permit("eu.paid"); (err == nil) != want {
			t.Errorf("%s: %v", scope, err)
		}
	}
}
