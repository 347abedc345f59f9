package api

import (
	"net/http"

	"github.com/cloakroom-mq/cloakroom/internal/access"
)

// absentRoutes answer for the features of RabbitMQ that the broker lacks. Tools that list everything
// find nothing, and those that would add something learn why they cannot.
func absentRoutes() (routes []Route) {
	empty := func(c *Call) error { return Send(c, http.StatusOK, []struct{}{}) }
	for _, path := range []string{
		"global-parameters",
		"deprecated-features", "deprecated-features/used",
	} {
		routes = append(routes, Route{"GET /api/" + path, access.Management, empty})
	}
	for path, what := range map[string]string{
		"global-parameters/{name}": "global parameters",
	} {
		refusal := func(status int) func(*Call) error {
			return func(*Call) error { return statusf(status, "%s are unsupported", what) }
		}
		routes = append(routes, Route{"PUT /api/" + path, access.Management, refusal(http.StatusBadRequest)},
			Route{"GET /api/" + path, access.Management, refusal(http.StatusNotFound)},
			Route{"DELETE /api/" + path, access.Management, refusal(http.StatusNotFound)})
	}
	return routes
}
