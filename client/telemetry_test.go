package client_test

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/client"
)

func observed(t *testing.T, b *brokertest.Broker) (*client.Client, *tracetest.SpanRecorder, *sdkmetric.ManualReader) {
	spans, metrics, dialer := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader(), b.Dialer()
	dialer.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	dialer.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics))
	return dial(t, dialer, b.URL), spans, metrics
}

// values returns those of the named attributes that are there.
func values(set attribute.Set, names ...attribute.Key) (text string) {
	for _, name := range names {
		if v, ok := set.Value(name); ok {
			text += fmt.Sprint(" ", v.AsInterface())
		}
	}
	return text
}

func wantLines(t *testing.T, got []string, want string) {
	t.Helper()
	slices.Sort(got)
	equal(t, "lines", "\n"+strings.Join(got, "\n"), want)
}

func TestSpansAndMetricsFollowTheMessagingConventions(t *testing.T) {
	ctx, b, _ := start(t)
	c, spans, metrics := observed(t, b)
	check(t, c.Declare(ctx, client.Binding{Exchange: "amq.direct", Key: "new", Queue: "jobs"}))
	b.Consume(c, client.Consumer{Queue: "jobs", MaxAttempts: 1}, client.Handle(func(ctx context.Context, m *client.Message, job Job) error {
		if job.N == 2 {
			return client.Permanent(&fs.PathError{Err: fs.ErrClosed})
		}
		return c.Send(ctx, client.ToQueue([]string{"results", "nowhere"}[job.N]), nil, client.WithID(m.ID+"'"))
	}))
	check(t, c.Send(ctx, client.ToExchange("amq.direct", "new"), Job{0}, client.WithID("a"), client.WithCorrelationID("talk")))
	_, err := c.SendAsync(ctx, toJobs, Job{1}, client.WithID("b"))
	check(t, err)
	check(t, c.Send(ctx, toJobs, Job{2}, client.WithID("c")))
	wantError(t, c.Send(ctx, client.ToQueue("cloakroom.reply.X"), nil, client.WithID("d")), client.ErrUnroutable)
	b.WaitIdle("jobs")
	check(t, c.Receive(ctx, "results", func(*client.Message) error { return nil }))
	check(t, c.Close())

	names := map[string]string{}
	for _, s := range spans.Ended() {
		names[s.SpanContext().SpanID().String()] = s.Name()
	}
	var lines []string
	for _, s := range spans.Ended() {
		set := attribute.NewSet(s.Attributes()...)
		equal(t, "system", values(set, "messaging.system.name", "messaging.system", "server.address"), " cloakroom cloakroom 127.0.0.1")
		lines = append(lines, fmt.Sprintf("%s,%s, %v, %v, below %q, %d links", s.Name(), values(set, "messaging.message.id", "messaging.operation.type",
			"messaging.message.conversation_id", "messaging.cloakroom.destination.routing_key", "error.type"),
			s.SpanKind(), s.Status().Code, names[s.Parent().SpanID().String()], len(s.Links())))
	}
	wantLines(t, lines, `
ack jobs, a settle, client, Unset, below "process jobs", 0 links
ack jobs, b settle unroutable, client, Error, below "process jobs", 0 links
nack jobs, c settle, client, Unset, below "process jobs", 0 links
process jobs, a process talk new, consumer, Unset, below "send amq.direct", 1 links
process jobs, b process, consumer, Unset, below "send jobs", 1 links
process jobs, c process *fs.PathError, consumer, Error, below "send jobs", 1 links
receive results, a' receive talk, client, Unset, below "", 1 links
send amq.direct, a send talk new, producer, Unset, below "", 0 links
send jobs, b send, producer, Unset, below "", 0 links
send jobs, c send, producer, Unset, below "", 0 links
send nowhere, b' send unroutable, producer, Error, below "process jobs", 0 links
send results, a' send talk, producer, Unset, below "process jobs", 0 links
send, d send unroutable, producer, Error, below "", 0 links`)

	var collected metricdata.ResourceMetrics
	check(t, metrics.Collect(ctx, &collected))
	lines = nil
	for _, m := range collected.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				lines = append(lines, fmt.Sprint(m.Name, values(p.Attributes, "messaging.destination.name", "error.type"), ": ", p.Value))
			}
		case metricdata.Histogram[float64]:
			var count uint64
			for _, p := range data.DataPoints {
				count += p.Count
			}
			lines = append(lines, fmt.Sprintf("%s: %d in %s from %v", m.Name, count, m.Unit, data.DataPoints[0].Bounds[0]))
		}
	}
	wantLines(t, lines, `
messaging.client.consumed.messages jobs: 3
messaging.client.consumed.messages results: 1
messaging.client.operation.duration: 10 in s from 0.005
messaging.client.sent.messages amq.direct: 1
messaging.client.sent.messages jobs: 2
messaging.client.sent.messages nowhere unroutable: 1
messaging.client.sent.messages results: 1
messaging.client.sent.messages unroutable: 1
messaging.process.duration: 3 in s from 0.005`)
}

func TestABatchHasOneSpanThatLinksToEachSend(t *testing.T) {
	ctx, b, _ := start(t)
	c, spans, _ := observed(t, b)
	b.Consume(c, jobs, client.HandleBatch(3, time.Hour, func(context.Context, []*client.Item[Job]) error { return nil }))
	for n := range 3 {
		check(t, c.Send(ctx, toJobs, Job{n}))
	}
	b.WaitIdle("jobs")
	check(t, c.Close())
	var lines []string
	for _, s := range spans.Ended() {
		if count := values(attribute.NewSet(s.Attributes()...), "messaging.batch.message_count"); count != "" {
			lines = append(lines, fmt.Sprint(s.Name(), " of", count, ", links: ", len(s.Links())))
		}
	}
	wantLines(t, lines, "\nack jobs of 3, links: 0\nprocess jobs of 3, links: 3")
}
