package api

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/access"
)

// http.ServeMux does not serve here: it redirects paths with empty segments or dots, which are names
// like any other, and RabbitMQ's clients send trailing slashes at will.

// A Route is one method on one path.
type Route struct {
	// Pattern is a method and a path, such as "GET /api/queues/{vhost}". Of two that match a request,
	// the one that is literal for longer wins. GET serves HEAD too.
	Pattern string
	// Rank is what the user must be.
	Rank access.Rank
	// Handle returns an error only if it has written nothing.
	Handle func(*Call) error
}

// public is the rank of a route that needs no login.
const public access.Rank = "public"

type route struct {
	Route
	method   string
	segments []string
	inputs   inputs
}

func isWildcard(segment string) bool { return strings.HasPrefix(segment, "{") }

// fits lets only the default exchange go by an empty name. Elsewhere that would widen a request to all virtual hosts, or all users.
func fits(segment, name string) bool {
	if name == "" {
		return segment == "{exchange}" || segment == "{source}"
	}
	return segment == name || isWildcard(segment)
}

func compile(lists ...[]Route) []route {
	var routes []route
	for _, r := range slices.Concat(lists...) {
		method, path, _ := strings.Cut(r.Pattern, " /")
		routes = append(routes, route{r, method, strings.Split(path, "/"), inputsOf(r.Pattern)})
	}
	slices.SortStableFunc(routes, func(a, b route) int {
		return slices.CompareFunc(a.segments, b.segments, func(x, y string) int {
			return compareBools(isWildcard(x), isWildcard(y))
		})
	})
	return routes
}

// Patterns returns those of all the server's routes.
func (s *Server) Patterns() (patterns []string) {
	for _, r := range s.routes {
		patterns = append(patterns, r.Pattern)
	}
	return patterns
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// match finds the call's route, and sets the request's path values.
func (s *Server) match(c *Call) (*route, error) {
	r := c.Request
	// EscapedPath would forget %2F in a path that also has a character which should have been escaped.
	path := r.URL.RawPath
	if path == "" {
		path = r.URL.EscapedPath()
	}
	names := strings.Split(strings.TrimSuffix(strings.TrimPrefix(path, "/"), "/"), "/")
	for i := range names {
		names[i], _ = url.PathUnescape(names[i]) // the server has refused a path that does not decode
	}
	var allowed []string
	for i := range s.routes {
		route := &s.routes[i]
		if !slices.EqualFunc(route.segments, names, fits) {
			continue
		}
		if route.method != r.Method && (route.method != http.MethodGet || r.Method != http.MethodHead) {
			allowed = append(allowed, route.method)
			continue
		}
		for i, segment := range route.segments {
			if isWildcard(segment) {
				r.SetPathValue(strings.Trim(segment, "{}"), names[i])
			}
		}
		return route, nil
	}
	if allowed == nil {
		return nil, statusf(http.StatusNotFound, "there is no route %.200q: each name must be one segment, so write the virtual host / as %%2F", path)
	}
	slices.Sort(allowed)
	list := strings.Join(slices.Compact(allowed), ", ")
	c.Writer.Header().Set("Allow", list)
	return nil, statusf(http.StatusMethodNotAllowed, "this route takes %s", list)
}
