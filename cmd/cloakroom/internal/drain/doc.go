// Package drain takes messages out of a queue on any AMQP broker, and hands them to a [Sink]: a
// file, a pipe, or a queue on another broker.
//
// It reads and publishes through package ferry, as links do, and not through the Go client: properties must pass
// byte for byte, and bodies a frame at a time. What it adds is an end, by a count or an empty queue, and exit statuses.
//
// Invariants:
//   - A message is acknowledged only after the sink has said that it is safe.
//   - Memory does not grow with a body or with the queue.
package drain
