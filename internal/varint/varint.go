// Package varint reads and writes the compact fields of which commands and records are made.
//
// Unsigned numbers are written with encoding/binary's AppendUvarint. Nothing here allocates.
package varint

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed means that a record is shorter than its fields say, or has more than its reader knows.
var ErrMalformed = errors.New("malformed record")

// AppendUint appends n.
func AppendUint(dst []byte, n uint64) []byte { return binary.AppendUvarint(dst, n) }

// AppendInts appends each of ns.
func AppendInts(dst []byte, ns ...int64) []byte {
	for _, n := range ns {
		dst = binary.AppendVarint(dst, n)
	}
	return dst
}

// AppendBytes appends b behind its length.
func AppendBytes[T string | []byte](dst []byte, b T) []byte {
	return append(AppendUint(dst, uint64(len(b))), b...)
}

// AppendFlags packs up to eight flags into a byte, the first in the lowest bit.
func AppendFlags(dst []byte, flags ...bool) []byte {
	var packed byte
	for i, set := range flags {
		if set {
			packed |= 1 << i
		}
	}
	return append(dst, packed)
}

// A Reader takes fields from the front of a record. Past the end it returns zero values, and Err says so.
type Reader struct {
	rest []byte
	bad  bool
}

// NewReader reads b. The slices that it returns point into b.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Err reports whether any read so far ran off the record, or met an unknown flag.
func (r *Reader) Err() error {
	if r.bad {
		return ErrMalformed
	}
	return nil
}

// Uint reads what AppendUint wrote.
func (r *Reader) Uint() uint64 {
	n, size := binary.Uvarint(r.rest)
	r.Fixed(consumed(size))
	return n
}

// Int reads one of the numbers that AppendInts wrote.
func (r *Reader) Int() int64 {
	n, size := binary.Varint(r.rest)
	r.Fixed(consumed(size))
	return n
}

// consumed turns encoding/binary's two ways of failing into a size that Fixed refuses.
func consumed(size int) int {
	if size == 0 {
		return -1
	}
	return size
}

// Count reads the length of a list. Each item takes a byte or more, which bounds the count.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.rest, r.bad = nil, true
		return 0
	}
	return int(n)
}

// Bytes reads what AppendBytes wrote.
func (r *Reader) Bytes() []byte { return r.Fixed(r.Count()) }

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.Fixed(1); b != nil {
		return b[0]
	}
	return 0
}

// Flags reads what AppendFlags wrote. A flag beyond those given is an error, since fields may follow from it.
func (r *Reader) Flags(flags ...*bool) {
	packed := r.Byte()
	r.bad = r.bad || packed>>len(flags) != 0
	for i, flag := range flags {
		*flag = packed&(1<<i) != 0
	}
}

// Fixed reads n bytes.
func (r *Reader) Fixed(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.rest, r.bad = nil, true
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Rest reads all that is left.
func (r *Reader) Rest() []byte { return r.Fixed(len(r.rest)) }
