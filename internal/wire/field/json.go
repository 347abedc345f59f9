package field

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// MarshalJSON writes an object, also for a nil table.
func (t Table) MarshalJSON() ([]byte, error) { return Nested(t).appendJSON(nil), nil }

// MarshalJSON writes the value as RabbitMQ's management API does: timestamps as seconds, void as
// null, and bytes that are not text as a sentence that ends in their base64.
func (v Value) MarshalJSON() ([]byte, error) { return v.appendJSON(nil), nil }

func (v Value) appendJSON(dst []byte) []byte {
	if n, ok := v.Int(); ok {
		return strconv.AppendInt(dst, n, 10)
	}
	if f, ok := v.Float(); ok {
		return appendJSONFloat(dst, f, v.Type)
	}
	switch v.Type {
	case TypeBool:
		return strconv.AppendBool(dst, v.bits() != 0)
	case TypeTimestamp:
		return strconv.AppendUint(dst, v.bits(), 10)
	case TypeString, TypeBytes:
		return appendJSONText(dst, v.Raw)
	case TypeArray:
		dst = append(dst, '[')
		for element, rest, ok := cutValue(v.Raw); ok; element, rest, ok = cutValue(rest) {
			dst = append(element.appendJSON(dst), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), ']')
	case TypeTable:
		dst = append(dst, '{')
		for name, value := range Table(v.Raw).All() {
			dst = append(value.appendJSON(append(appendJSONText(dst, name), ':')), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), '}')
	}
	return append(dst, "null"...)
}

func appendJSONFloat(dst []byte, f float64, typ byte) []byte {
	bits := 64
	if typ == TypeFloat32 {
		bits = 32
	}
	text := strconv.FormatFloat(f, 'g', -1, bits)
	if math.IsNaN(f) || math.IsInf(f, 0) { // JSON has no such numbers
		return strconv.AppendQuote(dst, text)
	}
	return append(dst, text...)
}

func appendJSONText(dst, raw []byte) []byte {
	text := string(raw)
	if !utf8.Valid(raw) {
		text = "Not UTF-8, base64 is: " + base64.StdEncoding.EncodeToString(raw)
	}
	quoted, _ := json.Marshal(text) // a string always encodes
	return append(dst, quoted...)
}

// UnmarshalJSON reads an object, keeping its order. Null and the empty array, which old RabbitMQ
// exports hold, read as the empty table.
func (t *Table) UnmarshalJSON(data []byte) error {
	var v Value
	if err := v.UnmarshalJSON(data); err != nil {
		return err
	}
	if v.Type != TypeTable && v.Type != TypeVoid && (v.Type != TypeArray || len(v.Raw) > 0) {
		return refusal.Errorf(refusal.Malformed, "expected a JSON object, got a value of type %s", v.TypeName())
	}
	*t = v.Raw
	return nil
}

// UnmarshalJSON reads any JSON value. Integers become longs, and other numbers doubles.
func (v *Value) UnmarshalJSON(data []byte) (err error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	*v, err = decodeValue(dec, 1)
	return err
}

func decodeValue(dec *json.Decoder, depth int) (Value, error) {
	token, err := dec.Token()
	if err != nil {
		return Value{}, err
	}
	switch token := token.(type) {
	case bool:
		return Bool(token), nil
	case string:
		return String(token), nil
	case json.Number:
		if n, err := token.Int64(); err == nil {
			return Int64(n), nil
		}
		f, err := token.Float64()
		return Float64(f), err
	case json.Delim:
		return decodeContainer(dec, token == '{', depth)
	}
	return Void(), nil
}

func decodeContainer(dec *json.Decoder, named bool, depth int) (Value, error) {
	if depth > MaxDepth {
		return Value{}, errTooDeep()
	}
	container := Value{Type: TypeArray}
	if named {
		container.Type = TypeTable
	}
	for dec.More() {
		if named {
			token, err := dec.Token()
			if err != nil {
				return Value{}, err
			}
			name := fmt.Sprint(token)
			if len(name) > MaxName {
				return Value{}, refusal.Errorf(refusal.Malformed, "the name %.32q… is longer than %d bytes", name, MaxName)
			}
			container.Raw = append(append(container.Raw, byte(len(name))), name...)
		}
		element, err := decodeValue(dec, depth+1)
		if err != nil {
			return Value{}, err
		}
		container.Raw = element.appendTo(container.Raw)
	}
	_, err := dec.Token() // the closing bracket
	return container, err
}
