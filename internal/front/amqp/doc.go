// Package amqp is the AMQP 0-9-1 front end: it turns a connection's frames into calls on a session.
//
// Each connection has two goroutines. The reader makes every call on the session, and waits there
// when the broker is behind. The writer sends what the reader and the leader have queued, and
// streams bodies from their packs.
//
// Invariants:
//   - The leader never waits for a client, and what is queued for a client is bounded.
//   - Frames are sent in the order in which they were queued.
//   - No part of a message is sent until the first block of its body has been verified.
//   - Time in which the broker is not reading never counts as the client's silence, or as its failure.
//   - A blocked publisher that hangs up is noticed, and blocked ones never keep a consumer from connecting.
package amqp
