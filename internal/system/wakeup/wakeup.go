// Package wakeup has the two ways in which a waiting goroutine goes on: another wakes it, or its time has passed.
package wakeup

import (
	"context"
	"time"
)

// Signal wakes the goroutine that waits on c, which has a capacity of 1. It never blocks: signals
// that come before the goroutine looks count as one.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Sleep waits for d, and reports whether that time passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
