package field

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

const (
	// MaxDepth is how deep tables and arrays may nest, the outermost included.
	MaxDepth = 64
	// MaxName is the length in bytes of the longest name that the encoding can hold.
	MaxName = 255
)

// A Table is the encoded entries of a field table, without the length before them.
type Table []byte

// ParseTable checks that b is well formed, and returns it as a Table without copying.
func ParseTable(b []byte) (Table, error) {
	if err := check(b, true, 1); err != nil {
		return nil, err
	}
	return b, nil
}

// check walks the entries of a table (named) or the elements of an array.
func check(b []byte, named bool, depth int) error {
	if depth > MaxDepth {
		return errTooDeep()
	}
	for len(b) > 0 {
		if named {
			if len(b) < int(b[0])+2 {
				return refusal.Errorf(refusal.Malformed, "a field table ends inside an entry")
			}
			b = b[1+int(b[0]):]
		}
		v, rest, ok := cutValue(b)
		if !ok && width(b[0]) == unknownWidth {
			return refusal.Errorf(refusal.Malformed, "a field table holds the unknown type %q", b[0])
		}
		if !ok {
			return refusal.Errorf(refusal.Malformed, "a field of type %q is longer than what holds it", b[0])
		}
		if v.Type == TypeTable || v.Type == TypeArray {
			if err := check(v.Raw, v.Type == TypeTable, depth+1); err != nil {
				return err
			}
		}
		b = rest
	}
	return nil
}

func errTooDeep() error {
	return refusal.Errorf(refusal.Malformed, "field tables and arrays may nest only %d deep", MaxDepth)
}

// cutValue splits b after its first value.
func cutValue(b []byte) (v Value, rest []byte, ok bool) {
	if len(b) == 0 {
		return Value{}, nil, false
	}
	typ, b := b[0], b[1:]
	n := int64(width(typ))
	if n == variableWidth && len(b) >= 4 {
		n, b = int64(binary.BigEndian.Uint32(b)), b[4:]
	}
	if n < 0 || n > int64(len(b)) {
		return Value{}, nil, false
	}
	return Value{Type: typ, Raw: b[:n:n]}, b[n:], true
}

// All yields each name and value, in the order of the encoding.
func (t Table) All() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for b := []byte(t); len(b) > 0 && len(b) > int(b[0]); {
			end := 1 + int(b[0])
			v, rest, ok := cutValue(b[end:])
			if !ok || !yield(b[1:end:end], v) {
				return
			}
			b = rest
		}
	}
}

// Get returns the first value with the given name.
func (t Table) Get(name string) (Value, bool) {
	for n, v := range t.All() {
		if string(n) == name {
			return v, true
		}
	}
	return Value{}, false
}

// Append adds an entry in place, as the built-in append does, and does not look for an earlier one.
// The caller keeps names within MaxName; a longer one is cut so that the table stays well formed.
func (t Table) Append(name string, v Value) Table {
	name = name[:min(len(name), MaxName)]
	return v.appendTo(append(append(t, byte(len(name))), name...))
}

// With returns a copy in which name has the value v and no other.
func (t Table) With(name string, v Value) Table {
	const overhead = 6 // the name's length, the type and the value's length
	return t.copyExcept(make(Table, 0, len(t)+len(name)+len(v.Raw)+overhead), name).Append(name, v)
}

// Without returns a copy that lacks the given names. It is nil if no entry is left.
func (t Table) Without(names ...string) Table {
	if rest := t.copyExcept(make(Table, 0, len(t)), names...); len(rest) > 0 {
		return rest
	}
	return nil
}

func (t Table) copyExcept(dst Table, names ...string) Table {
	for n, v := range t.All() {
		if !slices.Contains(names, string(n)) {
			dst = v.appendTo(append(append(dst, byte(len(n))), n...))
		}
	}
	return dst
}
