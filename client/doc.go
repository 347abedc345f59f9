// Package client is the Go client of Cloakroom.
//
// [Dial] returns a [Client], which reconnects by itself and is safe for concurrent use.
// [Client.Send] sends any value as JSON, and returns once the broker has it on disk. A [Data] field
// in that value can be of any size: large ones go to the broker's blob store and travel as a claim.
// [Client.Consume] calls a typed handler for each message, and retries those that fail.
// [Client.Journal] shows what was consumed. A [Dialer] takes a [Codec], [SendMiddleware] and OpenTelemetry's providers.
//
// # Guarantees
//
//   - A send that returns nil is stored, once. One goroutine's sends are stored in order, also across
//     reconnections. A send that no queue takes is an error.
//   - What a handler sends with its context commits together with the ack of its message, or not at all.
//   - A handler may run more than once for a message, so its other effects should bear repeating.
//
// Package [github.com/cloakroom-mq/cloakroom/broker/brokertest] runs a real broker inside a test.
package client
