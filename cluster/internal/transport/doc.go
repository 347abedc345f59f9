// Package transport carries Raft's calls over the mesh. It wraps Raft's network transport, and
// corrects the faults of the library that can be corrected between two nodes:
//
//   - Heartbeats go through Raft's main loop, because handling them beside it can make logs diverge.
//   - Calls are not pipelined, because that can wedge a follower after a disk stall.
//   - A follower that comes back is served at once, not after a backoff of up to ten seconds.
//   - A follower commits nothing that a call has not shown to match the leader's log.
//   - A follower stops rather than let a leader overwrite, or build on, a history that is not the leader's.
//   - A follower whose state machine lags holds back the leader, instead of queueing entries.
//   - A node whose disk hangs falls silent, so that the others elect a leader.
//   - A follower's answer waits until the leader's own copy is durable, so that both can write at once.
//   - Close closes every connection.
package transport
