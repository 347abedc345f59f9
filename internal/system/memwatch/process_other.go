//go:build !linux

package memwatch

func anonymousBytes() int64 { return runtimeBytes() }

func resourceLimit() int64 { return unlimited }
