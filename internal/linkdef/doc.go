// Package linkdef reads the parameters that define links between brokers: shovels, federation upstreams and
// sets of upstreams, in RabbitMQ's JSON.
//
// Invariants:
//   - No error quotes a URI or any other value, since that may hold a password.
//   - A URI with no host is this broker, and never an address.
package linkdef
