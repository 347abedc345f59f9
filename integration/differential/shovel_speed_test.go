//go:build rabbitmq && unix

package differential

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/bench"
	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
	"github.com/cloakroom-mq/cloakroom/internal/linker/linktest"
)

// A shovelled is a driver whose senders are at one broker, which shovels to another that has the consumer.
type shovelled struct {
	from, to bench.GoClient
	// api is the first one's HTTP API.
	api linktest.Site
}

func (s shovelled) Open(ctx context.Context, name string, queues int) (bench.Route, error) {
	from, err := s.from.Open(ctx, name, queues)
	if err != nil {
		return from, err
	}
	to, err := s.to.Open(ctx, name, queues)
	if err != nil {
		return from, err
	}
	s.api.Set("shovel", "s", `{"src-uri": "amqp://", "src-queue": %[1]q, "dest-uri": %[2]q, "dest-queue": %[1]q, "src-predeclared": true, "dest-predeclared": true}`,
		bench.QueueName(name, 0), strings.TrimSuffix(s.to.URL, "/"))
	s.api.AwaitText("/api/shovels", `"state":"running"`)
	return shovelledRoute{from, to, s.api}, nil
}

type shovelledRoute struct {
	bench.Route
	to  bench.Route
	api linktest.Site
}

func (r shovelledRoute) Consume(ctx context.Context, queue, prefetch int, take func(context.Context, client.Data)) error {
	return r.to.Consume(ctx, queue, prefetch, take)
}

func (r shovelledRoute) Close(ctx context.Context) error {
	r.api.Do("DELETE", "/api/parameters/shovel/%2F/s", "")
	return errors.Join(r.Route.Close(ctx), r.to.Close(ctx))
}

// BenchmarkShovel times messages from their senders to their consumer: through one broker, through a shovel
// between two, and through RabbitMQ's shovel between the quorum queues of two nodes.
func BenchmarkShovel(b *testing.B) {
	binary, err := daemon.Build(b.TempDir())
	check(b, err)
	first, second := binary.Start(b).URL(), binary.Start(b).URL()
	const large = "max_message_size = 33554432\n"
	api := freePorts(b, 1)[0]
	near := startRabbitMQWith(b, "rabbitmq_shovel_management", large+"management.tcp.ip = 127.0.0.1\nmanagement.tcp.port = "+api+"\n")
	far := startRabbitMQWith(b, "", large)
	rabbit := func(address string) bench.GoClient {
		return bench.GoClient{URL: "amqp://guest:guest@" + address + "/", QueueType: "quorum"}
	}
	comparison := bench.Comparison{Rounds: 3, Duration: time.Second, Progress: b.Logf, Contenders: []bench.Contender{
		{Name: "direct", Driver: bench.GoClient{URL: first}},
		{Name: "shovel", Driver: shovelled{bench.GoClient{URL: first}, bench.GoClient{URL: second}, linktest.Site{T: b, URL: first}}},
		{Name: "rabbitmq", Driver: shovelled{rabbit(near), rabbit(far), linktest.Site{T: b, URL: rabbit("127.0.0.1:" + api).URL}}},
	}}
	workloads, err := bench.Workloads("small", "large")
	check(b, err)
	for _, w := range workloads {
		result, err := comparison.Run(b.Context(), w)
		check(b, err)
		for _, figure := range result.Figures {
			b.ReportMetric(figure.Median, w.Name+"-"+figure.Name+"-"+string(w.Unit))
		}
	}
}
