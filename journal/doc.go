// Package journal is all that a journal does: entries, filters, spies' places and retention.
//
// A [Store] keeps the copies of consumed messages in an ordered key-value store, and is what every replica
// runs. Entries stand in order of their lookup ids, which only grow, and are indexed by tag. Retention
// takes the oldest first. The default age stops at the slowest cursor, and what any other limit takes
// from a cursor is counted. The store owns the keys that start with 'j'.
//
// A [Journal] is what the leader adds to that: the readers. Like a queue.Queue it is deterministic, changes
// nothing that is stored, and answers with [Effect]s. The scripts in testdata are its specification.
//
// A [Stream] is a journal that its queue's messages enter as they are published.
//
// It is a part of the broker, and may change in any release. Applications use package client.
package journal
