//go:build rabbitmq && unix

package differential

import (
	"fmt"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

func declareStream(name string, change func(*wire.QueueDeclare)) step {
	m := &wire.QueueDeclare{Queue: name, Durable: true, Arguments: field.Table(nil).Append("x-queue-type", field.String("stream"))}
	change(m)
	return step{method: m, table: m.Arguments}
}

func with(name string, v field.Value) func(*wire.QueueDeclare) {
	return func(m *wire.QueueDeclare) { m.Arguments = m.Arguments.Append(name, v) }
}

// streamDeclarations has a step for each way to declare one, under names that begin with prefix.
func streamDeclarations(prefix string) (steps []step) {
	for i, change := range []func(*wire.QueueDeclare){
		func(m *wire.QueueDeclare) { m.Durable = false }, func(m *wire.QueueDeclare) { m.Exclusive = true }, func(m *wire.QueueDeclare) { m.AutoDelete = true },
		with("x-max-age", field.String("7D")), with("x-max-age", field.String("7d")), with("x-max-age", field.String("7")), with("x-max-age", field.Int64(7)),
		with("x-max-length-bytes", field.Int64(1<<30)), with("x-stream-max-segment-size-bytes", field.Int64(1<<20)), with("x-initial-cluster-size", field.Int64(1)),
		with("x-message-ttl", field.Int64(1000)), with("x-expires", field.Int64(100_000)), with("x-max-length", field.Int64(5)), with("x-max-priority", field.Int64(5)),
		with("x-dead-letter-exchange", field.String("x")), with("x-overflow", field.String("reject-publish")), with("x-delivery-limit", field.Int64(3)),
		with("x-single-active-consumer", field.Bool(true)),
	} {
		steps = append(steps, declareStream(fmt.Sprint(prefix, i), change))
	}
	return steps
}

func reading(arguments field.Table) func(string) []step {
	return func(name string) []step {
		return []step{{method: &wire.BasicQos{PrefetchCount: 10}}, {method: &wire.BasicConsume{Queue: name, ConsumerTag: "c", Arguments: arguments}, table: arguments}}
	}
}

func from(v field.Value) field.Table { return field.Table(nil).Append("x-stream-offset", v) }

func only(method func(name string) wire.Method) func(string) []step {
	return func(name string) []step {
		return []step{{method: &wire.BasicQos{PrefetchCount: 10}}, {method: method(name)}}
	}
}

// streamUses are what is done with a stream that has three messages.
var streamUses = []func(name string) []step{
	reading(nil), reading(from(field.String("first"))), reading(from(field.String("last"))), reading(from(field.String("next"))),
	reading(from(field.Int64(0))), reading(from(field.Int64(2))), reading(from(field.Int64(3))), reading(from(field.String("1h"))),
	reading(from(field.Timestamp(time.Unix(1_000_000, 0)))), reading(from(field.Timestamp(time.Unix(4_000_000_000, 0)))),
	reading(from(field.String("soon"))), reading(from(field.Bool(true))),
	reading(from(field.String("first")).Append("x-stream-filter", field.String("eu"))),
	reading(from(field.String("first")).Append("x-stream-filter", field.Array(field.String("eu"), field.String("us")))),
	reading(from(field.String("first")).Append("x-stream-filter", field.String("us")).Append("x-stream-match-unfiltered", field.Bool(true))),
	func(name string) []step { return []step{{method: &wire.BasicConsume{Queue: name, ConsumerTag: "c"}}} },
	only(func(name string) wire.Method { return &wire.BasicConsume{Queue: name, ConsumerTag: "c", NoAck: true} }),
	only(func(name string) wire.Method {
		return &wire.BasicConsume{Queue: name, ConsumerTag: "c", Exclusive: true}
	}),
	only(func(name string) wire.Method { return &wire.BasicGet{Queue: name} }),
	only(func(name string) wire.Method { return &wire.QueuePurge{Queue: name} }),
	only(func(name string) wire.Method { return &wire.QueueDeclare{Queue: name, Durable: true} }),
	func(name string) []step {
		return append(reading(from(field.Int64(0)))(name), step{method: &wire.BasicNack{DeliveryTag: 1, Requeue: true}},
			step{method: &wire.BasicReject{DeliveryTag: 2}}, step{method: &wire.BasicAck{DeliveryTag: 3}})
	},
}

// streamSteps confirms each message before the next, which makes it a chunk of its own in RabbitMQ.
// Its "last" and its filters go by chunks.
func streamSteps(name string, use func(string) []step) []step {
	publish := func(value string) step {
		var p message.Properties
		if p.DeliveryMode = 2; value != "" {
			p.Headers = p.Headers.Append(message.HeaderStreamFilterValue, field.String(value))
		}
		return step{method: &wire.BasicPublish{RoutingKey: name}, properties: p.Append(nil), body: []byte("from " + value), table: p.Headers}
	}
	steps := []step{declareStream(name, func(*wire.QueueDeclare) {}), {method: &wire.ConfirmSelect{}}, publish("eu"), publish(""), publish("us")}
	return append(append(steps, use(name)...), step{method: &wire.ConfirmSelect{}}, publish("us"))
}
