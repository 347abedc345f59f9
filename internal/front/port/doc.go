// Package port shares one TCP port among AMQP clients, HTTP clients and peers.
//
// The layers, from the outside in, are a PROXY header (from listed balancers only), then either the
// peer prefix or optional TLS, then HTTP or AMQP. Whatever is not recognised counts as AMQP.
//
// A connection belongs to the port until a listener hands it out. It has a limited time to show
// what it is, and Close ends it without waiting for that.
package port
