// Package accounting holds a simulation that accounts for every message.
//
// It runs the real leader, state and packs on a simulated clock and log. Each step does one thing that
// its seed has chosen (a client starts a request, an entry commits, time passes, a leader falls) and
// waits until every goroutine is blocked. Entries commit late, so many clients' commands are in flight
// together. An extra replica applies one command at a time, and the ledger compares what it holds before
// and after each with what clients have asked for and been told.
//
// A seed fixes the choices, but not the order in which the leader walks its maps or wakes its
// waiters. A failure that does not come back at once usually does with -count.
package accounting
