// Package link is the client's side of AMQP: connections, a publisher that outlives them, and
// subscriptions that do not, unless a cluster lets them take their deliveries along: see [Dialer.Hold].
// The Go client and the commands both use it, with Cloakroom or another broker.
//
// A connection has one channel and one job. So a publisher that the broker holds back never delays an
// ack, and a broker's delivery tag can only ever be sent on the connection that it came from. Refusals are
// *reply.Error values, or wrap one.
//
// A [Publisher] and a [Subscription] hold whole messages. To pass a body of any size on in flat memory, read it
// with [Conn.Header] and [Conn.BodyPart], and send it with [Conn.Stream].
package link
