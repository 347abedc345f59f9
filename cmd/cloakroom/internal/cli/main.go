package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"github.com/cloakroom-mq/cloakroom/internal/linkdef"
)

// A Grammar points to a struct in kong's notation that embeds [Env].
type Grammar interface{ env() *Env }

func (e *Env) env() *Env { return e }

// Main parses the process's arguments, runs the chosen command and returns the exit status. The
// command's Run method may take a context.Context, which ends at SIGINT or SIGTERM, the *Env, and
// whatever the grammar provides.
func Main(grammar Grammar) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal kills a command that is slow to stop.

	env := grammar.env()
	env.Stdin, env.Stdout, env.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := run(ctx, grammar, os.Args[1:])
	if err == nil {
		return int(OK)
	}
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		err = Exitf(Interrupted, "%s", strings.ReplaceAll(err.Error(), context.Canceled.Error(), "interrupted"))
	}
	env.fail(err)
	return int(CodeOf(err))
}

func run(ctx context.Context, grammar Grammar, args []string) error {
	parser, err := kong.New(grammar,
		kong.Name("cloakroom"),
		kong.Description("A message broker for AMQP 0-9-1, and the commands that manage it. "+
			"The common verbs of rabbitmqctl, such as list_queues, add_user and set_policy, work too."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, FlagsLast: true, WrapUpperBound: 110}),
		kong.WithHyphenPrefixedParameters(true), // for --priority -1
		kong.KindMapper(reflect.Uint8, decimal{}), kong.KindMapper(reflect.Uint32, decimal{}), kong.KindMapper(reflect.Uint64, decimal{}),
		kong.KindMapper(reflect.Int, decimal{}), kong.KindMapper(reflect.Int64, decimal{}),
		kong.NamedMapper("seconds", kong.MapperFunc(durationOrSeconds)),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(grammar.env()),
	)
	if err != nil {
		return err
	}
	kongplete.Complete(parser)
	if len(args) == 0 || args[0] == "help" {
		args = append(args[min(1, len(args)):], "--help")
	}
	// kong would replace the bad bytes without a word.
	if i := slices.IndexFunc(args, func(arg string) bool { return !utf8.ValidString(arg) }); i >= 0 {
		return Exitf(Usage, "argument %d is not UTF-8: other bytes can come only from a file or a pipe", i+1)
	}
	parsed, err := parser.Parse(args)
	if wrong, ok := errors.AsType[*kong.ParseError](err); ok {
		// It quotes the argument, which may be a URL or a part of a link's JSON.
		return Exitf(Usage, "%s (see `%s --help`)", linkdef.Hide(err.Error()), strings.TrimSpace("cloakroom "+commandPath(wrong.Context)))
	}
	if err != nil {
		return err
	}
	return parsed.Run()
}

func commandPath(parsed *kong.Context) string {
	var names []string
	for _, step := range parsed.Path {
		if step.Command != nil {
			names = append(names, step.Command.Name)
		}
	}
	return strings.Join(names, " ")
}
