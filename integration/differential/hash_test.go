//go:build rabbitmq && unix

package differential

import (
	"fmt"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

var hashArguments = []field.Table{
	nil,
	field.Table(nil).Append("hash-header", field.String("h")),
	field.Table(nil).Append("hash-property", field.String("message_id")),
	field.Table(nil).Append("hash-property", field.String("timestamp")),
	field.Table(nil).Append("hash-property", field.String("type")),
	field.Table(nil).Append("hash-header", field.String("h")).Append("hash-property", field.String("correlation_id")),
}

// hashSteps leads every binding to one queue in the end, since the brokers give a key to different ones.
// What is compared is what they refuse, and that each message takes exactly one binding.
func hashSteps(name string, arguments field.Table) []step {
	publish := func(key string, p message.Properties) step {
		return step{method: &wire.BasicPublish{Exchange: name, RoutingKey: key, Mandatory: true}, properties: p.Append(nil), table: p.Headers}
	}
	steps := []step{
		{method: &wire.QueueDeclare{Queue: name, Durable: true}},
		{method: &wire.ExchangeDeclare{Exchange: name, Type: "x-consistent-hash", Durable: true, Arguments: arguments}, table: arguments},
		{method: &wire.ExchangeDeclare{Exchange: name, Type: "x-consistent-hash", Durable: true}},
		publish("unbound", message.Properties{}),
		{method: &wire.ExchangeDeclare{Exchange: name + ".via", Type: "fanout", Durable: true}},
		{method: &wire.QueueBind{Queue: name, Exchange: name + ".via"}},
		{method: &wire.ExchangeBind{Destination: name + ".via", Source: name, RoutingKey: "x"}},
		{method: &wire.ExchangeBind{Destination: name + ".via", Source: name, RoutingKey: "2"}},
	}
	for _, weight := range []string{"", "0", "-1", "1.5", " 1", "a", "+3", "07"} {
		steps = append(steps, step{method: &wire.QueueBind{Queue: name, Exchange: name, RoutingKey: weight}})
	}
	for i := range 4 {
		headers := field.Table(nil).Append("h", field.Int64(int64(i))).Append("CC", field.Array(field.String("other")))
		steps = append(steps, publish(fmt.Sprint(i), message.Properties{Headers: headers, MessageID: fmt.Append(nil, i), Timestamp: uint64(i + 1)}))
	}
	return append(steps, publish("", message.Properties{}), step{method: &wire.BasicGet{Queue: name, NoAck: true}})
}
