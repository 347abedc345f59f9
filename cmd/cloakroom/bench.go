package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/bench"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
)

type benchCommands struct {
	Bench benchCommand `cmd:"" help:"Measure this or any other AMQP 0-9-1 broker under durable workloads."`
}

type benchCommand struct {
	Workloads []string     `arg:"" optional:"" name:"workload" help:"Which to run. The default is all."`
	For       cli.Duration `default:"3s" help:"How long each run sends."`
	Rounds    int          `default:"3" help:"Runs of each workload on each broker. The median is printed."`
	QueueType string       `enum:"default,classic,quorum" default:"default" help:"The queues' x-queue-type: classic or quorum. On RabbitMQ, quorum gives the same safety as Cloakroom."`
	Against   []string     `sep:"none" placeholder:"URL" help:"Another broker, measured in turn with the first, whose lead is shown in brackets. May be repeated."`
}

// Help is shown by kong under the command's summary.
func (benchCommand) Help() string {
	help := "Every message is persistent, confirmed, consumed, checked and acknowledged. The queues are made for the run and " +
		"removed after it. A run takes all the disk and processor time that it can get, so spare a broker that is in use.\n\n"
	all, _ := bench.Workloads()
	for _, w := range all {
		help += fmt.Sprintf("    %-8s %s\n", w.Name, w.About)
	}
	return help
}

func (c *benchCommand) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	comparison := bench.Comparison{Rounds: c.Rounds, Duration: c.For.Std(), Progress: env.Done}
	workloads, err := bench.Workloads(c.Workloads...)
	if err = cmp.Or(err, comparison.Check()); err != nil {
		return cli.Exit(cli.Usage, err)
	}
	comparison.Contenders, err = c.contenders(ctx, env, b)
	if err != nil {
		return err
	}
	table := cli.NewTable(comparison.Heading()...)
	var results []bench.Result
	for _, w := range workloads {
		result, err := comparison.Run(ctx, w)
		if err != nil {
			return err
		}
		var cells []any
		for _, cell := range result.Row() {
			cells = append(cells, cell)
		}
		table.Add(cells...)
		results = append(results, result)
	}
	return env.Print(results, table)
}

// contenders returns the brokers to measure, once each has answered.
func (c *benchCommand) contenders(ctx context.Context, env *cli.Env, first *remote.Broker) ([]bench.Contender, error) {
	brokers := []*remote.Broker{first}
	for _, url := range c.Against {
		if _, err := remote.Parse(url, ""); err != nil {
			return nil, cli.Exitf(cli.Usage, "--against: %w", err)
		}
		other, err := (&remote.Flags{URL: url, Timeout: cli.Duration(first.Timeout)}).ProvideBroker(env)
		if err != nil {
			return nil, err
		}
		if other.TLS != nil && first.TLS != nil {
			other.TLS.RootCAs = first.TLS.RootCAs
		}
		brokers = append(brokers, other)
	}
	logger := slog.New(slog.NewTextHandler(env.Stderr, nil))
	var contenders []bench.Contender
	for _, b := range brokers {
		probe, err := b.Dial(ctx)
		if err != nil {
			return nil, err
		}
		_ = probe.Close() // it has sent nothing
		driver := bench.GoClient{URL: b.URL(), Dialer: client.Dialer{Name: "cloakroom bench", TLS: b.TLS, TokenSource: b.TokenSource, Logger: logger}}
		if c.QueueType != "default" {
			driver.QueueType = c.QueueType
		}
		contenders = append(contenders, bench.Contender{Name: b.Address, Driver: driver})
	}
	return contenders, nil
}
