package admin

import (
	"context"
	"fmt"
	"strings"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

type explain struct {
	Exchange string `arg:"" help:"The exchange; amq.default is the default one."`
	Key      string `arg:"" optional:"" help:"The routing key."`
	Header   []pair `short:"H" sep:"none" placeholder:"NAME=VALUE" help:"A header. Repeat it for more."`

	ID            string `help:"The message id, for an exchange that hashes it."`
	CorrelationID string `placeholder:"ID" help:"The correlation id, likewise."`
	Timestamp     uint64 `placeholder:"SECONDS" help:"The timestamp in Unix seconds, likewise."`
}

func (c *explain) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	var answer view.Explanation
	probe := view.Probe{RoutingKey: c.Key, Headers: table(c.Header), MessageID: c.ID, CorrelationID: c.CorrelationID, Timestamp: c.Timestamp}
	if err := b.Post(ctx, route(b, "exchanges", exchangeName(c.Exchange), "explain"), probe, &answer); err != nil {
		return err
	}
	t := cli.NewTable("EXCHANGE", "WHAT HAPPENS")
	for _, step := range answer.Steps {
		t.Add(exchangeName(step.Exchange), describeStep(step))
	}
	if err := env.Print(answer, t); err != nil {
		return err
	}
	if answer.Internal {
		return cli.Exitf(cli.Problems, "a publish would be refused: the exchange is internal, so only other exchanges send to it")
	}
	if len(answer.Full) > 0 {
		env.Warn("a publish would be refused for now: there is no room in %s", strings.Join(answer.Full, ", "))
	}
	if answer.Outcome != exchange.Routed {
		return cli.Exitf(cli.Problems, "%s: the message would reach no queue", answer.Outcome)
	}
	if env.JSON {
		return nil
	}
	return env.Println("%s: %s", answer.Outcome, strings.Join(answer.Queues, ", "))
}

func describeStep(step exchange.Step) string {
	switch step.Event {
	case exchange.EventMatch:
		if step.HashedBy != "" {
			return fmt.Sprintf("the hash of the %s picks %s %q, of weight %s", step.HashedBy, destinationKind(step.ToExchange), step.Destination, step.Key)
		}
		return fmt.Sprintf("the binding %q leads to %s %q", step.Key, destinationKind(step.ToExchange), step.Destination)
	case exchange.EventNoMatch:
		return "no binding matches"
	case exchange.EventDeadEnd:
		return "the bindings that match lead to no queue"
	case exchange.EventAlternate:
		return fmt.Sprintf("it goes on to the alternate %q", step.Destination)
	case exchange.EventMissingAlternate:
		return fmt.Sprintf("the alternate %q does not exist", step.Destination)
	case exchange.EventLoop:
		return fmt.Sprintf("the alternate %q has had it already", step.Destination)
	}
	return string(step.Event)
}
