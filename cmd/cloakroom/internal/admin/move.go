package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/drain"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/ferry"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

type move struct {
	Queue  name   `arg:"" help:"The queue on the other broker."`
	From   string `required:"" env:"CLOAKROOM_FROM" placeholder:"URL" help:"The other broker's AMQP URL."`
	FromCA string `name:"from-tls-ca" placeholder:"FILE" help:"Certificates to trust for that URL."`
	To     name   `placeholder:"QUEUE" help:"The queue here, if its name differs. It is made if it is missing."`
	Count  count  `short:"n" xor:"end" placeholder:"N" help:"Move no more than this many."`
	Follow bool   `xor:"end" help:"Stay as a consumer, and move what arrives until interrupted."`
}

func (m *move) Run(ctx context.Context, env *cli.Env, here *remote.Broker) error {
	there, err := remote.Parse(m.From, m.FromCA)
	if err != nil {
		return cli.Exitf(cli.Usage, "--from: %w", err)
	}
	there.Timeout = here.Timeout
	m.To = cmp.Or(m.To, m.Queue)
	if m.To == m.Queue && there.VHost == here.VHost && sameAddress(there.Address, here.Address) {
		return cli.Exitf(cli.Usage, "--from and --url name the same queue: give --to, or another broker")
	}
	source := &drain.Source{Queue: string(m.Queue), Link: rand.Text(), Limit: cmp.Or(int64(m.Count), math.MaxInt64)}
	source.Conn, err = drain.Dial(ctx, there)
	if err != nil {
		return err
	}
	target := &drain.Target{Queue: string(m.To), OnRefused: func(id string, reason error) {
		env.Warn("the message with the id %q stays at the source: %v", id, reason)
	}}
	source.Sink = target
	err = m.transfer(ctx, env, here, source, target)
	if closeErr := source.Close(); closeErr != nil && source.Acked > 0 {
		err = errors.Join(err, fmt.Errorf("the last messages may be on both brokers: %w", closeErr))
	}

	if target.Renamed() > 0 {
		env.Warn("in %s another user's user-id became the header %s; a login with the tag impersonator keeps it",
			counted(target.Renamed(), "message"), ferry.HeaderMovedUser)
	}
	if err == nil && target.Refused > 0 {
		err = cli.Exitf(cli.Rejected, "%s could not be stored here", counted(target.Refused, "message"))
	}
	if err != nil && source.Taken > 0 {
		return fmt.Errorf("%w\n%s had been moved; the rest is still at the source", err, counted(source.Acked, "message"))
	}
	if err != nil {
		return err
	}
	return report(env, source.Acked, "Moved %s to queue %q.", counted(source.Acked, "message"), m.To)
}

func (m *move) transfer(ctx context.Context, env *cli.Env, here *remote.Broker, source *drain.Source, target *drain.Target) error {
	// A misspelt name must not leave a new queue here.
	if _, err := source.Conn.Count(ctx, source.Queue); err != nil {
		return err
	}
	conn, err := drain.Dial(ctx, here)
	if err != nil {
		return err
	}
	defer conn.Close()
	created, err := target.Open(ctx, conn)
	if err != nil {
		return err
	}
	defer target.Close()
	if created {
		env.Warn("queue %q did not exist here, and was made with no arguments", m.To)
	}
	progress := env.Progress("moving", -1)
	defer progress.Close()
	target.Progress = progress
	switch {
	case m.Follow:
		return untilInterrupted(source.Follow(ctx, func() field.Table { return nil }))
	case m.Count > 0:
		return source.Fetch(ctx, 0)
	}
	return source.Drain(ctx)
}

func sameAddress(a, b string) bool {
	first, errFirst := net.ResolveTCPAddr("tcp", a)
	second, errSecond := net.ResolveTCPAddr("tcp", b)
	return errFirst == nil && errSecond == nil && first.String() == second.String()
}

// untilInterrupted is for commands whose normal end is a signal.
func untilInterrupted(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
