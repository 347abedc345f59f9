package api

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/jsonform"
)

// inputs are what a route that changes something takes beside its path. All else is refused before
// its handler runs: a filter that is misspelt or empty would be passed over, and the request would
// hit more than was meant.
type inputs struct {
	// In the query, each needs a value. Only flags may come bare, and only lists more than once.
	params, flags, lists []string
	// In the body, filters must not be empty, and keys may hold anything.
	filters, keys []string
	// anyBody leaves the body to the handler. It is for one that describes a thing, and picks none.
	anyBody bool
}

var (
	filterParams = []string{"message_id", "correlation_id", "type"}
	filterLists  = []string{"app_specific", "header"}
	queueParams  = append([]string{"state", "through"}, filterParams...)
	importInputs = inputs{flags: []string{"dry_run", "skip_unsupported", "report"}, anyBody: true}
	// echoed are the keys with which RabbitMQ's tools repeat the path in the body of a DELETE.
	echoed = []string{
		"vhost", "name", "mode", "username", "user", "component", "reason",
		"source", "destination", "destination_type", "properties_key", "routing_key", "arguments",
	}
)

// routeInputs has the routes that differ from what inputsOf gives the rest.
var routeInputs = map[string]inputs{
	"POST /api/queues/{vhost}/{queue}/messages/delete":  {params: queueParams, lists: filterLists, filters: []string{"refs", "all"}},
	"POST /api/queues/{vhost}/{queue}/redrive":          {params: queueParams, lists: filterLists, filters: []string{"refs", "all", "to"}},
	"POST /api/queues/{vhost}/{queue}/reschedule":       {params: queueParams, lists: filterLists, filters: []string{"refs", "all", "due_at"}},
	"POST /api/queues/{vhost}/{queue}/pause":            {},
	"POST /api/queues/{vhost}/{queue}/resume":           {},
	"DELETE /api/queues/{vhost}/{queue}/messages/{ref}": {},
	"DELETE /api/queues/{vhost}/{queue}/contents":       {keys: []string{"vhost", "name", "mode"}},
	"DELETE /api/queues/{vhost}/{queue}":                {flags: []string{"if-empty", "if-unused"}, keys: []string{"vhost", "name", "mode"}},
	"POST /api/queues/{vhost}/{queue}/get": {
		keys: []string{"count", "ackmode", "encoding", "truncate", "vhost", "name", "queue", "requeue", "payload_file"},
	},

	"POST /api/parameters/{component}/{vhost}/{name}/pause":  {},
	"POST /api/parameters/{component}/{vhost}/{name}/resume": {},
	"POST /api/links/{vhost}/{name}/restart":                 {},

	"POST /api/journals/{vhost}/{queue}/replay": {
		params: append([]string{"from"}, filterParams...), lists: filterLists, filters: []string{"lookup_ids", "all", "to"},
	},
	"DELETE /api/journals/{vhost}/{queue}":                  {},
	"DELETE /api/journals/{vhost}/{queue}/cursors/{cursor}": {},

	"DELETE /api/exchanges/{vhost}/{exchange}":                {flags: []string{"if-unused"}, keys: echoed},
	"DELETE /api/topic-permissions/{vhost}/{user}/{exchange}": {keys: append([]string{"exchange"}, echoed...)},

	"PUT /api/policies/{vhost}/{name}":          {keys: []string{"pattern", "apply-to", "priority", "definition", "vhost", "name", "component"}},
	"PUT /api/operator-policies/{vhost}/{name}": {keys: []string{"pattern", "apply-to", "priority", "definition", "vhost", "name", "component"}},
	"DELETE /api/vhosts/{vhost}/uploads":        {},
	"DELETE /api/connections/username/{user}":   {keys: []string{"reason", "username", "user"}},
	"POST /api/schedules/{vhost}/{name}/pause":  {},
	"POST /api/schedules/{vhost}/{name}/resume": {},
	"POST /api/users/bulk-delete":               {filters: []string{"users"}},
	"POST /api/definitions":                     importInputs,
	"POST /api/definitions/{vhost}":             importInputs,
	"POST /api/blobs/{vhost}":                   {params: []string{"ttl", "ttl-from"}, anyBody: true},
}

// inputsOf gives a route no query, unless routeInputs does.
func inputsOf(pattern string) inputs {
	if listed, ok := routeInputs[pattern]; ok {
		return listed
	}
	if strings.HasPrefix(pattern, http.MethodDelete) {
		return inputs{keys: echoed}
	}
	return inputs{anyBody: true}
}

// changes reports whether the request's method may change something.
func (c *Call) changes() bool {
	return c.Request.Method != http.MethodGet && c.Request.Method != http.MethodHead
}

func (in inputs) check(c *Call) error {
	if err := in.checkQuery(c); err != nil || in.anyBody {
		return err
	}
	return in.checkBody(c)
}

func (in inputs) checkQuery(c *Call) error {
	query := c.query()
	if c.malformed != nil {
		return c.malformed
	}
	known := slices.Concat(in.params, in.flags, in.lists)
	// The parsed query does not tell "flag" from "flag=".
	for pair := range strings.FieldsFuncSeq(c.Request.URL.RawQuery, func(r rune) bool { return r == '&' }) {
		name, value, valued := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name) // the whole has parsed
		switch {
		case !slices.Contains(known, name):
			return badRequest("%.60q is unknown in the query: want %s", name, oneOrNone(known))
		case value == "" && (valued || !slices.Contains(in.flags, name)):
			return badRequest("the query's %s is empty: give it a value, or leave it out", name)
		case len(query[name]) > 1 && !slices.Contains(in.lists, name):
			return badRequest("the query has %s more than once", name)
		}
	}
	return nil
}

// checkBody leaves the body for the handler to read again.
func (in inputs) checkBody(c *Call) error {
	text, err := c.body(maxBody)
	if err != nil {
		return err
	}
	c.Request.Body = io.NopCloser(bytes.NewReader(text))
	if trimmed := string(bytes.TrimSpace(text)); trimmed == "" || trimmed == "null" {
		return nil
	}
	var given map[string]json.RawMessage
	if err := jsonform.Decode(text, &given); err != nil {
		return invalid(err)
	}
	known := slices.Concat(in.filters, in.keys)
	for _, key := range slices.Sorted(maps.Keys(given)) {
		switch {
		case !slices.Contains(known, key):
			return badRequest("%.60q is an unknown key in the body: want %s", key, oneOrNone(known))
		case slices.Contains(in.filters, key) && isEmpty(given[key]):
			return badRequest("the body's %s is empty: give it a value, or leave it out", key)
		}
	}
	return nil
}

func isEmpty(value json.RawMessage) bool {
	var compact bytes.Buffer
	_ = json.Compact(&compact, value) // it has parsed
	return slices.Contains([]string{"null", `""`, "[]"}, compact.String())
}

func oneOrNone(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return jsonform.OneOf(names)
}
