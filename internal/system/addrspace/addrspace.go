// Package addrspace shares out the address space of a process that has a limit on it, as under `ulimit -v`.
package addrspace

import (
	"math"
	"math/bits"
)

// Unlimited is what Free returns if there is no limit.
const Unlimited = math.MaxInt64

// Share returns want, or less if that is more than one of so many parts of the free address space.
// As each caller takes a part of what is left, there is room for any number of them, and for the heap.
func Share(want, parts int64) int64 {
	part := max(Free()/parts, 1)
	if want <= part {
		return want
	}
	return 1 << (bits.Len64(uint64(part)) - 1) // bbolt would round any other size up
}
