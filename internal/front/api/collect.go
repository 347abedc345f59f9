package api

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cloakroom-mq/cloakroom/internal/access"
)

// Collector returns the timer's histogram.
func (t *CommitTimer) Collector() prometheus.Collector { return t.histogram }

// Collect gives a program that embeds the broker the cloakroom_ series of /metrics, apart from the CommitTimer's
// and those of the Go runtime and the process, which are the program's own.
func (s *Server) Collect(ctx context.Context, into chan<- prometheus.Metric) {
	var page scrape
	err := s.measureNode(ctx, &page)
	if e := s.config.Admin(); e != nil && err == nil {
		err = withCensus(e.Operator(access.Identity{Tags: []string{string(access.Monitoring)}}, s.nodeName()), page.measureAsLeader)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		// An invalid metric would fail the program's whole page.
		s.config.Logger.Warn("some metrics could not be collected", "error", err)
	}
	page.Collect(into)
}
