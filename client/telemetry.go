package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"
	"go.opentelemetry.io/otel/trace"

	"github.com/cloakroom-mq/cloakroom/internal/message"
)

const (
	scopeName  = "github.com/cloakroom-mq/cloakroom/client"
	systemName = "cloakroom"
	// formerSystemKey is what the conventions had up to 1.44, and what most back ends look for.
	formerSystemKey = attribute.Key("messaging.system")
	routingKey      = attribute.Key("messaging.cloakroom.destination.routing_key")
	// maxLabels bounds the labels that are kept. Any more are made anew for each message.
	maxLabels = 1024
)

// An operation is a kind of step in a message's life, as OpenTelemetry's messaging conventions name it.
type operation struct {
	name, category string
	spanKind       trace.SpanKind
}

var (
	sending    = &operation{"send", "send", trace.SpanKindProducer}
	creating   = &operation{"create", "create", trace.SpanKindProducer}
	relaying   = &operation{"send", "send", trace.SpanKindClient} // of a message that has the context of its creation
	receiving  = &operation{"receive", "receive", trace.SpanKindClient}
	processing = &operation{"process", "process", trace.SpanKindConsumer}
	acking     = &operation{"ack", "settle", trace.SpanKindClient}
	nacking    = &operation{"nack", "settle", trace.SpanKindClient}
)

// telemetry makes a client's spans and metrics. It is safe for concurrent use.
type telemetry struct {
	tracer                     trace.Tracer
	sent, consumed             metric.Int64Counter
	operationTime, processTime metric.Float64Histogram
	common                     []attribute.KeyValue
	labels                     sync.Map // subject to *label
	labelCount                 atomic.Int64
	waiting                    sync.RWMutex // read-locked by each goroutine that waits to end a span
}

func newTelemetry(d Dialer, addresses []string) *telemetry {
	tracers, meters := d.TracerProvider, d.MeterProvider
	if tracers == nil {
		tracers = otel.GetTracerProvider()
	}
	if meters == nil {
		meters = otel.GetMeterProvider()
	}
	meter := meters.Meter(scopeName, metric.WithSchemaURL(semconv.SchemaURL))
	buckets := metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)
	// With an error, each of these gives an instrument that does nothing.
	sent, err1 := messagingconv.NewClientSentMessages(meter)
	consumed, err2 := messagingconv.NewClientConsumedMessages(meter)
	operationTime, err3 := messagingconv.NewClientOperationDuration(meter, buckets)
	processTime, err4 := messagingconv.NewProcessDuration(meter, buckets)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		otel.Handle(err)
	}
	t := &telemetry{
		tracer: tracers.Tracer(scopeName, trace.WithSchemaURL(semconv.SchemaURL)),
		sent:   sent.Inst(), consumed: consumed.Inst(), operationTime: operationTime.Inst(), processTime: processTime.Inst(),
		common: []attribute.KeyValue{semconv.MessagingSystemNameKey.String(systemName), formerSystemKey.String(systemName)},
	}
	if len(addresses) == 1 { // of several, any may end up with the message
		host, port, _ := net.SplitHostPort(addresses[0])
		number, _ := strconv.Atoi(port)
		t.common = append(t.common, semconv.ServerAddress(host), semconv.ServerPort(number))
	}
	return t
}

// later runs a function that waits for the broker's answer, so that its caller need not.
func (t *telemetry) later(wait func()) {
	t.waiting.RLock()
	go func() {
		defer t.waiting.RUnlock()
		wait()
	}()
}

// flush returns once every span has ended. The client's connections are closed.
func (t *telemetry) flush() {
	t.waiting.Lock()
	defer t.waiting.Unlock()
}

type subject struct {
	*operation
	destination string
}

// A label is all that is the same for each span and measurement of one subject.
type label struct {
	spanName   string
	start      []trace.SpanStartOption
	attributes metric.MeasurementOption
}

func (t *telemetry) label(s subject) *label {
	generated := isReplyQueue(s.destination) || strings.HasPrefix(s.destination, "amq.gen-")
	if generated { // each such name would be a time series of its own
		s.destination = ""
	}
	if known, ok := t.labels.Load(s); ok {
		return known.(*label)
	}
	attributes := append(slices.Clip(t.common), semconv.MessagingOperationName(s.name), semconv.MessagingOperationTypeKey.String(s.category))
	if s.destination == "" {
		attributes = append(attributes, semconv.MessagingDestinationAnonymous(true))
	} else {
		attributes = append(attributes, semconv.MessagingDestinationName(s.destination))
	}
	l := &label{
		spanName:   strings.TrimSpace(s.name + " " + s.destination),
		start:      []trace.SpanStartOption{trace.WithSpanKind(s.spanKind), trace.WithAttributes(attributes...)},
		attributes: metric.WithAttributes(attributes...),
	}
	if t.labelCount.Add(1) <= maxLabels {
		t.labels.Store(s, l)
	}
	return l
}

// An observation is one operation under way. It is nil if no one is looking, and its methods allow that.
type observation struct {
	telemetry *telemetry
	operation *operation
	label     *label
	ctx       context.Context
	span      trace.Span
	start     time.Time
	ended     atomic.Bool
}

func (t *telemetry) begin(ctx context.Context, op *operation, destination string) (context.Context, *observation) {
	return t.beginAt(ctx, op, destination, time.Time{})
}

