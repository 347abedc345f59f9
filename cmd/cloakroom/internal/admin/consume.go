package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/drain"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

const journalSuffix, journalPrefix = ";journal", "amq.journal."

// journalOf returns the queue whose journal has the name, by either of a journal's two names.
func journalOf(name string) (queue string, ok bool) {
	if queue, ok := strings.CutSuffix(name, journalSuffix); ok {
		return queue, true
	}
	return strings.CutPrefix(name, journalPrefix)
}

type consume struct {
	Queue  name          `arg:""`
	Count  count         `short:"n" placeholder:"N" help:"Stop after this many. With 1, no newline follows the body."`
	Drain  bool          `xor:"end" help:"Stop when the queue is empty."`
	Wait   *cli.Duration `xor:"end" short:"w" placeholder:"DURATION" help:"Stop when the queue has been empty for this long."`
	Output string        `xor:"where" short:"o" placeholder:"FILE" help:"Write one message's body to this file."`
	Dir    string        `xor:"where" short:"d" placeholder:"DIR" help:"Write each body to a new file in this directory."`
}

func (c *consume) Validate() error {
	if queue, ok := journalOf(string(c.Queue)); ok {
		return fmt.Errorf("a journal is read with `cloakroom journal tail %s`", queue)
	}
	if c.Output != "" && c.Count > 1 {
		return errors.New("--output holds one message: use --dir for more")
	}
	return nil
}

func (c *consume) sink(ctx context.Context, env *cli.Env) (*output, error) {
	out := newOutput(ctx, env)
	if c.Output != "" {
		c.Count = 1
	}
	toFile := c.Output != "" && c.Output != "-"
	if toFile || c.Dir != "" {
		out.awaitReader = nil // the file makes the message safe
	}
	switch {
	case toFile:
		out.write = func(d *drain.Delivery) error { return out.file(d, c.Output) }
	case c.Dir != "":
		// The names sort in the order of arrival, owe nothing to the message, and cannot meet another run's.
		run, n := time.Now().UTC().Format("20060102T150405Z-")+rand.Text()[:8], 0
		out.write = func(d *drain.Delivery) error {
			n++
			return out.file(d, filepath.Join(c.Dir, fmt.Sprintf("%s-%09d", run, n)))
		}
		return out, cli.Exit(cli.Usage, os.MkdirAll(c.Dir, 0o777))
	case env.JSON:
		out.write = out.jsonLine
	case c.Count == 1:
		out.write = func(d *drain.Delivery) error { return out.body(d, "") }
	default:
		out.write = func(d *drain.Delivery) error { return out.body(d, "\n") }
	}
	return out, nil
}

func (c *consume) Run(ctx context.Context, env *cli.Env, b *remote.Broker) error {
	out, err := c.sink(ctx, env)
	if err != nil {
		return err
	}
	source := drain.Source{Queue: string(c.Queue), Sink: out, Limit: cmp.Or(int64(c.Count), math.MaxInt64)}
	source.Conn, err = drain.Dial(ctx, b)
	if err != nil {
		return err
	}
	switch {
	case c.Drain:
		err = source.Fetch(ctx, 0)
	case c.Wait != nil:
		err = source.Fetch(ctx, c.Wait.Std())
	case c.Count > 0:
		err = source.Fetch(ctx, math.MaxInt64)
	default:
		err = untilInterrupted(source.Follow(ctx, func() field.Table { return nil }))
	}
	if closeErr := source.Close(); err != nil || closeErr != nil {
		return cmp.Or(c.explain(err), fmt.Errorf("the last messages may come again: %w", closeErr))
	}
	if source.Taken == 0 && c.Count > 0 {
		return cli.Exitf(cli.NotFound, "queue %q has no message ready", c.Queue)
	}
	return nil
}

// explain replaces the remedy in a stream's refusal of basic.get, which is for those who write a client.
func (c *consume) explain(err error) error {
	if err == nil || !strings.Contains(err.Error(), "basic.get is not supported by stream") {
		return err
	}
	return cli.Exitf(cli.CodeOf(err), "%q is a stream, which keeps its messages: read them with `cloakroom journal tail`, which takes -n, --bodies and --cursor", c.Queue)
}
