package outbox_test

import (
	"fmt"
	"testing"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/client/outbox"
)

func TestARelaysSendIsCountedAndJoinsTheTraceOfItsMessage(t *testing.T) {
	t.Parallel()
	s := newScene(t, backends[0])
	spans, metrics := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
	s.options.Dialer.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	s.options.Dialer.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics))
	c, err := s.options.Dialer.Dial(s.ctx, s.broker.URL)
	s.check(err)
	defer c.Close()
	s.box = s.open(s.db)
	s.add(toOrders, 1)
	s.add(client.ToQueue("nowhere"), 2)
	s.wantError(s.box.Flush(s.ctx, c), outbox.ErrRefused)

	names, lines := map[string]string{}, []string(nil)
	for _, span := range spans.Ended() {
		names[span.SpanContext().SpanID().String()] = span.Name()
		lines = append(lines, fmt.Sprintf("%s, %s, %s, in %q", span.Name(), span.SpanKind(), span.Status().Code, names[span.Parent().SpanID().String()]))
	}
	equal(t, "spans", lines, []string{
		`create orders, producer, Unset, in ""`, `create nowhere, producer, Unset, in ""`,
		`send orders, client, Unset, in "create orders"`, `send nowhere, client, Error, in "create nowhere"`,
	})
	created := spans.Ended()[0].SpanContext()
	equal(t, "the message's context", s.broker.Receive("orders").Headers["traceparent"], any(fmt.Sprintf("00-%s-%s-01", created.TraceID(), created.SpanID())))

	var measured metricdata.ResourceMetrics
	s.check(metrics.Collect(s.ctx, &measured))
	var sent int64
	for _, m := range measured.ScopeMetrics[0].Metrics {
		if sum, ok := m.Data.(metricdata.Sum[int64]); ok && m.Name == "messaging.client.sent.messages" {
			for _, point := range sum.DataPoints {
				sent += point.Value
			}
		}
	}
	equal(t, "sends", sent, 2)
}
