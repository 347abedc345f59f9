package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/remote"
	"github.com/cloakroom-mq/cloakroom/internal/rest"
)

// A listing prints a list as rabbitmqctl does: the columns that are asked for, divided by tabs.
type listing struct {
	path     string
	item     reflect.Type // each of its JSON keys is a column
	defaults string
	// sources gives the columns that the JSON calls otherwise: a key, "key.key", or "=" and a constant.
	sources map[string]string
}

type formatter struct {
	Formatter string `enum:"table,json" default:"table" help:"One of ${enum}."`
}

// An item is one object of a list.
type item map[string]json.RawMessage

func (l listing) print(ctx context.Context, env *cli.Env, b *remote.Broker, subject string, typed []string, f formatter) error {
	columns, err := l.columns(typed)
	if err != nil {
		return err
	}
	segments := strings.Split(l.path, "/")
	if i := slices.Index(segments, "%s"); i >= 0 {
		segments[i] = subject
	}
	var items []item
	if err := b.Get(ctx, rest.Path(segments...), &items); err != nil {
		return err
	}
	for i, whole := range items {
		items[i] = make(item)
		for _, column := range columns {
			items[i][column] = whole.get(cmp.Or(l.sources[column], column))
		}
	}
	return printItems(env, items, columns, f)
}

func printItems(env *cli.Env, items []item, columns []string, f formatter) error {
	if env.JSON || f.Formatter == "json" {
		return env.PrintJSON(items)
	}
	var text strings.Builder
	if !env.Silent && len(items) > 0 {
		fmt.Fprintln(&text, strings.Join(columns, "\t"))
	}
	for _, row := range items {
		cells := make([]string, len(columns))
		for i, column := range columns {
			cells[i] = cli.Escape(cell(row[column]))
		}
		fmt.Fprintln(&text, strings.Join(cells, "\t"))
	}
	_, err := io.WriteString(env.Stdout, text.String())
	return err
}

// columns takes names divided by spaces or by commas.
func (l listing) columns(typed []string) ([]string, error) {
	known := slices.Collect(maps.Keys(l.sources))
	for _, f := range reflect.VisibleFields(l.item) {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" {
			known = append(known, key)
		}
	}
	slices.Sort(known)
	columns := strings.Fields(cmp.Or(strings.ReplaceAll(strings.Join(typed, " "), ",", " "), l.defaults))
	for _, column := range columns {
		if !slices.Contains(known, column) {
			return nil, cli.Exitf(cli.Usage, "unknown column %q: want any of %s", column, strings.Join(known, ", "))
		}
	}
	return columns, nil
}

func (it item) get(source string) json.RawMessage {
	if constant, ok := strings.CutPrefix(source, "="); ok {
		return json.RawMessage(strconv.Quote(constant))
	}
	key, inner, nested := strings.Cut(source, ".")
	var object item
	if nested && json.Unmarshal(it[key], &object) == nil {
		return object[inner]
	}
	return it[key]
}

// cell shows text as it is, an array of text as "[a, b]", nothing for null, and all else as JSON.
func cell(value json.RawMessage) string {
	var text string
	var texts []string
	switch {
	case value == nil || json.Unmarshal(value, &text) == nil:
		return text
	case json.Unmarshal(value, &texts) == nil:
		return "[" + strings.Join(texts, ", ") + "]"
	}
	return string(value)
}

func quoted(text string) json.RawMessage {
	value, _ := json.Marshal(text) // a string cannot fail
	return value
}
