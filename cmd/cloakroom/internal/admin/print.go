package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// A scope is the flag of a list that can span virtual hosts.
type scope struct {
	All bool `short:"A" name:"all-vhosts" help:"Look in every virtual host."`
}

func (s scope) route(b *remote.Broker, kind string) string {
	if s.All {
		return rest.Path(kind)
	}
	return route(b, kind)
}

// nested is route for the lists that RabbitMQ keeps under a virtual host's own path.
func (s scope) nested(b *remote.Broker, kind string) string {
	if s.All {
		return rest.Path(kind)
	}
	return route(b, "vhosts", name(kind))
}

// cells puts the virtual host's cell before the others, if the list spans several.
func (s scope) cells(vhost string, others ...any) []any {
	if s.All {
		return append([]any{vhost}, others...)
	}
	return others
}

func (s scope) heading(columns string) string {
	if s.All {
		return "VHOST " + columns
	}
	return columns
}

// list prints the array at path. Spaces divide the columns' names.
func list[T any](ctx context.Context, env *cli.Env, b *remote.Broker, path, columns string, row func(T) []any) error {
	var items []T
	if err := b.Get(ctx, path, &items); err != nil {
		return err
	}
	return printList(env, items, columns, row)
}

func printList[T any](env *cli.Env, items []T, columns string, row func(T) []any) error {
	t := cli.NewTable(strings.Fields(columns)...)
	for _, item := range items {
		t.Add(row(item)...)
	}
	return env.Print(append([]T{}, items...), t)
}

// done says what was done, unless err is set.
func done(env *cli.Env, err error, format string, args ...any) error {
	if err == nil {
		env.Done(format, args...)
	}
	return err
}

// report is done for a command that counts: with --json, it prints the count.
func report(env *cli.Env, n int64, format string, args ...any) error {
	if env.JSON {
		return env.PrintJSON(view.Count{Count: n})
	}
	env.Done(format, args...)
	return nil
}

// counted returns "1 message" or "2 messages".
func counted[N int | int64](n N, noun string) string { return english.Plural(int(n), noun, "") }

// moment shows Unix milliseconds in the local time zone, and 0 as nothing.
func moment(millis int64) string {
	if millis == 0 {
		return ""
	}
	return time.UnixMilli(millis).Format(time.RFC3339)
}

// showTable shows arguments or a definition as JSON, and none as nothing.
func showTable(t field.Table) string {
	if len(t) == 0 {
		return ""
	}
	return field.Nested(t).String()
}

// showCounts returns "2 expired, 1 purged".
func showCounts[N int | int64](counts map[string]N) string {
	var parts []string
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		if counts[what] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[what], what))
		}
	}
	return strings.Join(parts, ", ")
}

func showDepth(d view.Depth) string {
	return fmt.Sprintf("%d: %d ready, %d unacked, %d deferred", d.Stored(), d.MessagesReady, d.MessagesUnacknowledged, d.MessagesDeferred)
}

// flags returns the names that are set.
func flags(set map[string]bool) string {
	maps.DeleteFunc(set, func(_ string, on bool) bool { return !on })
	return strings.Join(slices.Sorted(maps.Keys(set)), ",")
}
