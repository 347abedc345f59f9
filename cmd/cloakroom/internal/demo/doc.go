// Package demo is a small shop that gives a newcomer something to look at: a topology with an
// alternate chain and some deliberate faults, and traffic with retries, journals and large bodies.
//
// It is an ordinary client of the broker. Its queues and journals have limits, so it can be left running.
package demo
