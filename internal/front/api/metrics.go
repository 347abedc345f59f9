package api

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// A CommitTimer gathers how long the log takes to make entries durable. It is apart from the Server
// because the log opens first.
type CommitTimer struct{ histogram prometheus.Histogram }

// NewCommitTimer returns one that has seen nothing.
func NewCommitTimer() *CommitTimer {
	return &CommitTimer{prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "cloakroom_fsync_seconds", Help: "Time for a log entry to be fsynced on a majority.", Buckets: session.LatencyBuckets[:],
	})}
}

// Observe records one commit. It does not block.
func (t *CommitTimer) Observe(d time.Duration) { t.histogram.Observe(d.Seconds()) }

// metrics answers with the node's own figures, and on the leader with the whole broker's too. As RabbitMQ's
// page of this name does, it has RabbitMQ's series summed over all objects.
func (s *Server) metrics(c *Call) error {
	var page scrape
	if err := s.measureNode(c.Request.Context(), &page); err != nil {
		return err
	}
	rabbit := s.startRabbitPage(c, &page, aggregated)
	err := c.asLeader(func(o admin.Operator, whole *census) error {
		return cmp.Or(page.measureAsLeader(o, whole), rabbit.measureAsLeader(o, whole))
	})
	if err != nil {
		return err
	}
	return c.sendMetrics(&page, s.config.Commits.histogram, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
}

func (c *Call) sendMetrics(from ...prometheus.Collector) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(from...)
	// Two names that differ only in bytes which are not UTF-8 collide, and must not cost the whole page.
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(c.Writer, c.Request)
	return nil
}

// A census is what several series share, and is costly to take.
type census struct {
	totals view.Totals
	queues []view.Queue
}

// asLeader calls measure if this node leads.
func (c *Call) asLeader(measure func(admin.Operator, *census) error) error {
	if o, err := c.operator(); err == nil {
		return withCensus(o, measure)
	}
	return nil
}

// withCensus takes it as no fault that the node stops leading meanwhile.
func withCensus(o admin.Operator, measure func(admin.Operator, *census) error) error {
	totals, err := o.Totals()
	queues, also := o.Queues(admin.Everywhere)
	if err = cmp.Or(err, also); err == nil {
		err = measure(o, &census{totals, queues})
	}
	if errors.Is(err, leader.ErrStopped) {
		return nil
	}
	return err
}

func (p *scrape) measureAsLeader(o admin.Operator, whole *census) error {
	return cmp.Or(p.measureBroker(o, &whole.totals), p.measureQueues(o, whole.queues), p.measureProblems(o), p.measureSchedules(o), p.measureUsage(o), p.measureLinks(o))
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
	return p.named("cloakroom_"+name, help, labels...)
}

// named is series for a whole name.
func (p *scrape) named(name, help string, labels ...string) func(float64, ...string) {
	desc, kind := prometheus.NewDesc(name, help, labels, nil), prometheus.GaugeValue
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
