package main

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/bench"
)

// stockAMQP drives a broker with RabbitMQ's own Go client.
type stockAMQP struct{ url, queueType string }

// Open leaves the topology to Cloakroom's client, since making it is not measured.
func (d stockAMQP) Open(ctx context.Context, name string, queues int) (bench.Route, error) {
	topology, err := bench.GoClient{URL: d.url, QueueType: d.queueType}.Open(ctx, name, queues)
	if topology == nil {
		return nil, err
	}
	return amqpRoute{topology, d.url, name}, err
}

type amqpRoute struct {
	bench.Route   // for its Close
	url, exchange string
}

func (r amqpRoute) connect() (*amqp.Connection, *amqp.Channel, error) {
	conn, err := amqp.Dial(r.url)
	if err != nil {
		return nil, nil, err
	}
	channel, err := conn.Channel()
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return conn, channel, nil
}

func (r amqpRoute) Dial(_ context.Context, window int) (bench.Sender, error) {
	conn, channel, err := r.connect()
	if err != nil {
		return nil, err
	}
	if err := channel.Confirm(false); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &amqpSender{bench.NewWindow(window, awaitConfirm), conn, channel, r.exchange}, nil
}

func (r amqpRoute) Consume(ctx context.Context, queue, prefetch int, take func(context.Context, client.Data)) error {
	conn, channel, err := r.connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := channel.Qos(prefetch, 0, false); err != nil {
		return err
	}
	deliveries, err := channel.ConsumeWithContext(ctx, bench.QueueName(r.exchange, queue), "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	unacked := 0
	for d := range deliveries {
		take(ctx, client.Bytes(d.Body))
		unacked++
		if unacked == ackInterval(prefetch) {
			if err := d.Ack(true); err != nil {
				return err
			}
			unacked = 0
		}
	}
	if ctx.Err() == nil {
		return errors.New("the broker ended the consumer")
	}
	return nil
}

type amqpSender struct {
	bench.Window[*amqp.DeferredConfirmation]
	conn     *amqp.Connection
	channel  *amqp.Channel
	exchange string
}

func (s *amqpSender) Send(ctx context.Context, body []byte) error {
	pending, err := s.channel.PublishWithDeferredConfirm(s.exchange, "", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
	if err != nil {
		return err
	}
	return s.Add(ctx, pending)
}

func (s *amqpSender) Close() error { return s.conn.Close() }

func awaitConfirm(pending *amqp.DeferredConfirmation, ctx context.Context) error {
	stored, err := pending.WaitContext(ctx)
	if err == nil && !stored {
		return fmt.Errorf("message %d was not confirmed", pending.DeliveryTag)
	}
	return err
}
