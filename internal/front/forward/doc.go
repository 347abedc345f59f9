// Package forward lets any node accept clients: a follower passes AMQP connections and HTTP requests
// on to the leader.
//
// Invariants:
//   - The leader sees the client's true address, and believes one only on a stream from a peer.
//   - Nothing is forwarded twice.
//   - No client waits long for a leader. Without one it gets the local node's own refusal.
//   - When the leader is lost, a forwarded AMQP client is told so between two whole frames.
package forward
