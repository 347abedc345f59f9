package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/bench"
)

// jetStream drives NATS. One stream stands for the exchange, and a durable consumer for each queue.
// Whether a confirm means fsynced is the server's sync_interval, and its max_payload must pass 16 MiB.
type jetStream struct {
	url      string
	removing bool // a message goes once it is acknowledged
}

func (d jetStream) connect() (jetstream.JetStream, error) {
	conn, err := nats.Connect(d.url)
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		conn.Close()
	}
	return js, err
}

func (d jetStream) Open(ctx context.Context, name string, queues int) (bench.Route, error) {
	js, err := d.connect()
	if err != nil {
		return nil, err
	}
	config := jetstream.StreamConfig{Name: name, Subjects: []string{name}, Storage: jetstream.FileStorage}
	if d.removing && queues == 1 {
		config.Retention = jetstream.WorkQueuePolicy
	} else if d.removing { // a work queue gives each message to one consumer only
		config.Retention = jetstream.InterestPolicy
	}
	_, err = js.CreateStream(ctx, config)
	return natsRoute{d, js, name}, err
}

type natsRoute struct {
	jetStream
	admin  jetstream.JetStream
	stream string
}

func (r natsRoute) Close(ctx context.Context) error {
	defer r.admin.Conn().Close()
	return r.admin.DeleteStream(ctx, r.stream)
}

func (r natsRoute) Dial(_ context.Context, window int) (bench.Sender, error) {
	js, err := r.connect()
	if err != nil {
		return nil, err
	}
	return &natsSender{bench.NewWindow(window, awaitPubAck), js, r.stream}, nil
}

func (r natsRoute) Consume(ctx context.Context, queue, prefetch int, take func(context.Context, client.Data)) error {
	js, err := r.connect()
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	config := jetstream.ConsumerConfig{Durable: "queue" + strconv.Itoa(queue), AckPolicy: jetstream.AckAllPolicy, MaxAckPending: prefetch}
	interval := ackInterval(prefetch)
	if r.removing {
		config.AckPolicy, interval = jetstream.AckExplicitPolicy, 1
	}
	consumer, err := js.CreateConsumer(ctx, r.stream, config)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	unacked := 0
	consuming, err := consumer.Consume(func(m jetstream.Msg) {
		take(ctx, client.Bytes(m.Data()))
		unacked++
		if unacked == interval {
			if err := m.Ack(); err != nil {
				fail(err)
			}
			unacked = 0
		}
	}, jetstream.PullMaxMessages(prefetch))
	if err != nil {
		return err
	}
	<-ctx.Done()
	closed := consuming.Closed()
	consuming.Stop()
	<-closed
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

type natsSender struct {
	bench.Window[jetstream.PubAckFuture]
	js      jetstream.JetStream
	subject string
}

func (s *natsSender) Send(ctx context.Context, body []byte) error {
	pending, err := s.js.PublishAsync(s.subject, body)
	if err != nil {
		return err
	}
	return s.Add(ctx, pending)
}

func (s *natsSender) Close() error {
	s.js.Conn().Close()
	return nil
}

func awaitPubAck(pending jetstream.PubAckFuture, ctx context.Context) error {
	select {
	case <-pending.Ok():
		return nil
	case err := <-pending.Err():
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
