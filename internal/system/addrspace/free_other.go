//go:build !linux

package addrspace

// Free returns how many more bytes the process may map. Only Linux's limit is known.
func Free() int64 { return Unlimited }
