// Package raftlog keeps what Raft must not forget: the log, the term and vote, the node's identity
// and the place of the last snapshot. It is a layer over raft-boltdb, or over memory.
//
// A bbolt transaction takes two fsyncs. So small appends go to the tail file, which takes one, and
// are drained into raft-boltdb in bulk. Large ones go straight there.
//
// Invariants:
//   - The entries held are one unbroken run of indexes. raft-boltdb has the run's beginning, and
//     the tail file at least the rest of what is durable.
//   - The tail file counts only while the record names it. It is dropped before the log's last entry
//     is deleted, so it never brings an entry back.
//   - An append that returned early is durable before any later append, term or vote is stored.
//   - Each entry, each sector of the tail file, and the one record that holds everything else, has a
//     CRC-32C. All are verified at Open, and an entry again whenever it is read from the disk.
//   - A write that meets a full disk waits for room. After any other failed write or damaged read,
//     the store has told its owner, and stores nothing more.
package raftlog
