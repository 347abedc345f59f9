package client

import (
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/link"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// Whatever headers another client has set, a handler can pass them on.
func FuzzReceivedEnvelope(f *testing.F) {
	now := time.UnixMilli(1_700_000_000_000)
	seed := Envelope{
		ID: "1", Type: "Order", SentAt: now, ExpiresAt: now, AppSpecific: 7, Failures: []Failure{{now, "closed"}},
		Headers: map[string]any{"x-claim": "urn:cloakroom:1", "list": []any{1.5, true, nil, now, map[string]any{"b": []byte{1}}}},
	}
	headers, err := seed.appendHeaders(nil)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed.appendProperties(nil, headers))
	f.Fuzz(func(t *testing.T, properties []byte) {
		var m Message
		if m.read(nil, &link.Delivery{Properties: properties, ArrivedAt: now}) != nil {
			return
		}
		headers, err := m.appendHeaders(field.Table{})
		if err == nil {
			err = new(Message).read(nil, &link.Delivery{Properties: m.appendProperties(nil, headers)})
		}
		if err != nil {
			t.Errorf("%+v cannot be sent on: %v", m.Envelope, err)
		}
	})
}
