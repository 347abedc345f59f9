// Package exchange decides which queues a message goes to. A [Graph] holds the
// exchanges and bindings of one virtual host, and a [Pattern] selects the names
// that a policy or a permission covers. The package does no I/O.
//
// Invariants:
//   - Routing names each queue once, and the set of queues does not depend on
//     the order in which bindings were made.
//   - A consistent-hash exchange picks one binding, by the message and the set of bindings alone.
//   - An exchange hands a message to its alternate only if it cannot get it to
//     any queue, counting the alternates of the exchanges it is bound to.
//     Exchanges that are bound in a ring succeed or fail together.
//   - Routing visits each exchange once and does not recurse. A binding costs
//     only as far as it matches, and the whole search ends after [MaxRouteSteps].
//
// It is a part of the broker, and may change in any release. Applications use package client.
package exchange
