package broker_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/client"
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
	if _, err := client.Dial(t.Context(), b.URL()); err == nil || !strings.Contains(err.Error(), "draining") || strings.Contains(err.Error(), "amqps") {
		t.Errorf("a new Go client got %v", err)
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

func TestAJobGetsItsRepliesDuringADrain(t *testing.T) {
	t.Parallel()
	b := open(t, broker.Config{})
	worker, caller := channel(t, b.URL()), channel(t, b.URL())
	publish(t, worker, "jobs", []byte("job"))
	job, _, err := worker.Get("jobs", false)
	must(t, err)
	declare := func(exclusive, autoDelete bool, arguments amqp.Table) string {
		q, err := caller.QueueDeclare("", false, autoDelete, exclusive, false, arguments)
		must(t, err)
		return q.Name
	}
	consume := func(queue string) <-chan amqp.Delivery {
		deliveries, err := caller.Consume(queue, "", false, false, false, false, nil)
		must(t, err)
		return deliveries
	}
	// reply returns how many messages are then left waiting.
	reply := func(queue string) int {
		confirm, err := caller.PublishWithDeferredConfirm("", queue, true, false, amqp.Publishing{})
		must(t, err)
		confirm.Wait()
		q, err := caller.QueueDeclarePassive(queue, false, false, false, false, nil)
		must(t, err)
		return q.Messages
	}
	early, shared := declare(true, false, nil), declare(false, true, nil)
	replies := map[string]<-chan amqp.Delivery{early: consume(early)}
	consume(shared)
	consume(shared)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_ = b.Drain(ended) // which goes on
	for _, late := range []string{declare(false, true, nil), declare(false, false, amqp.Table{"x-expires": 60_000})} {
		replies[late] = consume(late)
	}
	for queue, deliveries := range replies {
		reply(queue)
		must(t, (<-deliveries).Ack(false))
	}
	polled := declare(true, false, nil)
	reply(polled)
	if _, got, err := caller.Get(polled, true); !got {
		t.Errorf("basic.get found no reply (error %v)", err)
	}
	if reply(shared) != 1 {
		t.Error("a queue that several consumers share was served")
	}

	must(t, job.Ack(false))
	must(t, b.Drain(t.Context()))
	if reply(early) != 1 {
		t.Error("a temporary queue was served when no job was left to wait for it")
	}
	b.Resume()
	<-replies[early]
}
