// Package ferry carries messages from a queue of one broker to another broker. Shovels, federation and
// `cloakroom move` all use it. Either broker may be a Cloakroom, or any other that speaks AMQP.
//
// A [Reader] takes messages off a connection. A [Target] publishes, and says what has become of each message.
// A [Pump] feeds one from a consumer, through any number of failures.
//
// Invariants:
//   - A message is acknowledged at its source only after the target has confirmed it.
//   - Nothing is kept but in the two brokers, and a [Bookmark]. Each publish to a Cloakroom has a number that is
//     made of the message's origin, so whoever sends it again, and whenever, it is stored once.
//   - A refusal that may pass stops all that follows, and keeps the order. One that is of the message itself
//     stops nothing: that message stays at its source, where a [Renewer] keeps it from a limit on deliveries.
//   - Memory does not grow with a body or with the queue.
package ferry
