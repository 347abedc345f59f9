// Package linker runs the shovels and the federation links of a cluster, on its leader.
//
// A [Linker] lasts for one term. It works out from the state which links there should be, and gives each a
// goroutine with a ferry.Pump. An end in this broker is an AMQP connection within the process, so it passes
// the same checks as any client.
//
// Invariants:
//   - Only a parameter, which takes an administrator, names an address to dial. A policy only picks among them.
//   - Two runs of one link never overlap on one leader.
//   - The lock of the runs is never held while the leader's is taken.
package linker
