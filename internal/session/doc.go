// Package session is what one client holds: channels, publishes, confirms, consumers and transactions.
//
// A front end turns its protocol into calls on a [Session] and its [Channel]s, and is called back through
// a [Link] and an [Outlet]. Nothing here knows of frames. A [Registry] has the sessions of one term.
//
// Invariants:
//   - A channel's publishes are stored and answered in the order in which they came.
//   - An ack never overtakes a publish that was sent before it on its channel.
//   - A synchronous method first waits for all that its session has sent.
//   - What a session holds is bounded, and one that is over its share waits by itself.
//
// The leader's lock guards everything, apart from the fields that say otherwise. Exported methods take it
// unless they say that they need it. Front ends are called with it held, so they must not block or call back.
package session
