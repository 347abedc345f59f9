// Package clock is the source of message time: deferral, expiry, retries, leases and retention.
//
// Heartbeats, network deadlines and Raft never use it, so a test that moves it cannot trip them.
package clock

import "time"

// A Clock tells the time. Whoever waits for one of its instants must look again now and then,
// because it may jump.
type Clock interface {
	Now() time.Time
}

// System is the machine's wall clock.
type System struct{}

// Now returns the current time.
func (System) Now() time.Time { return time.Now() }
