//go:build rabbitmq && unix

package differential

import (
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// alikeValues are the ways to write 1. Seeds seldom bring two of them together.
var alikeValues = []field.Value{
	field.Int64(1), {Type: field.TypeUint8, Raw: []byte{1}}, {Type: field.TypeInt32, Raw: []byte{0, 0, 0, 1}},
	field.Float64(1), {Type: field.TypeFloat32, Raw: []byte{0x3f, 0x80, 0, 0}}, {Type: field.TypeDecimal, Raw: []byte{0, 0, 0, 0, 1}},
	field.Timestamp(time.Unix(1, 0)), field.Bool(true), field.String("1"), field.Bytes([]byte("1")), field.Void(),
	field.Array(field.Int64(1)), field.Nested(field.Table(nil).Append("k", field.Int64(1))),
}

// matchHeaders binds a queue to a headers exchange by one value, and publishes each of the others.
func (r *run) matchHeaders(name string, bound field.Value) {
	arguments := field.Table(nil).Append("h", bound)
	r.compare(step{method: &wire.QueueDeclare{Queue: name, Durable: true}})
	r.compare(step{method: &wire.ExchangeDeclare{Exchange: name, Type: "headers"}})
	r.compare(step{method: &wire.QueueBind{Queue: name, Exchange: name, Arguments: arguments}, table: arguments})
	for _, sent := range alikeValues {
		p := message.Properties{Headers: field.Table(nil).Append("h", sent)}
		r.compare(step{method: &wire.BasicPublish{Exchange: name}, properties: p.Append(nil), table: p.Headers})
		purge := step{method: &wire.QueuePurge{Queue: name}}
		r.ours.do(purge)
		r.theirs.do(purge)
	}
}
