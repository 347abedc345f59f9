package broker_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
)

func TestADrainWaitsForWhatIsHeldAndGivesNothingNewUntilResumed(t *testing.T) {
	b := open(t, broker.Config{})
	ch := channel(t, b.URL())
	publish(t, ch, "jobs", []byte("first"))
	deliveries, err := ch.Consume("jobs", "", false, false, false, false, nil)
	must(t, err)
	first := <-deliveries

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := b.Drain(ended); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "settle 1 ") {
		t.Fatalf("with a message held, Drain returned %v", err)
	}
	_, err = amqp.Dial(b.URL())
	if refusal, ok := errors.AsType[*amqp.Error](err); !ok || refusal.Code != amqp.ConnectionForced {
		t.Errorf("a new client got %v", err)
	}
	publish(t, ch, "jobs", []byte("second"))
	must(t, first.Ack(false))
	must(t, b.Drain(t.Context()))
	if q, err := ch.QueueDeclarePassive("jobs", true, false, false, false, nil); err != nil || q.Messages != 1 {
		t.Fatalf("the queue has %d messages ready (error %v), want the second", q.Messages, err)
	}

	b.Resume()
	if second := <-deliveries; string(second.Body) != "second" || second.Redelivered {
		t.Errorf("after Resume came %q, redelivered: %v", second.Body, second.Redelivered)
	}
	channel(t, b.URL())
}
