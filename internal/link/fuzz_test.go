package link

import (
	"bytes"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

func FuzzFramesFromABroker(f *testing.F) {
	delivery := wire.AppendMethod(nil, channel, &wire.BasicDeliver{ConsumerTag: consumerTag, DeliveryTag: 1})
	delivery = wire.AppendHeartbeat(wire.AppendHeader(delivery, channel, 4, []byte{0, 0}))
	f.Add(wire.AppendMethod(wire.AppendBody(delivery, channel, []byte("body"), wire.MinFrameMax), channel, &wire.BasicAck{DeliveryTag: 1}))
	f.Add(wire.AppendMethod(nil, channel, &wire.ChannelClose{Code: 404, Text: "NOT_FOUND - no queue"}))
	f.Fuzz(func(t *testing.T, stream []byte) {
		// The writer is not started, so answers only gather in it.
		c := &Conn{in: wire.NewReader(bytes.NewReader(stream)), out: &writer{}, now: time.Now}
		for m, err := c.Next(t.Context()); err == nil; m, err = c.Next(t.Context()) {
			if _, ok := m.(*wire.BasicDeliver); !ok {
				continue
			}
			var d Delivery
			if c.content(t.Context(), &d) != nil {
				return
			}
			if !bytes.Contains(stream, d.Properties) || len(d.Properties)+len(d.Body) > len(stream) {
				t.Errorf("%+v was not in the stream", d)
			}
		}
	})
}
