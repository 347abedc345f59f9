package linkdef

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// The components of parameters.
const (
	ComponentShovel      = "shovel"
	ComponentUpstream    = UpstreamKey
	ComponentUpstreamSet = UpstreamSetKey
)

// maxValueBytes bounds a parameter as JSON.
const maxValueBytes = 32 << 10

// Components returns those that there are.
func Components() []string { return []string{ComponentShovel, ComponentUpstream, ComponentUpstreamSet} }

// IsComponent reports whether name is one of them.
func IsComponent(name string) bool { return slices.Contains(Components(), name) }

// Check returns a parameter's value as it is stored, and a warning for each key that will have no effect.
func Check(component, name string, value field.Value) (stored string, warnings []string, err error) {
	switch {
	case component == ComponentShovel:
		_, warnings, err = ReadShovel(value)
	case component == ComponentUpstream:
		_, warnings, err = ReadUpstream(value)
	case name == AllUpstreams:
		err = errors.New("the set 'all' has every upstream, and cannot be defined")
	default:
		_, warnings, err = ReadSet(value)
	}
	if err != nil {
		return "", nil, err
	}
	text, err := value.MarshalJSON()
	if len(text) > maxValueBytes {
		return "", nil, fmt.Errorf("it takes %d bytes, and the limit is %d", len(text), maxValueBytes)
	}
	return string(text), warnings, err
}

// Value is the reverse of Check.
func Value(stored string) (value field.Value) {
	_ = value.UnmarshalJSON([]byte(stored)) // Check has written it
	return value
}

// Shown returns a stored value without its passwords.
func Shown(stored string) field.Value { return mapTexts(Value(stored), Hide) }

// ErrHiddenPassword refuses a URI that was copied from a listing.
var ErrHiddenPassword = errors.New("a URI has " + hidden + " for its password, as listings show it: give the password itself")

// Unhide lets a value that was shown be set again. Each URI that is as one of the earlier value was shown gets its password back.
// earlier is "" if there is none.
func Unhide(stored, earlier string) (_ string, err error) {
	if !strings.Contains(stored, hidden) {
		return stored, nil
	}
	originals := map[string]string{}
	mapTexts(Value(earlier), func(text string) string {
		originals[Hide(text)] = text
		return text
	})
	text, _ := mapTexts(Value(stored), func(text string) string {
		if Hide(text) != text || !strings.Contains(text, ":"+hidden+"@") {
			return text
		}
		if originals[text] == "" {
			err = ErrHiddenPassword
		}
		return originals[text]
	}).MarshalJSON() // it was JSON a moment ago
	return string(text), err
}

func mapTexts(v field.Value, change func(string) string) field.Value {
	if table, ok := v.Table(); ok {
		changed := field.Table{}
		for key, item := range table.All() {
			changed = changed.Append(string(key), mapTexts(item, change))
		}
		return field.Nested(changed)
	}
	if items, ok := v.Array(); ok {
		for i := range items {
			items[i] = mapTexts(items[i], change)
		}
		return field.Array(items...)
	}
	if text, ok := v.Text(); ok {
		return field.String(change(text))
	}
	return v
}
