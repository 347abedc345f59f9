package jsonform

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// Decode reads text over the values that into has, and ignores keys that it does not know. A field with the
// tag `form:"required"` must be present, and one with `form:"unread"` is only for output. A blank field
// with the tag `ignore:"a,b"` lists keys that are known and unused.
func Decode[T any](text []byte, into *T) error { return decode(text, into, nil) }

// DecodeFile is Decode for a text that people write by hand. It refuses a key that looks like a known one
// misspelt, and returns the other keys that it has passed over.
func DecodeFile[T any](text []byte, into *T) (passed Passed, err error) {
	err = decode(text, into, &passed)
	return passed, err
}

// A Defaulter is given its defaults before its keys are read. That serves the elements of an array.
type Defaulter interface{ SetDefaults() }

func decode[T any](text []byte, into *T, passed *Passed) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil || !utf8.Valid(text) {
		return errors.New("the text is not UTF-8: save it in that encoding")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &skipped{})); ok {
		before := text[:max(0, syntax.Offset-1)]
		column := utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1
		return fmt.Errorf("line %d, column %d: this is not JSON: %w", bytes.Count(before, []byte("\n"))+1, column, syntax)
	}
	d := decoder{json.NewDecoder(bytes.NewReader(text)), text, passed}
	return d.value(reflect.ValueOf(into).Elem(), "")
}

// OneOf describes a choice of words.
func OneOf[T ~string](choices []T) string {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	return "one of " + strings.Join(words, ", ")
}

type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// A decoder reads text that is known to be valid, so its tokens cannot fail.
type decoder struct {
	*json.Decoder
	text   []byte
	passed *Passed // nil unless the text is a file
}

// peek returns the first byte of the next value.
func (d decoder) peek() byte { return bytes.TrimLeft(d.text[d.InputOffset():], " \t\r\n:,")[0] }

func (d decoder) value(into reflect.Value, at string) error {
	_, custom := into.Addr().Interface().(json.Unmarshaler)
	switch first := d.peek(); {
	case first == 'n' && at != "":
		return d.Decode(&skipped{})
	case into.Kind() == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return d.value(into.Elem(), at)
	case !custom && into.Kind() == reflect.Struct && first == '{':
		return d.object(into, at)
	case !custom && into.Kind() == reflect.Slice && first == '[':
		return d.array(into, at)
	}
	var raw json.RawMessage
	_ = d.Decode(&raw)
	if into.Kind() == reflect.Struct && at != "" && string(raw) == "[]" { // how Erlang writes an empty object
		return nil
	}
	value := raw
	if raw[0] == '"' && (into.Kind() == reflect.Bool || into.CanInt() || into.CanUint()) {
		value = raw[1 : len(raw)-1]
	}
	if into.CanInt() || into.CanUint() {
		value = bytes.TrimSuffix(value, []byte(".0")) // as tools with one type of number write it
	}
	err := json.Unmarshal(value, into.Addr().Interface())
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return fmt.Errorf("%s: %s", at, refused.Text)
	}
	if err != nil || string(value) == "null" {
		return fmt.Errorf("%s: want %s, not %.60s", cmp.Or(at, "the whole text"), form(into), bytes.Join(bytes.Fields(raw), []byte(" ")))
	}
	return nil
}

func form(v reflect.Value) string {
	switch {
	case v.Kind() == reflect.Bool:
		return "true or false"
	case v.Kind() == reflect.String:
		return "a string"
	case v.Kind() == reflect.Slice:
		return "an array"
	case v.CanUint():
		return fmt.Sprintf("a whole number from 0 to %d", ^uint64(0)>>(64-v.Type().Bits()))
	case v.CanInt():
		return "a whole number"
	}
	return "an object"
}

func (d decoder) array(into reflect.Value, at string) error {
	_, _ = d.Token()
	into.Set(reflect.MakeSlice(into.Type(), 0, 0))
	for i := 0; d.More(); i++ {
		into.Grow(1)
		into.SetLen(i + 1)
		place := at + "[" + strconv.Itoa(i) + "]"
		if d.peek() == 'n' {
			return fmt.Errorf("%s: want %s, not null", place, form(into.Index(i)))
		}
		if err := d.value(into.Index(i), place); err != nil {
			return err
		}
	}
	_, _ = d.Token()
	return nil
}

func (d decoder) object(into reflect.Value, at string) error {
	if defaulter, ok := into.Addr().Interface().(Defaulter); ok {
		defaulter.SetDefaults()
	}
	shape, given := shapeOf(into.Type()), map[string][]byte{}
	place := func(key string) string { return strings.TrimPrefix(at+"."+key, ".") }
	_, _ = d.Token()
	for d.More() {
		token, _ := d.Token()
		key, _ := token.(string)
		index, known := shape.fields[key]
		first, twice := given[key]
		start := d.InputOffset()
		var err error
		switch {
		case !known && d.passed != nil:
			_ = d.Decode(&skipped{})
			err = d.passed.unknown(place(key), key, shape)
		case index == nil:
			_ = d.Decode(&skipped{})
		case twice && d.passed == nil:
			err = fmt.Errorf("%s is given twice", place(key))
		case twice:
			_ = d.Decode(&skipped{})
			if !bytes.Equal(first, d.since(start)) {
				d.passed.Repeated = append(d.passed.Repeated, place(key))
			}
		default:
			err = d.value(into.FieldByIndex(index), place(key))
			given[key] = d.since(start)
		}
		if err != nil {
			return err
		}
	}
	_, _ = d.Token()
	if i := slices.IndexFunc(shape.required, func(key string) bool { return given[key] == nil || given[key][0] == 'n' }); i >= 0 {
		return fmt.Errorf("%s is missing", place(shape.required[i]))
	}
	return nil
}

// since returns the text of the value that has been read since its key ended.
func (d decoder) since(keyEnd int64) []byte {
	return bytes.TrimLeft(d.text[keyEnd:d.InputOffset()], " \t\r\n:")
}

// A shape is a struct's keys. Those that are ignored have no index.
type shape struct {
	fields         map[string][]int
	keys, required []string
}

var shapes sync.Map // of *shape by reflect.Type

func shapeOf(t reflect.Type) *shape {
	if known, ok := shapes.Load(t); ok {
		return known.(*shape)
	}
	s := &shape{fields: map[string][]int{}}
	for _, f := range reflect.VisibleFields(t) {
		for key := range strings.FieldsFuncSeq(f.Tag.Get("ignore"), func(r rune) bool { return r == ',' }) {
			s.fields[key] = nil
		}
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case key == "" || key == "-":
		case f.Tag.Get("form") == "unread":
			s.fields[key] = nil
		default:
			s.fields[key], s.keys = f.Index, append(s.keys, key)
		}
		if f.Tag.Get("form") == "required" {
			s.required = append(s.required, key)
		}
	}
	shapes.Store(t, s)
	return s
}

// Field returns the path of indexes to the field of a struct that has the JSON key, or nil.
func Field(t reflect.Type, key string) []int { return shapeOf(t).fields[key] }
