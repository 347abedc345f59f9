package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cloakroom-mq/cloakroom/client"
)

// GoClient is the Driver for Cloakroom's own client.
type GoClient struct {
	Dialer client.Dialer
	URL    string
	// QueueType is the x-queue-type of the queues, if not empty.
	QueueType string
}

// Open declares a fanout exchange with its queues.
func (g GoClient) Open(ctx context.Context, name string, queues int) (Route, error) {
	c, err := g.Dialer.Dial(ctx, g.URL)
	if err != nil {
		return nil, err
	}
	r := &goRoute{driver: g, client: c, exchange: name, things: []client.Declaration{client.Exchange{Name: name, Kind: client.Fanout}}}
	var bindings []client.Declaration
	for i := range queues {
		queue := client.Queue{Name: QueueName(name, i)}
		if g.QueueType != "" {
			queue.Arguments = map[string]any{"x-queue-type": g.QueueType}
		}
		r.things = append(r.things, queue)
		bindings = append(bindings, client.Binding{Exchange: name, Queue: queue.Name})
	}
	return r, c.Declare(ctx, slices.Concat(r.things, bindings)...)
}

type goRoute struct {
	driver   GoClient
	client   *client.Client
	exchange string
	things   []client.Declaration
}

// QueueName returns the name of a queue that [GoClient.Open] has made.
func QueueName(route string, number int) string { return fmt.Sprintf("%s.%d", route, number) }

func (r *goRoute) Dial(ctx context.Context, window int) (Sender, error) {
	c, err := r.driver.Dialer.Dial(ctx, r.driver.URL)
	if err != nil {
		return nil, err
	}
	return &goSender{NewWindow(window, client.Confirm.Wait), c, client.ToExchange(r.exchange, "")}, nil
}

func (r *goRoute) Consume(ctx context.Context, queue, prefetch int, take func(context.Context, client.Data)) error {
	consumer := client.Consumer{Queue: QueueName(r.exchange, queue), Prefetch: prefetch}
	return r.client.Consume(ctx, consumer, client.HandleAny(func(ctx context.Context, m *client.Message) error {
		take(ctx, m.Body)
		return nil
	}))
}

func (r *goRoute) Close(ctx context.Context) error {
	return errors.Join(r.client.Delete(ctx, r.things...), r.client.Close())
}

type goSender struct {
	Window[client.Confirm]
	client *client.Client
	to     client.Address
}

func (s *goSender) Send(ctx context.Context, body []byte) error {
	confirm, err := s.client.SendAsync(ctx, s.to, body)
	if err != nil {
		return err
	}
	return s.Add(ctx, confirm)
}

func (s *goSender) Close() error { return s.client.Close() }
