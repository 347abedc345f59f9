// Package journal keeps the copies of one queue's consumed messages in an ordered key-value store.
//
// Entries stand in order of their lookup ids, which only grow, and are indexed by tag. Retention
// takes the oldest first. The default age stops at the slowest cursor, and what any other limit
// takes from a cursor is counted. The package reads no clock, and treats an envelope as bytes.
//
// It owns the keys that start with 'j'.
//
// It is a part of the broker, and may change in any release. Applications use package client.
package journal
