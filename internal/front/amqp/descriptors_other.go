//go:build !unix

package amqp

import "math"

// descriptorLimit returns how many files the process may have open. This system sets no limit.
func descriptorLimit() int { return math.MaxInt32 }
