package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

type definitions struct {
	Export exportDefinitions `cmd:"" help:"Write users, virtual hosts, policies, exchanges, queues, bindings and schedules as JSON."`
	Import importDefinitions `cmd:"" help:"Read such a file, or RabbitMQ's, whole or not at all."`
}

// A reach is the flag that narrows definitions, which otherwise span the broker.
type reach struct {
	OneVHost bool `name:"one-vhost" help:"The file is of the virtual host alone: it names none, and has no users."`
}

// route refuses a typed --vhost that would have no effect.
func (r reach) route(b *remote.Broker, parsed *kong.Context) (string, error) {
	if !r.OneVHost && slices.ContainsFunc(parsed.Path, func(step *kong.Path) bool { return step.Flag != nil && step.Flag.Name == "vhost" }) {
		return "", cli.Exitf(cli.Usage, "definitions span all virtual hosts: add --one-vhost to keep to %q, or leave out --vhost", b.VHost)
	}
	return scope{All: !r.OneVHost}.route(b, "definitions"), nil
}

type exportDefinitions struct {
	File string `arg:"" optional:"" help:"Without it, standard output is written."`
	reach
}

func (c *exportDefinitions) Run(ctx context.Context, env *cli.Env, b *remote.Broker, parsed *kong.Context) error {
	path, err := c.route(b, parsed)
	if err != nil {
		return err
	}
	var all json.RawMessage
	if err := b.Get(ctx, path, &all); err != nil {
		return err
	}
	if c.File == "" || c.File == "-" {
		return env.PrintJSON(all)
	}
	// Others may not read it, since it holds password hashes.
	err = cli.WriteFile(c.File, 0o600, func(w io.Writer) error { return cli.WriteJSON(w, all) })
	return done(env, err, "Exported the definitions to %s.", c.File)
}

type importDefinitions struct {
	File            string `arg:"" optional:"" help:"Without it, standard input is read."`
	DryRun          bool   `help:"Check the file and say what it would do, but change nothing."`
	SkipUnsupported bool   `help:"Leave out what this broker does not have, and import the rest."`
	reach
}

func (c *importDefinitions) Run(ctx context.Context, env *cli.Env, b *remote.Broker, parsed *kong.Context) error {
	path, err := c.route(b, parsed)
	if err != nil {
		return err
	}
	file, _, err := env.Open(c.File)
	if err != nil {
		return err
	}
	defer file.Close()
	answer, err := c.send(ctx, b, path, file)
	if err != nil {
		return fmt.Errorf("%s: %w", cmp.Or(c.File, "standard input"), err)
	}
	for _, skipped := range answer.Skipped {
		env.Warn("skipped %s", skipped)
	}
	for _, warning := range answer.Warnings {
		env.Warn("%s", warning)
	}
	for _, change := range answer.Changes {
		if !change.Created {
			env.Warn("it changes the %s: %s", nameOf(change), strings.Join(change.Details, "; "))
		}
	}
	for _, caution := range answer.Cautions {
		env.Warn("%s", caution)
	}
	warnOfLosses(env, answer.Losses)
	t := cli.NewTable("KIND", "CREATED", "UPDATED", "UNCHANGED")
	for _, kind := range []string{"users", "vhosts", "permissions", "topic_permissions", "policies", "exchanges", "queues", "bindings", "schedules", "parameters"} {
		t.Add(kind, answer.Created[kind], answer.Updated[kind], answer.Unchanged[kind])
	}
	if c.DryRun {
		defer env.Done("This was a dry run: nothing was changed.")
	}
	return env.Print(answer, t)
}

func nameOf(change view.ImportChange) string {
	if change.VHost == "" {
		return fmt.Sprintf("%s %q", change.Kind, change.Name)
	}
	return fmt.Sprintf("%s %q in vhost %q", change.Kind, change.Name, change.VHost)
}

func (c *importDefinitions) send(ctx context.Context, b *remote.Broker, path string, file io.Reader) (answer view.ImportReport, err error) {
	text, err := cli.ReadText(file, cli.MaxDefinitions)
	if err != nil {
		return answer, cli.Exit(cli.Usage, err)
	}
	query := fmt.Sprintf("?report=true&dry_run=%t&skip_unsupported=%t", c.DryRun, c.SkipUnsupported)
	err = b.Upload(ctx, path+query, rest.JSON(text), &answer)
	return answer, err
}
