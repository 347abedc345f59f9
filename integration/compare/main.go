// Command compare runs the workloads of `cloakroom bench` on several brokers and clients, in turn, and
// prints one table. In brackets is how many times better the first contender is.
//
//	go run ./integration/compare [-w small,large] [-rounds 3] [-for 3s] [-svg FILE] NAME=URL...
//
// A URL's scheme chooses the client:
//
//	cloakroom://guest:guest@HOST:PORT/   Cloakroom's Go client
//	amqp://guest:guest@HOST:PORT/        amqp091-go
//	nats://HOST:PORT                     nats.go, on a JetStream file stream
//
// After either of the first two, #quorum asks for quorum queues. JetStream keeps what was consumed and
// takes cumulative acks, which is its cheapest way; with #workqueue it removes each message at its ack.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/bench"
)

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, os.Args[1:], os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	comparison := bench.Comparison{Progress: log.Printf}
	flags := flag.NewFlagSet("compare", flag.ExitOnError)
	names := flags.String("w", "", "the workloads, with commas between; the default is all")
	chartFile := flags.String("svg", "", "write a bar chart to this `file`")
	flags.IntVar(&comparison.Rounds, "rounds", 3, "runs of each workload on each contender; the median counts")
	flags.DurationVar(&comparison.Duration, "for", 3*time.Second, "how long each run sends")
	_ = flags.Parse(args) // it exits on an error
	workloads, err := bench.Workloads(strings.Fields(strings.ReplaceAll(*names, ",", " "))...)
	if err = cmp.Or(err, comparison.Check()); err != nil {
		return err
	}
	comparison.Contenders, err = contenders(flags.Args())
	if err != nil {
		return err
	}

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(comparison.Heading(), "\t"))
	var results []bench.Result
	var failures []error
	for _, w := range workloads {
		result, err := comparison.Run(ctx, w)
		if err != nil { // the other workloads are still worth having
			failures = append(failures, err)
			continue
		}
		results = append(results, result)
		fmt.Fprintln(table, strings.Join(result.Row(), "\t"))
	}
	failures = append(failures, table.Flush())
	if *chartFile != "" && len(results) > 0 {
		failures = append(failures, os.WriteFile(*chartFile, chart(results), 0o644))
	}
	return errors.Join(failures...)
}

func contenders(args []string) ([]bench.Contender, error) {
	if len(args) == 0 {
		return nil, errors.New("name at least one contender, as NAME=URL")
	}
	all := make([]bench.Contender, len(args))
	for i, arg := range args {
		name, address, _ := strings.Cut(arg, "=")
		address, variant, _ := strings.Cut(address, "#")
		u, err := url.Parse(address)
		if err != nil || u.Host == "" {
			return nil, fmt.Errorf("contender %d is not NAME=URL", i+1) // its text may hold a password
		}
		all[i].Name = name
		switch queueType := variant == "" || variant == "quorum"; {
		case u.Scheme == "cloakroom" && queueType:
			u.Scheme = "amqp"
			all[i].Driver = bench.GoClient{URL: u.String(), QueueType: variant}
		case u.Scheme == "amqp" && queueType:
			all[i].Driver = stockAMQP{url: address, queueType: variant}
		case u.Scheme == "nats" && (variant == "" || variant == "workqueue"):
			all[i].Driver = jetStream{url: address, removing: variant != ""}
		default:
			return nil, fmt.Errorf("%q: want cloakroom:// or amqp:// with an optional #quorum, or nats:// with an optional #workqueue", name)
		}
	}
	return all, nil
}

// ackInterval is how many deliveries one cumulative ack covers, as a tuned consumer would have it.
func ackInterval(prefetch int) int { return max(prefetch/10, 1) }
