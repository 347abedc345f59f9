// Package forward lets any node take HTTP requests: a follower passes them on to the leader.
//
// Invariants:
//   - The leader sees the client's true address and the name in its certificate, and believes them only on a stream from a peer.
//   - Nothing is forwarded twice.
//   - No client waits long for a leader. Without one it gets the local node's own refusal.
package forward
