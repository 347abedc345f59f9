package client

import (
	"context"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// appendMap appends a user's headers or arguments, in the order of their names.
func appendMap(t field.Table, values map[string]any, depth int) (field.Table, error) {
	if len(values) == 0 {
		return t, nil
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err := checkNames("name", name); err != nil {
			return nil, err
		}
		v, err := fieldValue(name, values[name], depth)
		if err != nil {
			return nil, err
		}
		t = t.Append(name, v)
	}
	return t, nil
}

func fieldValue(name string, value any, depth int) (field.Value, error) {
	switch value := value.(type) {
	case nil:
		return field.Void(), nil
	case []byte:
		return field.Bytes(value), nil
	case time.Time:
		return field.Timestamp(value), nil
	case time.Duration: // as every AMQP argument has it
		return field.Int64(value.Milliseconds()), nil
	}
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.String:
		return field.String(v.String()), nil
	case v.Kind() == reflect.Bool:
		return field.Bool(v.Bool()), nil
	case v.CanInt():
		return field.Int64(v.Int()), nil
	case v.CanUint() && v.Uint() <= math.MaxInt64:
		return field.Int64(int64(v.Uint())), nil
	case v.CanFloat():
		return field.Float64(v.Float()), nil
	case v.Kind() == reflect.Slice, v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		return containerValue(name, v, depth+1)
	}
	return field.Value{}, invalid("AMQP cannot carry the %T in %q: use a string, a number up to int64, a bool, a time, a slice or a map", value, name)
}

func containerValue(name string, v reflect.Value, depth int) (_ field.Value, err error) {
	if depth > field.MaxDepth {
		return field.Value{}, invalid("%q nests more than %d deep", name, field.MaxDepth)
	}
	if v.Kind() == reflect.Map {
		entries := make(map[string]any, v.Len())
		for key, value := range v.Seq2() {
			entries[key.String()] = value.Interface()
		}
		t, err := appendMap(nil, entries, depth)
		return field.Nested(t), err
	}
	elements := make([]field.Value, v.Len())
	for i := range elements {
		elements[i], err = fieldValue(name, v.Index(i).Interface(), depth)
		if err != nil {
			return field.Value{}, err
		}
	}
	return field.Array(elements...), nil
}

func instant(v field.Value) time.Time {
	if millis, ok := message.Millis(v); ok {
		return time.UnixMilli(millis)
	}
	t, _ := v.Time()
	return t
}

func texts(v field.Value) []string {
	elements, _ := v.Array()
	all := make([]string, len(elements))
	for i, element := range elements {
		all[i] = element.String()
	}
	return all
}

// A carrier shows an envelope's headers to a propagator.
type carrier Envelope

func (c *carrier) Get(name string) string {
	text, _ := c.Headers[name].(string)
	return text
}

func (c *carrier) Set(name, value string) { (*Envelope)(c).setHeader(name, value) }
func (c *carrier) Keys() []string         { return slices.Collect(maps.Keys(c.Headers)) }

func (e *Envelope) setHeader(name string, value any) {
	if e.Headers == nil {
		e.Headers = map[string]any{}
	}
	e.Headers[name] = value
}

// traced returns ctx with the trace context that e carries.
func (c *Client) traced(ctx context.Context, e *Envelope) context.Context {
	if len(e.Headers) == 0 {
		return ctx
	}
	return c.options.Propagator.Extract(ctx, (*carrier)(e))
}
