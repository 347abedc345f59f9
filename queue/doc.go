// Package queue is all that a queue does: order, who gets what, deferral, expiry, attempts and overflow.
//
// It has two halves. A [Store] keeps the messages of any number of queues in an ordered key-value store,
// and is what every replica runs. Messages that are due stand in order of priority, then of arrival.
// Deferred ones stand apart, in order of time, until they are promoted. An index orders those that
// expire, and another links the messages of each group. The store owns the keys that start with 'q', 'm' and 'n'.
//
// A [Queue] is what the leader adds to that: the consumers, and which messages are out with them. It is
// deterministic. It reads no clock, takes no lock and changes nothing that is stored. Given an event
// and the time, it answers with [Effect]s for its caller to carry out. The scripts in testdata are its
// specification.
//
// It is a part of the broker, and may change in any release. Applications use package client.
package queue
