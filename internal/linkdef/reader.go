package linkdef

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

const (
	maxName = 255
	maxURIs = 16

	defaultPrefetch     = 1000
	defaultLongestPause = 5 * time.Second
)

// A reader takes the keys out of a JSON object, and notes the first fault.
type reader struct {
	table    field.Table
	taken    []string
	warnings []string
	err      error
}

func newReader(value field.Value) *reader {
	table, ok := value.Table()
	r := &reader{table: table}
	if !ok {
		r.err = errors.New("want an object")
	}
	return r
}

func (r *reader) fail(key, want string) {
	r.err = cmp.Or(r.err, fmt.Errorf("%s: want %s", key, want))
}

// get returns the value of the first of the keys that is there. The others are its older names.
func (r *reader) get(keys ...string) (string, field.Value, bool) {
	r.taken = append(r.taken, keys...)
	for _, key := range keys {
		if v, ok := r.table.Get(key); ok && v.Type != field.TypeVoid {
			return key, v, true
		}
	}
	return keys[0], field.Value{}, false
}

// name returns nil for a key that is absent.
func (r *reader) name(key string) *string {
	_, v, given := r.get(key)
	if !given {
		return nil
	}
	text, ok := v.Text()
	if !ok || len(text) > maxName {
		r.fail(key, fmt.Sprintf("a text of up to %d bytes", maxName))
	}
	return &text
}

func (r *reader) text(key string) string { return *cmp.Or(r.name(key), new(string)) }

// choice returns the first of the choices for a key that is absent.
func (r *reader) choice(key string, choices ...string) string {
	text := cmp.Or(r.text(key), choices[0])
	if !slices.Contains(choices, text) {
		r.fail(key, "one of "+strings.Join(choices, ", "))
	}
	return text
}

func (r *reader) number(absent, least int64, keys ...string) int64 {
	key, v, given := r.get(keys...)
	if !given {
		return absent
	}
	n, ok := message.Number(v)
	if !ok || n < least {
		r.fail(key, fmt.Sprintf("a whole number from %d on", least))
	}
	return n
}

func (r *reader) flag(keys ...string) bool {
	key, v, given := r.get(keys...)
	set, ok := message.Flag(v)
	if given && !ok {
		r.fail(key, "true or false")
	}
	return set
}

func (r *reader) object(keys ...string) field.Table {
	key, v, given := r.get(keys...)
	table, ok := v.Table()
	if items, isArray := v.Array(); given && !ok && (!isArray || len(items) > 0) { // RabbitMQ exports an empty one as []
		r.fail(key, "an object")
	}
	return table
}

func (r *reader) uris(key string) (uris []URI) {
	_, v, _ := r.get(key)
	items, isArray := v.Array()
	if !isArray {
		items = []field.Value{v}
	}
	if len(items) == 0 || len(items) > maxURIs {
		r.fail(key, fmt.Sprintf("1 to %d URIs", maxURIs))
	}
	for _, item := range items {
		text, _ := item.Text()
		uri, err := ParseURI(text)
		if err != nil {
			r.err = cmp.Or(r.err, fmt.Errorf("%s: %w", key, err))
		}
		uris = append(uris, uri)
	}
	return uris
}

// Pace is what shovels and upstreams share.
type Pace struct {
	Prefetch int
	// LongestPause bounds the wait between two attempts.
	LongestPause time.Duration
}

func (r *reader) pace(prefetchKeys ...string) Pace {
	const day = 24 * 60 * 60
	if r.choice("ack-mode", "on-confirm", "on-publish", "no-ack") != "on-confirm" {
		r.warnings = append(r.warnings, "ack-mode has no effect: a message is always acknowledged after its confirm")
	}
	return Pace{
		Prefetch:     int(min(cmp.Or(r.number(0, 0, prefetchKeys...), defaultPrefetch), 1<<16)),
		LongestPause: cmp.Or(time.Duration(min(r.number(0, 0, "reconnect-delay"), day))*time.Second, defaultLongestPause),
	}
}

// finish refuses the keys that no one has asked for, apart from the idle ones. A misspelt key would send messages elsewhere.
func (r *reader) finish(idle ...string) ([]string, error) {
	for key := range r.table.All() {
		if !slices.Contains(r.taken, string(key)) && !slices.Contains(idle, string(key)) {
			r.err = cmp.Or(r.err, fmt.Errorf("%.60q is an unknown key: correct it, or take it out", Hide(string(key))))
		}
	}
	return r.warnings, r.err
}
