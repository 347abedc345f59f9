package accesstest

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A route is a row of the table.
type route struct {
	needs need
	// tokenNeeds are those that a token has beside them.
	tokenNeeds need
	body       string
	// path replaces the pattern's own. Its wildcards are filled in too.
	path string
	// status is what one who has the rights gets, if that is no success.
	status int
	// hidden means that a user who may use the API, but lacks the rights, is told that there is no such thing.
	hidden bool
	// endsSession means that it is asked without the visitor's, which the other rows still need.
	endsSession bool
	// spared reports whether a success has changed nothing, which is then as good as a refusal.
	spared func(*scene) bool
}

func TestEveryRouteHasARow(t *testing.T) {
	t.Parallel()
	served := newScene(t).routes
	for _, pattern := range served {
		if _, known := routes[pattern]; !known {
			t.Errorf("%q has no row in routes_test.go: say what it needs", pattern)
		}
	}
	for pattern := range routes {
		if !slices.Contains(served, pattern) {
			t.Errorf("%q has a row, and is not served", pattern)
		}
	}
}

// names fill the wildcards that are the same every time.
var names = strings.NewReplacer(
	"{vhost}", "team", "{user}", "victim", "{queue}", "private-q", "{exchange}", "private-x", "{source}", "private-source",
	"{name}", "private-thing", "{key}", "k", "{cursor}", "absent", "{member}", "absent", "{component}", "shovel",
	"{pattern}", "a", "{profile}", "threadcreate", "{within}", "0", "{unit}", "days", "{protocols}", "amqp",
)

// fill gives each wildcard the name of something that exists.
func (s *scene) fill(path string) string {
	find := func(request, key string) func() string {
		return func() string {
			return regexp.MustCompile(`"` + key + `":"?([^",}]+)`).FindStringSubmatch(s.must(guest, request, ""))[1]
		}
	}
	for wildcard, name := range map[string]func() string{
		"{ref}":        find("GET /api/queues/team/private-q/messages?count=1", "ref"),
		"{id}":         find("GET /api/journals/team/private-q?count=1", "lookup_id"),
		"{node}":       find("GET /api/nodes?columns=name", "name"),
		"{claim}":      find("POST /api/blobs/team", "claim"),
		"{port}":       func() string { return strings.TrimPrefix(s.address, "127.0.0.1:") },
		"{connection}": func() string { return s.resident.name(s) },
	} {
		if strings.Contains(path, wildcard) {
			path = strings.ReplaceAll(path, wildcard, url.PathEscape(name()))
		}
	}
	return names.Replace(path)
}

func (s *scene) tryRoutes(v visitor) {
	for _, pattern := range slices.Sorted(maps.Keys(routes)) {
		row := routes[pattern]
		method, path, _ := strings.Cut(pattern, " ")
		if v.proof.console && v.proof.tls == nil && !strings.HasPrefix(path, "/api/") && row.needs != public {
			row.needs = unheard // a session counts only under the console's own path
		}
		if v.proof.token != "" {
			row.needs |= row.tokenNeeds
		}
		s.restore()
		shown := v.proof
		if row.endsSession && shown.console {
			shown.header = nil
		}
		a := s.ask(shown, method+" "+s.fill(cmp.Or(row.path, path)), row.body)
		s.changed = method != http.MethodGet && a.isSuccess() && !strings.HasPrefix(path, "/console/")
		if a.isSuccess() && row.spared != nil && row.spared(s) {
			a.status = http.StatusUnauthorized
		}
		if fault := row.judge(v, a); fault != "" {
			s.t.Errorf("%s, as %s: %s: %d %.300s", pattern, v.name, fault, a.status, a.body)
		}
		if v.rights == 0 && a.status == 0 { // TLS has refused it, which it does before it knows the route
			return
		}
	}
}

func (r route) judge(v visitor, a answer) (fault string) {
	refused := a.status == http.StatusUnauthorized || v.proof.console && a.status == http.StatusForbidden ||
		v.rights == 0 && (a.status == http.StatusTooManyRequests || a.status == 0 && v.proof.tls != nil) ||
		r.hidden && v.has(management) && a.status == http.StatusNotFound
	switch {
	case v.rights == 0 && a.status == 0 && refused:
	case !v.has(r.needs) && !refused:
		return "it was not refused"
	case v.has(r.needs) && a.status != r.status && (r.status != 0 || !a.isSuccess()):
		return "it did not work"
	case slices.ContainsFunc(a.cookies, func(c *http.Cookie) bool { return c.Value != "" }):
		return "it has opened a session"
	case a.isSuccess() && !v.has(memberOrMonitor) && strings.Contains(a.body, private):
		return "it names what is in another's virtual host"
	case a.isSuccess() && !v.has(read) && !v.has(administrator) && strings.Contains(a.body, classified):
		return "it shows a body to one who may not read"
	}
	return ""
}
