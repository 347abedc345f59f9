package api

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cloakroom-mq/cloakroom/internal/engine"
)

// A CommitTimer gathers how long the log takes to make entries durable. It is apart from the Server
// because the log opens first.
type CommitTimer struct{ histogram prometheus.Histogram }

// NewCommitTimer returns one that has seen nothing.
func NewCommitTimer() *CommitTimer {
	return &CommitTimer{prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "cloakroom_fsync_seconds", Help: "Time for a log entry to be fsynced on a majority.", Buckets: engine.LatencyBuckets[:],
	})}
}

// Observe records one commit. It does not block.
func (t *CommitTimer) Observe(d time.Duration) { t.histogram.Observe(d.Seconds()) }

// metrics answers with the node's own figures, and on the leader with the whole broker's too.
func (s *Server) metrics(c *Call) error {
	var page scrape
	if err := s.measureNode(c.Request.Context(), &page); err != nil {
		return err
	}
	if o, err := c.operator(); err == nil {
		if err := page.measureAsLeader(o); err != nil {
			return err
		}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(&page, s.config.Commits.histogram, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// Two names that differ only in bytes which are not UTF-8 collide, and must not cost the whole page.
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(c.Writer, c.Request)
	return nil
}

// measureAsLeader adds the whole broker's figures, unless the term ends meanwhile.
func (p *scrape) measureAsLeader(o engine.Operator) error {
	if err := cmp.Or(p.measureBroker(o), p.measureQueues(o), p.measureProblems(o)); !errors.Is(err, engine.ErrStopped) {
		return err
	}
	return nil
}

// A scrape is the figures of one request.
type scrape struct{ metrics []prometheus.Metric }

func (*scrape) Describe(chan<- *prometheus.Desc) {}

func (p *scrape) Collect(into chan<- prometheus.Metric) {
	for _, m := range p.metrics {
		into <- m
	}
}

// series returns the function that adds a sample, given its value and its labels' values. A name that ends in _total is a counter's.
func (p *scrape) series(name, help string, labels ...string) func(float64, ...string) {
	desc, kind := prometheus.NewDesc("cloakroom_"+name, help, labels, nil), prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return func(value float64, labels ...string) {
		for i := range labels {
			labels[i] = strings.ToValidUTF8(labels[i], "\uFFFD")
		}
		p.metrics = append(p.metrics, prometheus.MustNewConstMetric(desc, kind, value, labels...))
	}
}

func (p *scrape) one(name, help string, value int64) { p.series(name, help)(float64(value)) }

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