// beginAt is begin for an operation that has started earlier, unless start is zero.
func (t *telemetry) beginAt(ctx context.Context, op *operation, destination string, start time.Time) (context.Context, *observation) {
	l := t.label(subject{op, destination})
	options := l.start
	if !start.IsZero() {
		options = append(slices.Clip(options), trace.WithTimestamp(start))
	}
	ctx, span := t.tracer.Start(ctx, l.spanName, options...)
	if !span.IsRecording() && !t.sent.Enabled(ctx) && !t.consumed.Enabled(ctx) && !t.operationTime.Enabled(ctx) && !t.processTime.Enabled(ctx) {
		return ctx, nil
	}
	if start.IsZero() {
		start = time.Now()
	}
	return ctx, &observation{telemetry: t, operation: op, label: l, ctx: ctx, span: span, start: start}
}

// destination is the exchange, or the queue where that is the default one.
func (a Address) destination() string { return cmp.Or(a.Exchange, a.Key) }

// describe names the one message that the operation is about.
func (o *observation) describe(e *Envelope) {
	if o == nil || !o.span.IsRecording() {
		return
	}
	if e.ID != "" {
		o.span.SetAttributes(semconv.MessagingMessageID(e.ID))
	}
	if e.CorrelationID != "" {
		o.span.SetAttributes(semconv.MessagingMessageConversationID(e.CorrelationID))
	}
	if e.To.Exchange != "" && e.To.Key != "" {
		o.span.SetAttributes(routingKey.String(e.To.Key))
	}
}

// delivered counts a message that the application gets, and links to the span that sent it.
func (o *observation) delivered(c *Client, m *Message) {
	if o == nil {
		return
	}
	o.telemetry.consumed.Add(o.ctx, 1, o.label.attributes)
	if !o.span.IsRecording() {
		return
	}
	if origin := trace.SpanContextFromContext(c.traced(context.Background(), &m.Envelope)); origin.IsValid() {
		o.span.AddLink(trace.Link{SpanContext: origin, Attributes: []attribute.KeyValue{semconv.MessagingMessageID(m.ID)}})
	}
}

func (c *Client) observeProcess(ctx context.Context, queue string, messages []held, batch bool) (context.Context, *observation) {
	ctx, o := c.telemetry.begin(ctx, processing, queue)
	if o == nil {
		return ctx, nil
	}
	for _, h := range messages {
		o.delivered(c, h.message)
	}
	if batch {
		o.span.SetAttributes(semconv.MessagingBatchMessageCount(len(messages)))
	} else {
		o.describe(&messages[0].message.Envelope)
	}
	return ctx, o
}

// observeRelayed records a courier's send once its outcome is known, since those behind a refusal are not tried.
// The span belongs to the trace in which the message was made.
func (c *Client) observeRelayed(ctx context.Context, parcel Parcel, start time.Time, outcome error) {
	var properties message.Properties
	m, err := decodeStored(parcel.Encoded)
	if err != nil || properties.Parse(m.Properties) != nil {
		return
	}
	e := Envelope{To: Address{Exchange: m.Exchange, Key: m.Key}, ID: string(properties.MessageID), CorrelationID: string(properties.CorrelationID)}
	for _, name := range c.options.Propagator.Fields() {
		if value, ok := properties.Headers.Get(name); ok {
			e.setHeader(name, value.String())
		}
	}
	ctx = c.traced(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), &e)
	_, o := c.telemetry.beginAt(ctx, relaying, e.To.destination(), start)
	if origin := trace.SpanContextFromContext(ctx); o != nil && origin.IsValid() {
		o.span.AddLink(trace.Link{SpanContext: origin})
	}
	o.describe(&e)
	o.end(outcome)
}

// settling begins the settlement of messages whose processing o has observed.
func (o *observation) settling(op *operation, queue string, messages []held) *observation {
	if o == nil {
		return nil
	}
	_, next := o.telemetry.begin(o.ctx, op, queue)
	if next != nil && len(messages) > 1 {
		next.span.SetAttributes(semconv.MessagingBatchMessageCount(len(messages)))
	} else {
		next.describe(&Envelope{ID: messages[0].id})
	}
	return next
}

// end does nothing the second time.
func (o *observation) end(err error) {
	if o == nil || o.ended.Swap(true) {
		return
	}
	t, seconds := o.telemetry, time.Since(o.start).Seconds()
	failure := metric.WithAttributes()
	if err != nil {
		kind := semconv.ErrorTypeKey.String(errorType(err))
		failure = metric.WithAttributes(kind)
		o.span.SetAttributes(kind)
		o.span.SetStatus(codes.Error, fmt.Sprint(err)) // which survives an error that is a nil pointer
	}
	duration := t.operationTime
	switch o.operation {
	case processing:
		duration = t.processTime
	case creating: // which no broker takes part in
		o.span.End()
		return
	case sending, relaying:
		t.sent.Add(o.ctx, 1, o.label.attributes, failure)
	}
	duration.Record(o.ctx, seconds, o.label.attributes, failure)
	o.span.End()
}

var errorTypes = []struct {
	err  error
	name string
}{
	{ErrUnconfirmed, "unconfirmed"}, {ErrUnroutable, "unroutable"}, {ErrNotFound, "not_found"}, {ErrAccessRefused, "access_refused"},
	{ErrInvalid, "invalid"}, {ErrFull, "full"}, {ErrClosed, "closed"}, {context.DeadlineExceeded, "timeout"}, {context.Canceled, "cancelled"},
}

// errorType has few values, as the conventions ask: this package's kinds, and else the error's Go type.
func errorType(err error) (name string) {
	name = fmt.Sprintf("%T", err)
	defer func() { _ = recover() }() // an error's Is and Unwrap are the user's code
	if permanent, ok := errors.AsType[permanentError](err); ok {
		name = fmt.Sprintf("%T", permanent.error)
	}
	err = classified(err)
	for _, known := range errorTypes {
		if errors.Is(err, known.err) {
			return known.name
		}
	}
	return name
}
