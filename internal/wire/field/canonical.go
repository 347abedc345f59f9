package field

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
)

// Canonical returns a key that two tables share if they give equal values to the same names, in any
// order. It is empty for an empty table, and is not meant to be read.
func (t Table) Canonical() string { return string(t.appendCanonical(nil)) }

// Canonical returns a key that equal values share. Numbers are equal whatever their
// types, and a string equals a byte array with the same bytes.
func (v Value) Canonical() string {
	return string(v.appendCanonical(make([]byte, 0, len(v.Raw)+9)))
}

func (t Table) appendCanonical(dst []byte) []byte {
	type entry struct {
		name  []byte
		value Value
	}
	var entries []entry
	for name, value := range t.All() {
		entries = append(entries, entry{name, value})
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return bytes.Compare(a.name, b.name) })
	// Of a repeated name only the first counts, as in Get.
	for _, e := range slices.CompactFunc(entries, func(a, b entry) bool { return bytes.Equal(a.name, b.name) }) {
		dst = e.value.appendCanonical(append(append(dst, byte(len(e.name))), e.name...))
	}
	return dst
}

// appendCanonical writes the wire encoding of the one value that stands for all that equal v.
func (v Value) appendCanonical(dst []byte) []byte {
	if n, ok := v.Int(); ok {
		return Int64(n).appendTo(dst)
	}
	if f, ok := v.Float(); ok {
		if f == math.Trunc(f) && f >= math.MinInt64 && f < math.MaxInt64 {
			return Int64(int64(f)).appendTo(dst)
		}
		return Float64(f).appendTo(dst)
	}
	switch v.Type {
	case TypeBool:
		return Bool(v.bits() != 0).appendTo(dst)
	case TypeTimestamp:
		return Value{TypeInt64, v.Raw}.appendTo(dst)
	case TypeBytes:
		return Value{TypeString, v.Raw}.appendTo(dst)
	case TypeTable, TypeArray:
		return v.appendCanonicalContainer(dst)
	}
	return v.appendTo(dst)
}

func (v Value) appendCanonicalContainer(dst []byte) []byte {
	dst = append(dst, v.Type, 0, 0, 0, 0)
	start := len(dst)
	if v.Type == TypeTable {
		dst = Table(v.Raw).appendCanonical(dst)
	} else {
		for element, rest, ok := cutValue(v.Raw); ok; element, rest, ok = cutValue(rest) {
			dst = element.appendCanonical(dst)
		}
	}
	binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst
}
