// Package modeltest holds only tests. They run the leader on a real state file, with a clock and a
// log that they control, and compare its queues and journals with a naive model after every step.
package modeltest
