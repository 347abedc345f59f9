// Package kv is an ordered map in a bbolt file, with recent changes held in memory in front of it.
//
// Changes reach the file only in a checkpoint, whole or not at all, even if it takes several transactions.
// A key that is added and deleted
// between two checkpoints never needs a page.
//
// Each stored value ends in a CRC-32C of its key and itself, which every read verifies. The first
// damaged read poisons the DB: see [DB.Err]. A damaged page can also hide records or bring old ones
// back, so the file keeps a tally of all its checksums, which each pass over a [Snapshot] verifies.
//
// The caller holds one lock around every method, except where a method says otherwise, and calls
// [DB.Release] before it lets that lock go. It runs one checkpoint, compaction step, Snapshot call
// or restore at a time.
package kv
