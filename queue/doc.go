// Package queue keeps one queue's messages in an ordered key-value store.
//
// Messages that are due stand in order of priority, then of arrival. Deferred ones stand apart, in
// order of time, until they are promoted. An index orders those that expire. The package reads no
// clock, treats an envelope as bytes, and does not know which messages are out with consumers.
//
// It owns the keys that start with 'q', 'm' and 'n'.
//
// It is a part of the broker, and may change in any release. Applications use package client.
package queue
