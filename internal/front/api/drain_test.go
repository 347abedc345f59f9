package api_test

import (
	"net/http"
	"testing"
)

func TestOnlyAnAdministratorDrainsANode(t *testing.T) {
	c := start(t)
	monitor := c.addUser("monitor", "monitoring", ".*")
	for _, request := range []string{"GET cluster/drain", "PUT cluster/drain", "DELETE cluster/drain"} {
		monitor.want(http.StatusUnauthorized, request, "")
	}
	c.want(http.StatusOK, "GET /readyz", "")
	c.want(http.StatusOK, "PUT cluster/drain", "")
	c.want(http.StatusServiceUnavailable, "GET /readyz", "")
	c.want(http.StatusServiceUnavailable, "GET /readyz/caught-up", "")
	c.want(http.StatusOK, "GET /healthz", "")
	c.want(http.StatusNoContent, "DELETE cluster/drain", "")
	c.want(http.StatusOK, "GET /readyz", "")
}
