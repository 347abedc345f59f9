package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Decode reads the body into what pointer points to, as JSON or with the [Codec] for its ContentType, and
// makes the [Data] in it readable. A []byte or a Data gets the body as it is, since that is how
// [Client.Send] sends those.
//
// A body that does not fit the type gives a [Permanent] error. So does a stranger, which would decode as
// zeros: a message of another type with the same name, that shares no field with this one.
func (m *Message) Decode(ctx context.Context, pointer any) error {
	return m.decode(ctx, pointer, false)
}

// decodeRouted decodes a message that a route has taken for a T.
func decodeRouted[T any](ctx context.Context, m *Message) (body T, err error) {
	if err := m.decode(ctx, &body, m.Type == ""); err != nil {
		return body, err
	}
	if v := reflect.ValueOf(body); v.Kind() == reflect.Pointer && v.IsNil() {
		return body, Permanent(invalid("the body of a %s is null", m.Type))
	}
	return body, nil
}

// decode takes guessed to mean that nothing says that the message is of the pointer's type.
func (m *Message) decode(ctx context.Context, pointer any, guessed bool) error {
	if target, _ := pointer.(*Data); target != nil {
		*target = m.Body
		return nil
	}
	text, err := m.Body.Bytes(ctx)
	if err != nil {
		return err
	}
	if target, _ := pointer.(*[]byte); target != nil {
		*target = slices.Clone(text)
		return nil
	}
	if err := m.unmarshal(text, pointer, guessed); err != nil {
		doing := fmt.Sprintf("decode a message of type %q", m.Type)
		if m.ContentType != "" && !isJSON(m.ContentType) {
			doing += fmt.Sprintf(" and content type %q", m.ContentType)
		}
		return Permanent(failed(doing, invalid("%v", err)))
	}
	c := m.client
	if c == nil {
		return nil
	}
	return failed("decode", c.walker.ReplaceAt(pointer, func(d Data) (Data, error) {
		if d.claim != "" {
			d.client = c
		}
		return d, nil
	}))
}

func (m *Message) unmarshal(text []byte, pointer any, guessed bool) error {
	v := reflect.ValueOf(pointer)
	if v.Kind() != reflect.Pointer || v.IsNil() {
		return fmt.Errorf("want a pointer to decode into, not a %T", pointer)
	}
	codec, target, schema := m.decoderFor(pointer)
	if codec != nil {
		return m.unmarshalWith(codec, text, target, schema)
	}
	if err := json.Unmarshal(text, pointer); err != nil {
		return err
	}
	// Any field that was set is a shared one, so only a value that is all zeros needs a closer look.
	for v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct || !v.IsZero() {
		return nil
	}
	name, qualified := typeNames(v.Type())
	if (guessed || m.isNamesake(name, qualified)) && !sharesField(text, v) {
		return fmt.Errorf("%s shares no field with %v", m.describeType(), v.Type())
	}
	return nil
}

// unmarshalWith cannot see fields. It goes by the format's own name for the type, or else takes zeros
// only from a body that holds nothing else.
func (m *Message) unmarshalWith(codec Codec, text []byte, target any, schema string) error {
	name, qualified := typeNames(reflect.TypeOf(target))
	if schema != "" && m.isNamesake(name, schema) {
		return fmt.Errorf("%s is no %s", m.describeType(), schema)
	}
	if err := codec.Unmarshal(text, target); err != nil {
		return err
	}
	if schema == "" && m.isNamesake(name, qualified) && reflect.ValueOf(target).Elem().IsZero() {
		if zero, err := codec.Marshal(target); err != nil || !bytes.Equal(zero, text) {
			return fmt.Errorf("%s sets no field of %s", m.describeType(), qualified)
		}
	}
	return nil
}

// isNamesake reports whether m was sent as another type that has the same name.
func (m *Message) isNamesake(name, qualified string) bool {
	return m.Type == name && m.QualifiedType != "" && m.QualifiedType != qualified
}

func (m *Message) describeType() string {
	if m.QualifiedType == "" {
		return "its body"
	}
	return fmt.Sprintf("its type %q", m.QualifiedType)
}

// sharesField reports whether a JSON text could have been written from some version of zero's type.
func sharesField(text []byte, zero reflect.Value) bool {
	var keys map[string]ignored
	names := fieldNames(zero.Type(), map[reflect.Type]bool{})
	if len(names) == 0 || json.Unmarshal(text, &keys) != nil { // there is nothing to miss, or the type reads itself
		return true
	}
	if len(keys) == 0 { // which is right if every field is left out when it is empty
		own, _ := json.Marshal(zero.Addr().Interface())
		return string(own) == "{}"
	}
	for key := range keys {
		if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, key) }) {
			return true
		}
	}
	return false
}

type ignored struct{}

func (*ignored) UnmarshalJSON([]byte) error { return nil }

// fieldNames returns the keys that encoding/json gives a struct's fields.
func fieldNames(t reflect.Type, seen map[reflect.Type]bool) (names []string) {
	seen[t] = true
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch embeds := f.Anonymous && inner.Kind() == reflect.Struct; {
		case tag == "-" || !f.IsExported() && !embeds:
		case name != "":
			names = append(names, name)
		case !embeds:
			names = append(names, f.Name)
		case !seen[inner]:
			names = append(names, fieldNames(inner, seen)...)
		}
	}
	return names
}
