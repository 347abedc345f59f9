// Package outbox ties messages to database transactions, on PostgreSQL and SQLite.
//
// [Outbox.Add] writes a message in the caller's own transaction, so it is sent only if that commits.
// [Outbox.Relay] sends what has been committed. [Handle] and [Outbox.Once] are the inbox: they let a
// handler change the database once, however often its message is delivered.
//
// This package works with [database/sql] and imports no driver. Package
// [github.com/cloakroom-mq/cloakroom/client/outbox/pgxoutbox] adds the transactions of pgx.
//
// # Guarantees
//
//   - Each committed message is stored by the broker once, whatever is killed and when, with any number of
//     relays, and after an outage of up to a year.
//   - Messages are stored in the order in which their transactions committed, and within one as they were added.
//   - A message that the broker refuses stays, is reported, and is tried again. Later messages for the
//     same place wait behind it, and others go on.
//
// # How it works
//
// A trigger gives each message a turn as its transaction commits. A relay records the next turns as the
// one open batch, with their numbers in a sequence of the broker's (see [client.Courier]). It sends them,
// and closes the batch as it deletes them. Any relay may send an open batch, since the broker stores a
// number once. So relays hold no lock, and no guarantee rests on a clock.
//
// At a refusal the relay seals the sequence. The refused message keeps its number, in a hold, because
// some of its queues may have it already. Those behind it are certain not to be stored, and wait for
// another batch.
//
// A relay takes numbers only from a sequence that it has made up itself, and counts them in memory.
// Numbers from the database would go back with a restore, and the broker would drop new messages as repeats.
package outbox
