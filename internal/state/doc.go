// Package state is the replicated state machine: definitions, queues, journals and blob references.
//
// State changes only by commands, applied in log order. Apply is deterministic: the leader has
// already done the routing and read the clock and the policies, and the command carries what it
// found. Apply checks each precondition again, does bounded work, and has no effect outside the
// state. Commands name queues and messages by ids that are never reused.
//
// The Raft log is what makes a command durable. The bbolt file follows it, in checkpoints that
// carry the applied index. Definitions and the summaries of queues and journals are also held in
// memory; messages, entries and blob references are not.
//
// Apply calls no one. It returns the [Events] of an entry, for the leader to act on.
//
// One lock, the Machine's, guards everything here. Package leader holds it to apply, to read and for
// all that it keeps itself. Any other package calls only the methods that take it, or need none.
package state
