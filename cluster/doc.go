// Package cluster replicates opaque commands with Raft. A lone node is a cluster of one, and runs the
// same code.
//
// [Open] accepts peers and opens the log, [Node.Start] attaches the state machine, and [Node.Lead]
// waits until the node leads. The [Leadership] it returns packs commands into entries: whatever is
// appended during one commit goes into the next, with no timer.
//
// Invariants:
//   - An entry reaches the state machine only when it is fsynced on a majority of the voters.
//   - While a Leadership lasts, the commands applied are exactly those appended to it, in order.
//   - No two Leaderships of a cluster have the same term, across nodes and restarts.
//   - The log is trimmed only behind the state machine's checkpoint, which is the snapshot.
//   - A node whose applied history or whose state is not the cluster's stops, and does not start again.
//   - The state's format level rises only once every member has pledged it: see [Node.PledgeLevel].
//   - A node that meets a failed write, a damaged entry or an error from Apply falls silent at once,
//     and reports it through [Node.Failed].
//
// It is a part of the broker, and may change in any release. Applications use package client.
package cluster
